//! The steps whose attempts other steps read. Their names are stored data.

pub const CONTROL_PLANE: &str = "control-plane";
pub const NAT_ADDRESS: &str = "nat-address";
pub const OWNERSHIP: &str = "ownership";
pub const REMOVE_CONTROL_PLANE: &str = "remove-control-plane";
pub const VPC: &str = "vpc";
pub const ZONE_ADDRESSES: &str = "zone-addresses";
