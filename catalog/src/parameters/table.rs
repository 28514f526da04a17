//! Every parameter. Their names are a promise, and most are the brokerpak's.

use ipnet::IpNet;

use super::{Constant, DataFlag, Derived, Entry, Parameter};
use crate::plan_settings::compute::{ComputeKind, DEFAULT_MAX_NODES, MAX_NODES};
use crate::plan_settings::domains::{OwnDomain, OwnDomains};
use crate::plan_settings::egress_firewall;
use crate::plan_settings::gitops::Gitops;
use crate::plan_settings::hibernation::Hibernation;
use crate::spec::binding::Role;
use crate::spec::{Operator, backups};
use crate::values::cidr::MAX_PUBLIC_CIDRS;
use crate::values::instance_type::INSTANCE_TYPES;
use crate::values::kinds::{
    ANY_CIDR, BACKUP_OR_INSTANCE, Choice, Count, DNS_LABEL, EXISTING_NAMESPACE, Flag, List,
    MinorVersion, NAMESPACE_OR_OBJECT, NEW_NAMESPACE, PERSON_OR_GROUP, PUBLIC_CIDR, Text,
    WINDOW_OR_OFF,
};
use crate::values::lifetime::Lifetime;
use crate::values::location::REGION_NAME;
use crate::values::names::DEFAULT_NAMESPACE;
use crate::values::structured::OrOff;
use crate::values::window::MaintenanceWindow;

pub(crate) const PROVISION: &[&dyn Entry] = &[
    &SUBDOMAIN,
    &REGION,
    &KUBERNETES_VERSION,
    &CONTROL_PLANE_INGRESS_CIDRS,
    &NAMESPACES,
    &DOMAINS,
    &INGRESS_CIDRS,
    &EGRESS_CIDRS,
    &EGRESS_HOSTS,
    &EFS,
    &SCANNING,
    &OPERATORS,
    &GITOPS,
    &HIBERNATED,
    &HIBERNATION,
    &DELETION_PROTECTION,
    &BACKUP_RETENTION_DAYS,
    &RESTORE_FROM,
    &RESTORE_EXCEPT,
    &WRITE_KUBECONFIG,
    &MNG_MIN_CAPACITY,
    &MNG_DESIRED_CAPACITY,
    &MNG_MAX_CAPACITY,
    &MNG_INSTANCE_TYPES,
    &SINGLE_AZ,
    &USE_HARDENED_AMI,
    &MAINTENANCE_WINDOW,
];

pub(crate) const BIND: &[&dyn Entry] =
    &[&NAMESPACE, &ROLE, &USER, &GROUP, &EXPIRES_IN, &LOGS, &ARGOCD];

pub(crate) const DATA_FLAGS: [DataFlag; 2] = [
    DataFlag {
        name: EFS.name,
        loss: "delete the file system, with every file in it",
        is_on: |spec| spec.efs,
        set: |spec, on| spec.efs = on,
    },
    DataFlag {
        name: DELETION_PROTECTION.name,
        loss: "end the instance's protection from deletion",
        is_on: |spec| spec.deletion_protection,
        set: |spec, on| spec.deletion_protection = on,
    },
];

const NODES_ONLY: Option<ComputeKind> = Some(ComputeKind::ManagedNodes);

pub(crate) const SUBDOMAIN: Parameter<Text<String>, Derived> = Parameter {
    name: "subdomain",
    details: "The first label of the cluster's domain, under the broker's zone. The whole domain can have 64 characters.",
    only: None,
    kind: DNS_LABEL,
    default: Derived("the instance id, made to fit"),
};

pub(crate) const REGION: Parameter<Text<String>, Derived> = Parameter {
    name: "region",
    details: "The AWS region that the cluster runs in. It cannot change.",
    only: None,
    kind: REGION_NAME,
    default: Derived("the first of the plan's that has room"),
};

pub(crate) const KUBERNETES_VERSION: Parameter<MinorVersion, Derived> = Parameter {
    name: "kubernetes_version",
    details: "The Kubernetes version, which must be one that EKS offers. An update can raise it.",
    only: None,
    kind: MinorVersion,
    default: Derived("EKS's default version"),
};

pub(crate) const CONTROL_PLANE_INGRESS_CIDRS: Parameter<List<Text<IpNet>>, Constant<Vec<IpNet>>> =
    Parameter {
        name: "control_plane_ingress_cidrs",
        details: "Who can reach the cluster's API besides the broker, whose own ranges count toward the limit. 0.0.0.0/0 is everyone.",
        only: None,
        kind: List { item: PUBLIC_CIDR, min: 0, max: MAX_PUBLIC_CIDRS },
        default: Constant(Vec::new),
    };

pub(crate) const NAMESPACES: Parameter<List<Text<String>>, Constant<Vec<String>>> = Parameter {
    name: "namespaces",
    details: "Namespaces to create for bindings, besides \"default\".",
    only: None,
    kind: List { item: NEW_NAMESPACE, min: 0, max: 20 },
    default: Constant(Vec::new),
};

