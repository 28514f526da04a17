//! How chains of trust are validated.

use std::path::PathBuf;

use eks_broker_dnssec::{SetupError, Validator};

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct DnsArgs {
    /// Recursive resolvers, as IP or IP:PORT with commas between [default: the system's]
    #[arg(long, env = "EKS_BROKER_DNS_RESOLVERS", value_name = "EKS_BROKER_DNS_RESOLVERS")]
    resolvers: Option<String>,

    /// A file of DNSKEY records to trust [default: the root zone's keys]
    #[arg(long, env = "EKS_BROKER_DNS_TRUST_ANCHOR", value_name = "EKS_BROKER_DNS_TRUST_ANCHOR")]
    trust_anchor: Option<PathBuf>,
}

impl DnsArgs {
    pub(crate) fn validator(&self) -> Result<Validator, SetupError> {
        Validator::new(self.resolvers.as_deref(), self.trust_anchor.as_deref())
    }
}
