//! A plan's `manifests`, with the objects of each file in the place of its path.

use std::collections::HashMap;

use serde_json::Value;

use crate::pak::error::LoadError;
use crate::pak::files::Files;
use crate::pak::yaml::field::Field;
use crate::pak::yaml::source::Source;
use crate::plan_settings::manifests::{MAX_OBJECTS, PlanObject};

/// The good objects, and whether that is all of them. Each other is refused in the file that holds it.
pub(super) fn read(list: &Field, files: &Files) -> (Value, bool) {
    let items = list.items();
    // Each file must hold an object, so this list would be refused once it was read.
    let paths = items.iter().filter_map(|item| item.node.text()).count();
    if paths > MAX_OBJECTS {
        list.refuse(format!(
            "manifests lists {paths} files, and can have {MAX_OBJECTS} objects. Put them in a chart"
        ));
        return (Value::Array(Vec::new()), false);
    }
    let mut parsed = HashMap::new();
    let mut objects = Vec::new();
    for item in &items {
        match item.node.text() {
            Some(path) => {
                let of_file = parsed.entry(files.name(path));
                objects.extend_from_slice(of_file.or_insert_with(|| file(item, path, files)));
            }
            None => objects.push(object(item)),
        }
    }
    let is_complete = objects.iter().all(Option::is_some);
    (objects.into_iter().flatten().collect(), is_complete)
}

/// A `None` stands for what was refused.
fn file(item: &Field, path: &str, files: &Files) -> Vec<Option<Value>> {
    let mut objects = Vec::new();
    match Source::open(files, path).map(|source| parse(&source, &mut objects)) {
        Ok(Ok(())) => return objects,
        Ok(Err(in_file)) => item.pass_on(in_file),
        Err(unreadable) => item.refuse(unreadable),
    }
    objects.push(None);
    objects
}

fn parse(source: &Source, objects: &mut Vec<Option<Value>>) -> Result<(), LoadError> {
    let documents = source.documents()?;
    let roots = documents.iter().map(|one| one.root("the object"));
    for root in roots.filter(|root| !root.is_null()) {
        if root.get("kind").and_then(|kind| kind.node.text()) == Some("List") {
            let items = root.get("items").map_or(Vec::new(), |list| list.items());
            objects.extend(items.iter().map(object));
        } else {
            objects.push(object(&root));
        }
    }
    LoadError::all(documents.iter().flat_map(|one| one.problems()))?;
    if objects.is_empty() {
        return Err(source.error(None, "holds no object: add one, or take it off the list"));
    }
    Ok(())
}

fn object(field: &Field) -> Option<Value> {
    let value = field.value(&Value::Null)?;
    if let Err(problems) = PlanObject::read(&value) {
        problems.iter().for_each(|problem| field.refuse(problem));
        return None;
    }
    Some(value)
}