pub(crate) const DOMAINS: Parameter<OwnDomains, Constant<Vec<OwnDomain>>> = Parameter {
    name: "domains",
    details: "Host names of your own to serve, each for one namespace. The request does not wait for your DNS: its message lists the records to publish.",
    only: None,
    kind: OwnDomains,
    default: Constant(Vec::new),
};

// A security group holds 60 rules each way, and each of these takes two: one for each port.
pub(crate) const INGRESS_CIDRS: Parameter<List<Text<IpNet>>, Constant<Vec<IpNet>>> = Parameter {
    name: "ingress_cidrs",
    details: "Who can reach the cluster's sites through its load balancer.",
    only: None,
    kind: List { item: ANY_CIDR, min: 1, max: 30 },
    default: Constant(|| vec![IpNet::default()]),
};

pub(crate) const EGRESS_CIDRS: Parameter<List<Text<IpNet>>, Constant<Vec<IpNet>>> = Parameter {
    name: "egress_cidrs",
    details: "Where your pods can connect to, besides DNS, the cluster's API, their own namespace and storage.",
    only: None,
    kind: List { item: ANY_CIDR, min: 0, max: 30 },
    default: Constant(Vec::new),
};

pub(crate) const EGRESS_HOSTS: Parameter<List<Text<String>>, Constant<Vec<String>>> = Parameter {
    name: "egress_hosts",
    details: "On a plan with egress_firewall: the hosts that your pods can look up, and reach by HTTPS or HTTP.",
    only: None,
    kind: egress_firewall::HOSTS,
    default: Constant(Vec::new),
};

pub(crate) const EFS: Parameter<Flag, Constant<bool>> = Parameter {
    name: "efs",
    details: "Adds an encrypted shared file system, for claims of the class \"efs-sc\".",
    only: None,
    kind: Flag,
    default: Constant(|| false),
};

pub(crate) const SCANNING: Parameter<Flag, Derived> = Parameter {
    name: "scanning",
    details: "Installs Trivy Operator, whose reports you can read in your own namespace.",
    only: None,
    kind: Flag,
    default: Derived("true on managed nodes, false on Fargate"),
};

pub(crate) const OPERATORS: Parameter<List<Choice<Operator>>, Constant<Vec<Operator>>> =
    Parameter {
        name: "operators",
        details: "Operators to install. \"solr\" brings the Solr and ZooKeeper operators.",
        only: None,
        kind: List { item: Choice(&[Operator::Solr]), min: 0, max: 8 },
        default: Constant(Vec::new),
    };

pub(crate) const GITOPS: Parameter<OrOff<Gitops>, Derived> = Parameter {
    name: "gitops",
    details: "Has Flux keep a path of a Git repository applied in one of your namespaces, with an admin's rights there.",
    only: None,
    kind: OrOff::with("the repository's url"),
    default: Derived("off"),
};

pub(crate) const HIBERNATED: Parameter<Flag, Constant<bool>> = Parameter {
    name: "hibernated",
    details: "Stops every node and pod, and with them your sites and their cost. False brings the workloads back with their data.",
    only: None,
    kind: Flag,
    default: Constant(|| false),
};

pub(crate) const HIBERNATION: Parameter<OrOff<Hibernation>, Derived> = Parameter {
    name: "hibernation",
    details: "Sets hibernated at the same times each week. An update of hibernated holds until the next of them.",
    only: None,
    kind: OrOff::with("sleep and time_zone"),
    default: Derived("off"),
};

pub(crate) const DELETION_PROTECTION: Parameter<Flag, Constant<bool>> = Parameter {
    name: "deletion_protection",
    details: "Refuses to delete the instance until an update has set this to false.",
    only: None,
    kind: Flag,
    default: Constant(|| false),
};

pub(crate) const BACKUP_RETENTION_DAYS: Parameter<Count, Constant<u16>> = Parameter {
    name: "backup_retention_days",
    details: "How long each daily backup of your claims and objects is kept. With 0, none is taken.",
    only: None,
    kind: Count { min: 0, max: backups::MAX_DAYS },
    default: Constant(backups::default_retention_days),
};

pub(crate) const RESTORE_FROM: Parameter<Text<String>, Derived> = Parameter {
    name: "restore_from",
    details: "Fills a new instance with the claims and objects of a backup, of a deleted instance, or of a live one as it is now.",
    only: None,
    kind: BACKUP_OR_INSTANCE,
    default: Derived("the instance starts empty"),
};

pub(crate) const RESTORE_EXCEPT: Parameter<List<Text<String>>, Constant<Vec<String>>> = Parameter {
    name: "restore_except",
    details: "What restore_from is to leave out.",
    only: None,
    kind: List { item: NAMESPACE_OR_OBJECT, min: 0, max: 500 },
    default: Constant(Vec::new),
};

