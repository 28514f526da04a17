//! The tags that say whose a cluster is. Their keys are cloud-service-broker's, and stored data.

use std::collections::BTreeMap;

use super::{InstanceAttributes, InstanceId};
use crate::text;

pub(crate) type Labels = BTreeMap<String, String>;

pub(crate) const INSTANCE_ID: &str = "pcf-instance-id";
pub(crate) const ORGANIZATION_GUID: &str = "pcf-organization-guid";
pub(crate) const SPACE_GUID: &str = "pcf-space-guid";
pub(crate) const INSTANCE_NAME: &str = "pcf-instance-name";
pub(crate) const ORGANIZATION_NAME: &str = "pcf-organization-name";
pub(crate) const SPACE_NAME: &str = "pcf-space-name";
pub(crate) const ALL: [&str; 6] =
    [INSTANCE_ID, ORGANIZATION_GUID, SPACE_GUID, INSTANCE_NAME, ORGANIZATION_NAME, SPACE_NAME];

/// What a platform's users call an instance and its home. Each can change.
#[derive(Clone, Debug, Default)]
pub(crate) struct Names {
    pub instance: Option<String>,
    pub organization: Option<String>,
    pub space: Option<String>,
}

impl Names {
    pub(crate) fn labels(&self) -> impl Iterator<Item = (String, String)> {
        [
            (INSTANCE_NAME, &self.instance),
            (ORGANIZATION_NAME, &self.organization),
            (SPACE_NAME, &self.space),
        ]
        .into_iter()
        .filter_map(|(key, value)| Some(label(key, value.as_ref()?)))
    }
}

pub(crate) fn of_new(
    instance_id: &InstanceId,
    attributes: &InstanceAttributes,
    names: &Names,
) -> Labels {
    [
        label(INSTANCE_ID, instance_id),
        label(ORGANIZATION_GUID, &attributes.organization_guid),
        label(SPACE_GUID, &attributes.space_guid),
    ]
    .into_iter()
    .chain(names.labels())
    .collect()
}

fn label(key: &str, value: &str) -> (String, String) {
    (key.to_owned(), text::name(value))
}
