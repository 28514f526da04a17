//! Walks a YAML file, and collects each problem with its line so that reading can go on.

use std::cell::RefCell;
use std::fmt::Display;

use itertools::Itertools;

use super::tree::{Content, Node};
use crate::message::{cut, nearest, quoted};
use crate::pak::error::LoadError;

/// Far more than is shown. It keeps a file that is all mistakes quick to refuse.
const MAX_PROBLEMS: usize = 1_000;
const MAX_LABEL_CHARS: usize = 120;

pub(crate) struct Document {
    name: String,
    pub(crate) root: Node,
    pub(crate) is_json: bool,
    problems: RefCell<Vec<(u64, String)>>,
    /// Those of the files that it names.
    passed_on: RefCell<Vec<LoadError>>,
}

impl Document {
    pub(crate) fn new(name: &str, root: Node) -> Self {
        Self {
            name: name.into(),
            root,
            is_json: false,
            problems: RefCell::default(),
            passed_on: RefCell::default(),
        }
    }

    /// `label` is what messages call the whole.
    pub(crate) fn root(&self, label: &str) -> Field<'_> {
        Field { document: self, node: &self.root, key: "", label: label.into() }
    }

    /// In the order of their lines.
    pub(crate) fn problems(&self) -> Vec<LoadError> {
        let problems = self.problems.take().into_iter();
        problems
            .sorted_by_key(|(line, _)| *line)
            .map(|(line, problem)| LoadError::new(format!("{}:{line}", self.name), problem))
            .chain(self.passed_on.take())
            .collect()
    }
}

/// One value of a document.
#[derive(Clone)]
pub(crate) struct Field<'a> {
    document: &'a Document,
    pub(crate) node: &'a Node,
    /// Its name in the mapping that holds it.
    pub(crate) key: &'a str,
    /// What messages call it, such as `node_pools.arm.min`.
    pub(crate) label: String,
}

impl<'a> Field<'a> {
    pub(crate) fn refuse(&self, problem: impl Display) {
        self.refuse_on(self.node.line, problem);
    }

    pub(crate) fn refuse_on(&self, line: u64, problem: impl Display) {
        let mut problems = self.document.problems.borrow_mut();
        if problems.len() < MAX_PROBLEMS {
            problems.push((line, problem.to_string()));
        }
    }

    /// Reports what is wrong in the file that this field names.
    pub(crate) fn pass_on(&self, error: LoadError) {
        self.document.passed_on.borrow_mut().push(error);
    }

    /// Refuses this field's name.
    pub(crate) fn refuse_unknown(&self, what: &str, known: &[&str]) {
        self.refuse(unknown(what, self.key, known));
    }

    /// `FILE:LINE` of where it is used.
    pub(crate) fn place(&self) -> String {
        format!("{}:{}", self.document.name, self.node.used_on)
    }

    pub(crate) fn is_json(&self) -> bool {
        self.document.is_json
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self.node.content, Content::Null)
    }

    pub(crate) fn called(&self, label: &str) -> Self {
        Self { label: cut(&label.escape_debug().to_string(), MAX_LABEL_CHARS), ..self.clone() }
    }

    /// Reads `node` in this field's place.
    pub(crate) fn standing_for<'b>(&self, node: &'b Node) -> Field<'b>
    where
        'a: 'b,
    {
        Field { node, ..self.clone() }
    }

    /// A field of this one. A null counts as left out.
    pub(crate) fn get(&self, key: &str) -> Option<Self> {
        let found =
            self.children().into_iter().find(|child| child.key == key && !child.is_null())?;
        Some(found.called(key))
    }

    /// The field that `get` gives, or else this one, for a message's line.
    pub(crate) fn at(&self, key: &str) -> Self {
        self.get(key).unwrap_or_else(|| self.clone())
    }

    /// Refuses anything but a list.
    pub(crate) fn items(&self) -> Vec<Self> {
        match self.node.content {
            Content::List(_) | Content::Null => self.children(),
            _ => self.mistyped("a list").unwrap_or_default(),
        }
    }

    /// Refuses anything but a mapping.
    pub(crate) fn entries(&self) -> Vec<Self> {
        match self.node.content {
            Content::Map(_) | Content::Null => self.children(),
            _ => self.mistyped("a mapping").unwrap_or_default(),
        }
    }

    pub(crate) fn children(&self) -> Vec<Self> {
        (0..).map_while(|index| self.child(index)).collect()
    }

    fn child(&self, index: usize) -> Option<Self> {
        let (node, key, label) = match &self.node.content {
            Content::List(items) => (items.get(index)?, "", format!("{}[{index}]", self.label)),
            Content::Map(entries) => {
                let (key, node) = entries.get(index)?;
                (node, key.as_str(), format!("{}.{}", self.label, key.escape_debug()))
            }
            _ => return None,
        };
        Some(Self { document: self.document, node, key, label: cut(&label, MAX_LABEL_CHARS) })
    }

    /// The deepest field that a message names at its start, as in `: arm.taints[0]: ...`.
    pub(crate) fn locate(&self, message: &str) -> Self {
        let message = message.trim_start_matches(['.', ':', ' ', '[', ']', '"', '`']);
        let continues_name = |c: char| c.is_alphanumeric() || "_-".contains(c);
        let named = match &self.node.content {
            Content::List(_) => {
                message.split_once(']').and_then(|(index, rest)| Some((index.parse().ok()?, rest)))
            }
            Content::Map(entries) => entries
                .iter()
                .enumerate()
                .filter_map(|(index, (key, _))| Some((index, message.strip_prefix(key)?)))
                .filter(|(_, rest)| !rest.starts_with(continues_name))
                .min_by_key(|(_, rest)| rest.len()),
            _ => None,
        };
        named
            .and_then(|(index, rest)| Some(self.child(index)?.locate(rest)))
            .unwrap_or_else(|| self.clone())
    }

    pub(crate) fn mistyped<T>(&self, wanted: &str) -> Option<T> {
        let found = match &self.node.content {
            Content::Null => "nothing".into(),
            Content::Text(text) | Content::Plain { spelling: text, .. } => quoted(text),
            Content::List(_) => "a list".into(),
            Content::Map(_) => "a mapping".into(),
        };
        self.refuse(format!("{} must be {wanted}, but is {found}", self.label));
        None
    }
}

/// Says that a name is not known, and which is nearest or else which there are.
pub(crate) fn unknown(what: &str, name: &str, known: &[&str]) -> String {
    let advice = match nearest(name, known.iter().copied()) {
        Some(near) => format!("did you mean {near}?"),
        None => format!("use one of {}", known.join(", ")),
    };
    format!("unknown {what} {}: {advice}", quoted(name))
}
