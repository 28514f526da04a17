//! A plan's `manifests`, with the objects of each file in the place of its path.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use serde_json::Value;

use crate::message::problem::Problems;
use crate::pak::error::LoadError;
use crate::pak::files::Files;
use crate::pak::yaml::field::Field;
use crate::pak::yaml::source::Source;
use crate::plan_settings::manifests::{MAX_OBJECTS, PlanObject, check_total_size};

/// The good objects of one item of the list.
#[derive(Default)]
struct Objects {
    values: Vec<Value>,
    /// As JSON, with a comma after each.
    bytes: usize,
    any_refused: bool,
}

impl Objects {
    fn add(&mut self, field: &Field) {
        let Some(value) = field.value(&Value::Null) else {
            self.any_refused = true;
            return;
        };
        if let Err(problems) = PlanObject::read(&value) {
            problems.iter().for_each(|problem| field.refuse(problem));
            self.any_refused = true;
            return;
        }
        self.bytes += value.to_string().len() + 1;
        self.values.push(value);
    }
}

/// Parses each of a pak's files once, however many plans list it.
pub(in crate::pak) struct ObjectFiles<'a> {
    files: &'a Files,
    parsed: RefCell<HashMap<String, Rc<Objects>>>,
}

impl<'a> ObjectFiles<'a> {
    pub(in crate::pak) fn new(files: &'a Files) -> Self {
        Self {
            files,
            parsed: RefCell::default(),
        }
    }

    /// The good objects, and whether that is all of them. Each other is refused in the file that
    /// holds it.
    pub(super) fn read(&self, list: &Field) -> Result<(Value, bool), Problems> {
        let items = list.items();
        let paths = items.iter().filter_map(|item| item.node.text()).count();
        if paths > MAX_OBJECTS {
            return Err(format!("the list has {paths} files. Put them in a chart").into());
        }
        let parts: Vec<_> = items.iter().map(|item| self.item(item)).collect();
        let count = parts.iter().map(|part| part.values.len()).sum();
        let bytes: usize = parts.iter().map(|part| part.bytes).sum();
        // The brackets take the last comma's place and one more.
        check_total_size(count, bytes + 1)?;
        let values = parts.iter().flat_map(|part| part.values.clone()).collect();
        Ok((values, !parts.iter().any(|part| part.any_refused)))
    }

    fn item(&self, item: &Field) -> Rc<Objects> {
        let mut objects = Objects::default();
        let Some(path) = item.node.text() else {
            objects.add(item);
            return objects.into();
        };
        let name = self.files.name(path);
        if let Some(parsed) = self.parsed.borrow().get(&name) {
            return parsed.clone();
        }
        match Source::open(self.files, path) {
            Ok(source) => {
                if let Err(error) = parse(&source, &mut objects) {
                    item.pass_on(error);
                    objects.any_refused = true;
                }
                let objects = Rc::new(objects);
                self.parsed.borrow_mut().insert(name, objects.clone());
                objects
            }
            Err(unreadable) => {
                item.refuse(unreadable);
                objects.any_refused = true;
                objects.into()
            }
        }
    }
}

fn parse(source: &Source, objects: &mut Objects) -> Result<(), LoadError> {
    let documents = source.documents()?;
    let roots = documents.iter().map(|one| one.root("the object"));
    for root in roots.filter(|root| !root.is_null()) {
        if root.get("kind").and_then(|kind| kind.node.text()) == Some("List") {
            for item in root.get("items").iter().flat_map(Field::items) {
                objects.add(&item);
            }
        } else {
            objects.add(&root);
        }
    }
    LoadError::all(documents.iter().flat_map(|one| one.problems()))?;
    if objects.values.is_empty() {
        return Err(source.error(None, "holds no object: add one, or take it off the list"));
    }
    Ok(())
}
