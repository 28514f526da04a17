//! Whether Helm could turn a document of a `values.yaml` into a JSON object.

use std::collections::HashMap;

use serde_saphyr::granit_parser::{ErrorKind, Event, Parser, ScalarStyle, StrInput};

use crate::message::problem::{Problem, problem};

/// Reads as far as the standard's syntax holds, and expands no alias.
pub(super) fn check_fits_json(document: &str) -> Result<(), Problem> {
    let mut reader = Reader { events: Parser::new_from_str(document), anchors: HashMap::new() };
    match reader.next_node()? {
        None | Some((Node::Null | Node::Mapping, _)) => Ok(()),
        Some((_, line)) => Err(problem!("it must be a mapping at line {line}")),
    }
}

/// As much of a value as decides where it may stand.
#[derive(Clone, Copy, PartialEq)]
enum Node {
    Null,
    NotFinite,
    MergeKey,
    OtherScalar,
    Mapping,
    ListOfMappings,
    OtherList,
}

struct Reader<'a> {
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
}

impl<'a> Reader<'a> {
    /// With its line. `None` at the end of a list or a mapping.
    fn next_node(&mut self) -> Result<Option<(Node, usize)>, Problem> {
        while let Some((event, line)) = self.next_event()? {
            let (anchor, node) = match event {
                Event::Scalar {
                    value,
                    style: ScalarStyle::Plain { .. },
                    anchor_id,
                    tag: None,
                    ..
                } => (anchor_id, plain_scalar(&value)),
                Event::Scalar { anchor_id, .. } => (anchor_id, Node::OtherScalar),
                Event::SequenceStart { anchor_id, .. } => (anchor_id, self.list()?),
                Event::MappingStart { anchor_id, .. } => (anchor_id, self.mapping()?),
                Event::Alias { anchor_id, .. } => match self.anchors.get(&anchor_id) {
                    Some(node) => (anchor_id, *node),
                    None => return Err(problem!("an anchor holds its own alias at line {line}")),
                },
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => break,
                _ => continue,
            };
            self.anchors.insert(anchor, node);
            return Ok(Some((node, line)));
        }
        Ok(None)
    }

    fn next_event(&mut self) -> Result<Option<(Event<'a>, usize)>, Problem> {
        match self.events.next() {
            Some(Err(error)) if *error.kind() == ErrorKind::RecursionLimitExceeded => {
                Err("it is nested over 255 levels deep".into())
            }
            next => Ok(next.and_then(Result::ok).map(|(event, span)| (event, span.start.line()))),
        }
    }

    fn next_value(&mut self) -> Result<Option<Node>, Problem> {
        match self.next_node()? {
            Some((Node::NotFinite, line)) => {
                Err(problem!("a number must be finite at line {line}"))
            }
            found => Ok(found.map(|(node, _)| node)),
        }
    }

    fn list(&mut self) -> Result<Node, Problem> {
        let mut list = Node::ListOfMappings;
        while let Some(item) = self.next_value()? {
            if item != Node::Mapping {
                list = Node::OtherList;
            }
        }
        Ok(list)
    }

    fn mapping(&mut self) -> Result<Node, Problem> {
        while let Some((key, line)) = self.next_node()? {
            let why = match (key, self.next_value()?) {
                (Node::OtherScalar | Node::NotFinite, _) => continue,
                (Node::MergeKey, None | Some(Node::Mapping | Node::ListOfMappings)) => continue,
                (Node::MergeKey, _) => "<< must merge mappings",
                (Node::Null, _) => "a key is null or missing",
                _ => "a key must be text, and a {{ template }} must be in quotes",
            };
            return Err(problem!("{why} at line {line}"));
        }
        Ok(Node::Mapping)
    }
}

fn plain_scalar(text: &str) -> Node {
    match (text, text.strip_prefix(['-', '+']).unwrap_or(text)) {
        ("" | "~" | "null" | "Null" | "NULL", _) => Node::Null,
        (".nan" | ".NaN" | ".NAN", _) | (_, ".inf" | ".Inf" | ".INF") => Node::NotFinite,
        ("<<", _) => Node::MergeKey,
        _ => Node::OtherScalar,
    }
}
