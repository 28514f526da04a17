//! Which catalog is offered.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use eks_broker_catalog::{Catalog, Digest, Environment, Pak};

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct PakArgs {
    /// A built pak, a manifest or the folder that holds one, in place of the built-in one
    #[arg(long, env = "EKS_BROKER_PAK", value_name = "EKS_BROKER_PAK")]
    pak: Option<PathBuf>,

    /// The SHA-256 that the built pak must have, as `pak build` printed it
    #[arg(long, env = "EKS_BROKER_PAK_DIGEST", value_name = "EKS_BROKER_PAK_DIGEST")]
    pak_digest: Option<Digest>,
}

impl PakArgs {
    pub(crate) fn load(&self) -> anyhow::Result<Catalog> {
        Ok(self.open()?.catalog)
    }

    pub(crate) fn open(&self) -> anyhow::Result<Pak> {
        let pak = Pak::load_in(self.pak.as_deref(), &Environment::of_process());
        let pak = pak.context(match self.pak {
            Some(_) => "cannot load the catalog (EKS_BROKER_PAK)",
            None => "cannot load the built-in catalog",
        })?;
        if let Some(expected) = self.pak_digest {
            let built = pak
                .built
                .context("EKS_BROKER_PAK_DIGEST is set, so EKS_BROKER_PAK must name a built pak")?;
            ensure!(
                built.digest == expected,
                "EKS_BROKER_PAK has the digest {}, and EKS_BROKER_PAK_DIGEST is {expected}. \
                 Deploy the pak that was meant, or set the digest of this one",
                built.digest
            );
        }
        Ok(pak)
    }
}

/// Not part of loading, so that a pak that was built earlier can still be looked into.
pub(crate) fn check_polling_durations(
    catalog: &Catalog,
    blocked_limit: Duration,
) -> anyhow::Result<()> {
    let mut plans = catalog.services().iter().flat_map(|service| &service.plans);
    plans
        .try_for_each(|plan| plan.check_polling_duration(blocked_limit))
        .map_err(anyhow::Error::msg)
}
