//! What the broker offers, and how a request becomes a [`ClusterSpec`]. No network.

mod cidr;
mod day_two;
mod differences;
mod digest;
mod names;
mod node_counts;
mod number;
mod offering;
mod pak;
mod parameters;
mod pool;
mod problem;
mod references;
mod refusal;
mod resolve;
mod revise;
mod safeguards;
mod settings;
mod spec;
mod stored;
mod terms;
mod text_file;
mod version;
mod warm;
mod window;

pub use cidr::{MAX_PUBLIC_CIDRS, public_cidr, public_cidr_list};
pub use differences::ChangedValue;
pub use digest::Digest;
pub use names::parent_zone;
pub use offering::{Catalog, Example, Plan, Service};
pub use pak::{
    Built, ChartArchive, ChartOrigin, Environment, HeldCharts, LoadError, Pak, editor_schemas,
};
pub use parameters::{Fixed, Parameters, Reference, ShownDefault};
pub use pool::{Architecture, Capacity, NodePool, OwnImage, Taint, TaintEffect};
pub use references::{References, Template, TemplateMap};
pub use refusal::{Refusal, quoted};
pub use resolve::ProvisionContext;
pub use revise::{Current, Revised, Unrevisable};
pub use safeguards::Safeguard;
pub use settings::additions::{Additions, NamespaceLevel, PlanAddon, PlanChart};
pub use settings::gitops::Gitops;
pub use settings::google_identity::GoogleIdentity;
pub use settings::iam_policy::{IamEffect, IamPolicy, IamStatement};
pub use settings::ip_family::{IpFamily, Ipv6Cidrs};
pub use settings::manifests::PlanObject;
pub use settings::network::{ExistingVpc, Network, OwnVpc, VpcChoice, overlap};
pub use settings::pod_security::PodSecurity;
pub use settings::pod_sizes::{Mebibytes, Millicores, PodSize, PodSizes};
pub use settings::quota::{Gibibytes, Quota, QuotaResource};
pub use settings::registries::{AllowedRegistries, ImagePrefix};
pub use settings::workload_identities::WorkloadIdentity;
pub use spec::{
    BindingSpec, ChartPin, ClusterSpec, Compute, NodeGroup, NodeImage, Operator, Pins, Role,
};
pub use stored::{NotUnderstood, read_whole};
pub use terms::Terms;
pub use text_file::read_text;
pub use version::KubernetesVersion;
pub use window::MaintenanceWindow;
