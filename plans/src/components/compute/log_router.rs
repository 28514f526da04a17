//! Fargate's built-in log router. Only pods that start after it is configured use it.

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::components::control_plane::Logs;
use crate::components::kube::parts::{named, named_in, pairs};
use crate::components::kube::{Kube, Object, objects};
use crate::scope::{Observed, StepContext};

/// Fargate looks for exactly these names.
const NAMESPACE: &str = "aws-observability";
const CONFIG_MAP: &str = "aws-logging";

pub(crate) async fn ensure(cx: StepContext, (kube, logs): (Kube, Logs)) -> Observed<()> {
    let output = [
        "[OUTPUT]",
        "Name cloudwatch_logs",
        "Match *",
        &format!("region {}", cx.aws.region),
        &format!("log_group_name {}", logs.name),
        "log_stream_prefix fargate-",
        "auto_create_group false\n",
    ];
    let namespace = Namespace {
        metadata: ObjectMeta { labels: pairs([(NAMESPACE, "enabled")]), ..named(NAMESPACE) },
        ..Namespace::default()
    };
    let config = ConfigMap {
        metadata: named_in(NAMESPACE, CONFIG_MAP),
        data: pairs([("output.conf", &*output.join("\n    "))]),
        ..ConfigMap::default()
    };
    objects::ensure(kube, vec![Object::new(namespace), Object::new(config)]).await
}
