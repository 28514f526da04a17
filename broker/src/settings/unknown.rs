//! Variables that look like the broker's and are not. A misspelt one would be ignored in silence.

use std::collections::BTreeSet;
use std::ffi::OsString;

use eks_broker_catalog::quoted;

const PREFIX: &str = "EKS_BROKER_";
/// These have no flag, so clap does not know them.
const SECRETS: [&str; 7] = [
    "DATABASE_URL",
    "EKS_BROKER_VIEWER_NAME",
    "EKS_BROKER_VIEWER_PASSWORD",
    "SECURITY_USER_NAME",
    "SECURITY_USER_PASSWORD",
    "TLS_CERT",
    "TLS_PRIVATE_KEY",
];

#[derive(derive_more::Display)]
#[display("{} is no setting, and has no effect. Did you mean {nearest}?", quoted(name))]
pub(crate) struct UnknownVariable {
    pub name: String,
    nearest: String,
}

impl UnknownVariable {
    /// Those of `variables` that no part of `command` reads.
    pub(crate) fn among(
        variables: impl IntoIterator<Item = (OsString, OsString)>,
        command: &clap::Command,
    ) -> Vec<Self> {
        let suspects: BTreeSet<String> = variables
            .into_iter()
            .map(|(name, value)| (name.to_string_lossy().into_owned(), value))
            .filter(|(name, _)| name.to_ascii_uppercase().starts_with(PREFIX))
            .filter(|(name, value)| !is_service_link(name, &value.to_string_lossy()))
            .map(|(name, _)| name)
            .collect();
        let mut known = BTreeSet::from(SECRETS.map(String::from));
        add_variables_of(command, &mut known);
        let unknown = suspects.difference(&known).filter_map(|name| {
            let nearest = known.iter().max_by(|a, b| {
                let [a, b] = [a, b].map(|known| likeness(name, known));
                a.total_cmp(&b)
            });
            Some(Self { name: name.clone(), nearest: nearest?.clone() })
        });
        unknown.collect()
    }
}

fn add_variables_of(command: &clap::Command, known: &mut BTreeSet<String>) {
    let names = command.get_arguments().filter_map(clap::Arg::get_env);
    known.extend(names.map(|name| name.to_string_lossy().into_owned()));
    for subcommand in command.get_subcommands() {
        add_variables_of(subcommand, known);
    }
}

/// Kubernetes gives these to each pod beside a Service whose name starts with `eks-broker`.
fn is_service_link(name: &str, value: &str) -> bool {
    let mut marks = ["_SERVICE_HOST", "_SERVICE_PORT", "_TCP"].into_iter();
    marks.any(|mark| name.contains(mark)) || value.starts_with("tcp://")
}

/// Without the prefix, which some real names lack.
fn likeness(typed: &str, known: &str) -> f64 {
    let typed = typed.to_ascii_uppercase();
    let [typed, known] = [&typed, known].map(|name| name.trim_start_matches(PREFIX));
    strsim::sorensen_dice(typed, known) + strsim::normalized_damerau_levenshtein(typed, known)
}
