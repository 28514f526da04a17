//! The PersistentVolumes that wait for restored claims.

use eks_broker_engine::ChangeKey;
use k8s_openapi::api::core::v1::{
    ObjectReference, PersistentVolume, PersistentVolumeClaimSpec, PersistentVolumeSpec,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use serde::Deserialize;
use serde_json::json;

use super::Restoration;
use crate::components::backups::contents::{CLAIM, ClaimName, SavedObject, SavedVolume};
use crate::components::ebs::ebs_driver;
use crate::components::kube::parts::{named, pairs};
use crate::scope::{Change, Result, digest};

/// It is stored data.
pub(super) fn volume_name(claim: &ClaimName) -> String {
    format!("restored-{}", digest(&claim.to_string(), 24))
}

pub(super) fn spec_of(claim: &SavedObject) -> PersistentVolumeClaimSpec {
    PersistentVolumeClaimSpec::deserialize(&claim.object.data["spec"]).unwrap_or_default()
}

pub(super) fn requested(claim: &PersistentVolumeClaimSpec) -> Option<&Quantity> {
    claim.resources.as_ref()?.requests.as_ref()?.get("storage")
}

/// For a volume whose claim is newer than the saved objects.
pub(super) fn for_volume(volume: &SavedVolume) -> Option<SavedObject> {
    let ClaimName { namespace, name } = volume.claim.as_ref()?;
    let object = json!({
        "apiVersion": "v1",
        "kind": CLAIM,
        "metadata": {"namespace": namespace, "name": name},
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": ebs_driver::CLASS,
            "resources": {"requests": {"storage": format!("{}Gi", volume.gibibytes)}},
        },
    });
    let object = serde_json::from_value(object).ok()?;
    Some(SavedObject { plural: "persistentvolumeclaims".to_owned(), object })
}

/// Makes the claim's volume, unless that exists. Its driver deletes it with the claim, if it
/// `has_controller`. It lacks the broker's label, or the next update would remove it.
pub(super) async fn volume_creation(
    client: &Client,
    from: &Restoration,
    claim: &ClaimName,
    source: PersistentVolumeSpec,
    has_controller: bool,
) -> Result<Option<Change>> {
    let name = volume_name(claim);
    let volumes = Api::<PersistentVolume>::all(client.clone());
    if volumes.get_metadata_opt(&name).await?.is_some() {
        return Ok(None);
    }
    let asked = from.claim(claim).map(spec_of).unwrap_or_default();
    let driver = source.csi.as_ref().map_or("", |csi| &csi.driver);
    let annotations =
        pairs([("pv.kubernetes.io/provisioned-by", driver)]).filter(|_| has_controller);
    let size = requested(&asked).map(|size| [("storage".to_owned(), size.clone())].into());
    let spec = PersistentVolumeSpec {
        access_modes: asked.access_modes,
        volume_mode: asked.volume_mode,
        storage_class_name: asked.storage_class_name,
        volume_attributes_class_name: asked.volume_attributes_class_name,
        capacity: source.capacity.clone().or(size),
        // So that no other claim can take it.
        claim_ref: Some(ObjectReference {
            namespace: Some(claim.namespace.clone()),
            name: Some(claim.name.clone()),
            ..ObjectReference::default()
        }),
        persistent_volume_reclaim_policy: Some(
            if has_controller { "Delete" } else { "Retain" }.into(),
        ),
        ..source
    };
    let metadata = ObjectMeta { annotations, ..named(&name) };
    let volume = PersistentVolume { metadata, spec: Some(spec), status: None };
    let create = async move { volumes.create(&PostParams::default(), &volume).await };
    let key = ChangeKey::create(format!("PersistentVolume {name}"));
    Ok(Some(Change::new(key, format!("offering claim {claim} its data"), create)))
}
