//! No test has an API server that serves the stable form of our mutating policies. This form fits
//! the schemas of Kubernetes 1.36 and 1.37, so check any change to it against those.

use eks_broker_catalog::References;
use serde_json::{from_value, json};

use super::{google_identity, pod_sizes};
use crate::components::kube::ApiVersion;

#[test]
fn the_stable_form_is_as_reviewed() {
    let sizes = from_value(json!({"sizes": {"small": {"cpu": 1, "memory": "1Gi"}}})).unwrap();
    let google =
        from_value(json!({"project_number": 1, "pool": "pool", "provider": "eks1"})).unwrap();
    let mut objects = pod_sizes::all(&sizes, ApiVersion::STABLE);
    objects.extend(google_identity::policy(&google, &References::default(), ApiVersion::STABLE));
    objects.retain(|object| object.kind.kind.starts_with("Mutating"));
    let by_plural: Vec<_> = objects.iter().map(|it| (&it.kind.plural, &it.body)).collect();
    insta::assert_json_snapshot!("stable-form", by_plural);
}
