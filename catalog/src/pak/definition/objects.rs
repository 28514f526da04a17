//! A plan's `manifests`, with the objects of each file in the place of its path.

use serde_json::Value;

use crate::PlanObject;
use crate::pak::field::Field;
use crate::pak::{Files, LoadError, Source};

/// The good objects, and whether that is all of them. Each other is refused in the file that holds it.
pub(super) fn read(list: &Field, files: &Files) -> (Value, bool) {
    let (mut found, mut is_good) = (Vec::new(), true);
    for item in list.items() {
        is_good &= match item.node.text() {
            Some(path) => match Source::open(files, path) {
                Ok(source) => of_file(&source, &mut found)
                    .map_err(|error| item.pass_on(error))
                    .is_ok(),
                Err(unreadable) => {
                    item.refuse(unreadable);
                    false
                }
            },
            _ => collect(&item, &mut found),
        };
    }
    (found.into(), is_good)
}

fn of_file(source: &Source, found: &mut Vec<Value>) -> Result<(), LoadError> {
    let documents = source.documents()?;
    let roots = documents.iter().map(|one| one.root("the object"));
    let before = found.len();
    for root in roots.filter(|root| !root.is_null()) {
        match root.get("kind").and_then(|kind| kind.node.text()) {
            Some("List") => {
                for item in root.get("items").iter().flat_map(Field::items) {
                    collect(&item, found);
                }
            }
            _ => drop(collect(&root, found)),
        }
    }
    LoadError::all(documents.iter().flat_map(|one| one.problems()))?;
    match found.len() > before {
        true => Ok(()),
        false => Err(source.error(None, "holds no object: add one, or take it off the list")),
    }
}

/// Whether the field was a good object.
fn collect(field: &Field, found: &mut Vec<Value>) -> bool {
    let is_good = |value: &Value| {
        PlanObject::read(value)
            .map_err(|problems| problems.iter().for_each(|problem| field.refuse(problem)))
            .is_ok()
    };
    let object = field.value(&Value::Null).filter(is_good);
    object.map(|object| found.push(object)).is_some()
}