pub(crate) const WRITE_KUBECONFIG: Parameter<Flag, Constant<bool>> = Parameter {
    name: "write_kubeconfig",
    details: "Has no effect. It is accepted so that requests written for the brokerpak still work.",
    only: None,
    kind: Flag,
    default: Constant(|| false),
};

pub(crate) const MNG_MIN_CAPACITY: Parameter<Count, Constant<u16>> = Parameter {
    name: "mng_min_capacity",
    details: "The fewest nodes. The default gives way to the sizes that you name.",
    only: NODES_ONLY,
    kind: Count { min: 0, max: MAX_NODES },
    default: Constant(|| 2),
};

// At least one: with no node, CoreDNS never starts and the provision cannot finish.
pub(crate) const MNG_DESIRED_CAPACITY: Parameter<Count, Constant<u16>> = Parameter {
    name: "mng_desired_capacity",
    details: "The number of nodes to start with, or to go to in an update that names it. The default gives way to the sizes that you name.",
    only: NODES_ONLY,
    kind: Count { min: 1, max: MAX_NODES },
    default: Constant(|| 2),
};

pub(crate) const MNG_MAX_CAPACITY: Parameter<Count, Constant<u16>> = Parameter {
    name: "mng_max_capacity",
    details: "The most nodes. The default gives way to the sizes that you name.",
    only: NODES_ONLY,
    kind: Count { min: 1, max: MAX_NODES },
    default: Constant(|| DEFAULT_MAX_NODES),
};

pub(crate) const MNG_INSTANCE_TYPES: Parameter<List<Text<String>>, Constant<Vec<String>>> =
    Parameter {
        name: "mng_instance_types",
        details: "The nodes' instance types, in order of preference.",
        only: NODES_ONLY,
        kind: INSTANCE_TYPES,
        default: Constant(|| vec!["m5.large".into()]),
    };

pub(crate) const SINGLE_AZ: Parameter<Flag, Constant<bool>> = Parameter {
    name: "single_az",
    details: "Keeps every node in one availability zone.",
    only: NODES_ONLY,
    kind: Flag,
    default: Constant(|| false),
};

pub(crate) const USE_HARDENED_AMI: Parameter<Flag, Constant<bool>> = Parameter {
    name: "use_hardened_ami",
    details: "Runs the nodes on Bottlerocket FIPS in place of Amazon Linux 2023.",
    only: NODES_ONLY,
    kind: Flag,
    default: Constant(|| false),
};

pub(crate) const MAINTENANCE_WINDOW: Parameter<
    Text<Option<MaintenanceWindow>>,
    Constant<Option<MaintenanceWindow>>,
> = Parameter {
    name: "maintenance_window",
    details: "When, each week, the nodes start to be replaced by ones with the newest image.",
    only: NODES_ONLY,
    kind: WINDOW_OR_OFF,
    default: Constant(|| Some(MaintenanceWindow::DEFAULT)),
};

pub(crate) const NAMESPACE: Parameter<Text<String>, Constant<String>> = Parameter {
    name: "namespace",
    details: "The namespace in which the binding has its role. It has no rights outside it.",
    only: None,
    kind: EXISTING_NAMESPACE,
    default: Constant(|| DEFAULT_NAMESPACE.into()),
};

pub(crate) const ROLE: Parameter<Choice<Role>, Constant<Role>> = Parameter {
    name: "role",
    details: "The built-in Kubernetes role that the binding gets.",
    only: None,
    kind: Choice(&[Role::Admin, Role::Edit, Role::View, Role::ClusterAdmin]),
    default: Constant(|| Role::Admin),
};

pub(crate) const USER: Parameter<Text<String>, Derived> = Parameter {
    name: "user",
    details: "Gives the role to this person, who logs in with the plan's oidc. The key then holds no token.",
    only: None,
    kind: PERSON_OR_GROUP,
    default: Derived("the binding has a token of its own"),
};

pub(crate) const GROUP: Parameter<Text<String>, Derived> = Parameter {
    name: "group",
    details: "As user, for everyone in this group of the plan's oidc.",
    ..USER
};

pub(crate) const LOGS: Parameter<Flag, Constant<bool>> = Parameter {
    name: "logs",
    details: "Lets the holder read the instance's log history in CloudWatch: that of every namespace, and the audit log.",
    only: None,
    kind: Flag,
    default: Constant(|| false),
};

pub(crate) const EXPIRES_IN: Parameter<Lifetime, Derived> = Parameter {
    name: "expires_in",
    details: "How long the binding works. Cloud Foundry does not renew it, so use this for service keys and not for apps.",
    only: None,
    kind: Lifetime,
    default: Derived(
        "until the binding is deleted, or for a service key the plan's max_key_lifetime",
    ),
};

pub(crate) const ARGOCD: Parameter<Flag, Constant<bool>> = Parameter {
    name: "argocd",
    details: "Adds argocd_cluster_secret to the credentials: a Secret that registers the cluster with Argo CD, with this binding's rights.",
    only: None,
    kind: Flag,
    default: Constant(|| false),
};
