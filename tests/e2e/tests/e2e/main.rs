//! The end-to-end tests. Run them with `ci/test`, which builds the binaries that they drive.
//!
//! A Kubernetes control plane is costly, so a test that needs one checks many things in one life,
//! and the others hold back `CreateCluster`. Each test ends by asserting that nothing is left.

mod access;
mod account;
mod audit;
mod bad_input;
mod blocked;
mod catalog;
mod charts;
mod claims;
mod client;
mod containers;
mod crashes;
mod deprovision;
mod dns_check;
mod doctor;
mod external_dns;
mod faults;
mod fence;
mod flows;
mod gate;
mod health;
mod helm;
mod incidents;
mod ingress;
mod ingress_rules;
mod ingress_traffic;
mod ipv6;
mod isolation;
mod limits;
mod lives;
mod moves;
mod network;
mod orphans;
mod pages;
mod paks;
mod preflight;
mod privileges;
mod protocol;
mod protocol_bindings;
mod published_plans;
mod recovery;
mod releases;
mod replicas;
mod secrets;
mod setup;
mod shipping;
mod storage;
mod subdomains;
mod surprises;
mod updates;
mod upgrades;
mod ways_out;
mod workloads;
