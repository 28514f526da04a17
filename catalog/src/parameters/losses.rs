//! What an instance can lose with a parameter, for advice that says to drop one.

use serde_json::Value;

use super::table;

const NEW_NODES: &str = "replace the nodes, with all that is on their own disks";
/// For a parameter that asks for something, and is not just false or empty.
const REMOVALS: [(&str, &str); 4] = [
    (table::NAMESPACES.name, "delete those namespaces"),
    (table::OPERATORS.name, "uninstall those operators"),
    (table::SCANNING.name, "uninstall the scanner"),
    (table::GITOPS.name, "uninstall Flux"),
];
const NODE_GROUP_PARAMETERS: [&str; 3] =
    [table::MNG_INSTANCE_TYPES.name, table::SINGLE_AZ.name, table::USE_HARDENED_AMI.name];

/// Completes "Dropping it can ...".
pub(super) fn loss_without(name: &str, value: &Value) -> Option<&'static str> {
    if NODE_GROUP_PARAMETERS.contains(&name) {
        return Some(NEW_NODES);
    }
    let asks_for_nothing = *value == false || value.as_array().is_some_and(Vec::is_empty);
    let flags = table::DATA_FLAGS.map(|flag| (flag.name, flag.loss));
    let mut losses = REMOVALS.into_iter().chain(flags);
    let (_, loss) = losses.find(|(known, _)| *known == name)?;
    (!asks_for_nothing).then_some(loss)
}
