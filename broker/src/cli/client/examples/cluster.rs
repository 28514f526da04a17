//! Uses a binding's credentials as an app would.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::{Certificate, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use tokio::time::{Instant, sleep};
use url::Url;

use crate::cli::client::api::is_loopback;
use crate::cli::client::wait::LONGEST_PAUSE;

const REPLY_TIMEOUT: Duration = Duration::from_secs(10);
/// EKS runs several API servers, and each learns of a token or its end in its own time.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
pub(super) struct Binding {
    credentials: Credentials,
}

#[derive(Deserialize)]
struct Credentials {
    server: Url,
    certificate_authority_data: String,
    bearer_token: SecretString,
    namespace: String,
}

pub(super) struct Cluster {
    http: reqwest::Client,
    pods: Url,
    token: SecretString,
}

impl Binding {
    pub(super) fn cluster(self) -> Result<Cluster> {
        let Self { credentials } = self;
        let authority = STANDARD.decode(&credentials.certificate_authority_data);
        let authority = authority.context("certificate_authority_data is not in base64")?;
        let mut http = reqwest::Client::builder()
            .https_only(true)
            .tls_certs_only(Certificate::from_pem_bundle(&authority)?)
            .timeout(REPLY_TIMEOUT);
        let mut pods = credentials.server;
        if is_loopback(&pods) {
            http = http.no_proxy();
        }
        if let Ok(mut path) = pods.path_segments_mut() {
            path.pop_if_empty().extend(["api", "v1", "namespaces", &credentials.namespace, "pods"]);
        }
        Ok(Cluster {
            http: http.build().context("cannot set up TLS")?,
            pods,
            token: credentials.bearer_token,
        })
    }
}

impl Cluster {
    /// Lists the namespace's pods, which every role may, until the answer is `expected`.
    pub(super) async fn answers(&self, expected: StatusCode) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let request = self.http.get(self.pods.clone());
            let reply = request.bearer_auth(self.token.expose_secret()).send().await;
            match reply {
                Ok(reply) if reply.status() == expected => return Ok(()),
                _ if Instant::now() < deadline => sleep(LONGEST_PAUSE).await,
                Ok(reply) => bail!("{} answers {}, not {expected}", self.pods, reply.status()),
                Err(error) => bail!(
                    "no reply from {}: {}. Unless this machine has the broker's address, admit it \
                     with -c '{{\"control_plane_ingress_cidrs\": [\"ADDRESS/32\"]}}'",
                    self.pods,
                    anyhow!(error).root_cause()
                ),
            }
        }
    }
}
