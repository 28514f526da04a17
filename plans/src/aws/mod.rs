//! What several components ask of AWS: roles, keys, records, tags and the search for what is ours.

pub(crate) mod availability;
pub(crate) mod bill;
pub(crate) mod dollars;
pub(crate) mod eks_addons;
pub(crate) mod eks_cluster;
mod eks_health;
mod foreign_policies;
pub(crate) mod iam_policy;
pub(crate) mod iam_role;
pub(crate) mod identity;
pub(crate) mod inventory;
pub(crate) mod kms_key;
pub(crate) mod ownership;
pub(crate) mod permissions;
pub(crate) mod price_list;
pub(crate) mod prices;
pub(crate) mod quota_usage;
pub(crate) mod route53;
pub(crate) mod service_quotas;
pub(crate) mod shared_permissions;
pub(crate) mod tagging;

pub(crate) use self::availability::Machines;
pub(crate) use self::bill::{Bill, LineKind};
pub(crate) use self::eks_health::Issues;
pub(crate) use self::iam_policy::{Principal, Statement, allow, deny};
pub(crate) use self::iam_role::{RoleArn, RoleSpec};
pub(crate) use self::identity::Identity;
pub(crate) use self::inventory::ResourceKind;
pub(crate) use self::kms_key::{KeyArn, KeyKind, KeyPlan};
pub(crate) use self::permissions::{Permissions, PolicyScope};
pub(crate) use self::prices::Rate;
