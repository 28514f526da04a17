//! The steps that other code looks for by name. Their names are stored data.

pub const CLUSTER_ROLE: &str = "cluster-role";
pub const CONTROL_PLANE: &str = "control-plane";
pub const FIREWALL_ADDRESSES: &str = "firewall-addresses";
pub const FIREWALL_SUBNETS: &str = "firewall-subnets";
pub const IDENTITY: &str = "identity";
pub const LAST_BACKUP: &str = "last-backup";
pub const NAT_ADDRESS: &str = "nat-address";
pub const OWNERSHIP: &str = "ownership";
pub const PARENT_CHAIN: &str = "parent-chain";
pub const PARENT_ZONE: &str = "parent-zone";
pub const REMOVE_CONTROL_PLANE: &str = "remove-control-plane";
pub const REMOVE_FILE_SYSTEM: &str = "remove-file-system";
pub const RESTORE_FILE_SYSTEM: &str = "restore-file-system";
pub const VPC: &str = "vpc";
pub const WAKE_NODES: &str = "wake-nodes";
pub const ZONE_ADDRESSES: &str = "zone-addresses";
