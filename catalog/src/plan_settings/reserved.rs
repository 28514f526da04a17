//! The names of what the broker itself installs, which no plan may use.

pub(super) const BROKERS_CHARTS: [&str; 6] = [
    "aws-for-fluent-bit",
    "aws-load-balancer-controller",
    "cluster-autoscaler",
    "flux2",
    "solr-operator",
    "trivy-operator",
];

pub(super) const BROKERS_ADDONS: [&str; 8] = [
    "aws-ebs-csi-driver",
    "aws-efs-csi-driver",
    "aws-secrets-store-csi-driver-provider",
    "coredns",
    "eks-node-monitoring-agent",
    "kube-proxy",
    "metrics-server",
    "vpc-cni",
];

pub(super) const BROKERS_PREFIX: &str = "eks-broker";

/// The broker's cluster-wide objects whose names do not start with [`BROKERS_PREFIX`].
pub(super) const BROKERS_OBJECTS: [(&str, &str); 4] = [
    ("CSIDriver", "efs.csi.aws.com"),
    ("IngressClass", "nginx"),
    ("StorageClass", "ebs-sc"),
    ("StorageClass", "efs-sc"),
];
