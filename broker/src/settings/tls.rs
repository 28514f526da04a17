//! The certificate and key for serving HTTPS.

use std::sync::Arc;

use anyhow::{Context, anyhow};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::Environment;

pub(super) fn config(environment: Environment<'_>) -> anyhow::Result<Option<ServerConfig>> {
    let Some((chain, key)) = environment.pair("TLS_CERT", "TLS_PRIVATE_KEY")? else {
        return Ok(None);
    };
    let chain = CertificateDer::pem_slice_iter(pem("TLS_CERT", chain)?.as_bytes())
        .collect::<Result<Vec<_>, _>>()
        .ok()
        .filter(|chain| !chain.is_empty())
        .context("TLS_CERT holds no PEM certificate")?;
    let key = PrivateKeyDer::from_pem_slice(pem("TLS_PRIVATE_KEY", key)?.as_bytes())
        .map_err(|_| anyhow!("TLS_PRIVATE_KEY holds no unencrypted PEM private key"))?;
    let config = ServerConfig::builder_with_provider(Arc::new(
        rustls::crypto::aws_lc_rs::default_provider(),
    ))
    .with_safe_default_protocol_versions()?
    .with_no_client_auth()
    .with_single_cert(chain, key)
    .context("TLS_PRIVATE_KEY must be the key of the first certificate in TLS_CERT")?;
    Ok(Some(config))
}

/// The value itself if it is PEM, or else the file that it names. It may be a mangled key, so
/// the error does not repeat it.
fn pem(setting: &str, value: String) -> anyhow::Result<String> {
    let text = if value.contains("-----BEGIN") {
        value
    } else {
        std::fs::read_to_string(value)
            .with_context(|| format!("{setting} is neither PEM text nor a readable PEM file"))?
    };
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
