//! What a tenant's role would let it do to the cluster's API, to Traefik and to its disks.

use super::limits::BY_TENANT;
use crate::components::kube::Object;
use crate::components::kube::admission::{Policy, WRITE};
use crate::components::kube::namespaces::API_SERVICE;

/// `-----BEGIN ` in base64, at each of the three offsets that it can have.
const PEM_MARKS: &str = "['LS0tLS1CRUdJ', 'LS0tLUJFR0lO', 'LS0tQkVHSU4g']";
const EBS_PROVISIONERS: &str =
    "['kubernetes.io/aws-ebs', 'ebs.csi.aws.com', 'ebs.csi.eks.amazonaws.com']";

pub(crate) fn all() -> impl Iterator<Item = Object> {
    [api_service(), certificates(), encrypted_claims()].into_iter().flat_map(Policy::deny)
}

/// No built-in role may write Endpoints, but an operator's may.
fn api_service() -> Policy {
    let operations = ["CREATE", "UPDATE", "DELETE"];
    let is_apis = |object: &str| {
        format!(
            "{object} != null && (request.kind.kind == 'EndpointSlice' \
             ? {object}.metadata.?labels[?'kubernetes.io/service-name'].orValue('') \
             : {object}.metadata.?name.orValue('')) == '{API_SERVICE}'"
        )
    };
    Policy::new("api-service")
        .on("", ["services", "services/status", "endpoints"], operations)
        .on("discovery.k8s.io", ["endpointslices"], operations)
        .only_if("by-tenant", BY_TENANT)
        .only_if("in-default", "request.namespace == 'default'")
        .require(
            format!("!({}) && !({})", is_apis("object"), is_apis("oldObject")),
            "The Service kubernetes belongs to the platform: every pod reaches the cluster's API \
             by it. Leave it as it is.",
        )
}

/// Traefik reads these keys of a Secret of any type, and takes one that names a file for its path.
fn certificates() -> Policy {
    Policy::new("certificates")
        .on("", ["secrets"], WRITE)
        .variable("data", "object.?data.orValue({})")
        .variable("before", "oldObject == null ? {} : oldObject.?data.orValue({})")
        .variable(
            "malformed",
            format!(
                "['tls.crt', 'tls.key', 'ca.crt'].filter(k, \
                 variables.data[?k].orValue('') != '' \
                 && variables.data[k] != variables.before[?k].orValue('') \
                 && !{PEM_MARKS}.exists(m, variables.data[k].contains(m)))"
            ),
        )
        .require(
            "size(variables.malformed) == 0",
            "A Secret's tls.crt, tls.key and ca.crt must be PEM, or empty.",
        )
        .worded(
            "'The key ' + variables.malformed[0] + ' must hold PEM (-----BEGIN ...), or nothing. \
             Keep any other format under another key.'",
        )
}

/// EKS makes the class `gp2`, and a plan or an administrator may add others.
fn encrypted_claims() -> Policy {
    // The older annotation wins over the field.
    let class_of = |claim: &str| {
        format!(
            "{claim}.?metadata.?annotations[?'volume.beta.kubernetes.io/storage-class']\
             .orValue({claim}.?spec.?storageClassName.orValue(''))"
        )
    };
    const ADVICE: &str = "does not encrypt its volumes. Leave storageClassName out to get one \
        that does.";
    Policy::new("encrypted-claims")
        .on("", ["persistentvolumeclaims"], WRITE)
        // Its claims would be refused where only its events tell.
        .on("apps", ["statefulsets"], ["CREATE"])
        .for_each("storage.k8s.io/v1", "StorageClass")
        .variable(
            "claims",
            "request.kind.kind == 'StatefulSet' \
             ? object.spec.?volumeClaimTemplates.orValue([]) : [object]",
        )
        .variable(
            "isNew",
            format!(
                "variables.claims.exists(c, {} == params.metadata.name) \
                 && (oldObject == null || {} != params.metadata.name)",
                class_of("c"),
                class_of("oldObject")
            ),
        )
        .require(
            format!(
                "!variables.isNew || !(params.provisioner in {EBS_PROVISIONERS}) \
                 || params.?parameters.orValue({{}}).exists(k, \
                 k.lowerAscii() == 'encrypted' && params.parameters[k] == 'true')"
            ),
            format!("This storage class {ADVICE}"),
        )
        .worded(format!("'The storage class ' + params.metadata.name + ' {ADVICE}'"))
}
