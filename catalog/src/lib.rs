//! What the broker offers, and how a request becomes a [`ClusterSpec`]. No network.
//!
//! Each module imports only those before it: `message`, `values`, `plan_settings`, `spec`,
//! `parameters`, `offering`, `resolve`, `update`, `pak`.

mod message;
mod offering;
mod pak;
mod parameters;
mod plan_settings;
mod resolve;
mod spec;
mod update;
mod values;

pub use message::problem::{Problem, Problems};
pub use message::quoted;
pub use message::refusal::Refusal;
pub use offering::plan::Plan;
pub use offering::reference::{Fixed, Reference};
pub use offering::{Catalog, Example, Service};
pub use pak::archive::ChartOrigin;
pub use pak::chart::ChartArchive;
pub use pak::editor::editor_schemas;
pub use pak::environment::Environment;
pub use pak::error::LoadError;
pub use pak::file_error::FileError;
pub use pak::held::HeldCharts;
pub use pak::text_file::read_text;
pub use pak::yaml::source::read_yaml;
pub use pak::{Built, Pak};
pub use parameters::ShownDefault;
pub use plan_settings::additions::{
    Additions, GUARDDUTY_AGENT, NamespaceLevel, PlanAddon, PlanChart,
};
pub use plan_settings::compute::{
    Architecture, Capacity, Compute, NodeGroup, NodeImage, NodePool, OwnImage, Taint, TaintEffect,
};
pub use plan_settings::costs::Cost;
pub use plan_settings::domains::OwnDomain;
pub use plan_settings::egress_firewall::{EgressFirewall, NOT_PUBLIC, is_private};
pub use plan_settings::gitops::Gitops;
pub use plan_settings::google_identity::GoogleIdentity;
pub use plan_settings::hibernation::{Hibernation, ScheduledChange};
pub use plan_settings::iam_policy::{IamEffect, IamPolicy, IamStatement};
pub use plan_settings::ip_family::{IpFamily, Ipv6Cidrs};
pub use plan_settings::manifests::PlanObject;
pub use plan_settings::network::{ExistingVpc, Network, OwnVpc, VpcChoice, overlap};
pub use plan_settings::oidc::Oidc;
pub use plan_settings::pod_security::PodSecurity;
pub use plan_settings::pod_sizes::{Mebibytes, Millicores, PodSize, PodSizes};
pub use plan_settings::quota::{Gibibytes, Quota, QuotaResource};
pub use plan_settings::registries::{AllowedRegistries, ImagePrefix, registry_host};
pub use plan_settings::tags::{MAX_ADDED_TAGS, check_tag, check_tag_text};
pub use plan_settings::workload_identities::WorkloadIdentity;
pub use resolve::ProvisionContext;
pub use resolve::restore::{are_from_request, parameters_to_back_up};
pub use spec::backups::default_final_days;
pub use spec::binding::{BindingSpec, BindingUse, Login, Obstacle, Role};
pub use spec::pins::{ChartPin, Pins};
pub use spec::safeguards::Safeguard;
pub use spec::stored::{NotUnderstood, read_whole};
pub use spec::terms::Terms;
pub use spec::{ClusterSpec, Operator};
pub use update::differences::ChangedValue;
pub use update::{Current, Revised, Unrevisable};
pub use values::Parameters;
pub use values::cidr::{MAX_PUBLIC_CIDRS, public_cidr, public_cidr_list};
pub use values::digest::Digest;
pub use values::lifetime::lifetime_in_words;
pub use values::location::{BROKER_ACCOUNT, Location, account_name, region_name};
pub use values::names::parent_zone;
pub use values::principal::principal_arn;
pub use values::template::{References, Template, TemplateMap};
pub use values::version::KubernetesVersion;
pub use values::weekly::WeeklyTimes;
pub use values::window::MaintenanceWindow;
