//! One pool of connections for all of AWS's clients.
//!
//! Left to the SDK, each client of each region has its own copy of the trusted roots, and keeps every
//! connection that a burst of calls opened.

use std::sync::OnceLock;

use aws_smithy_http_client::Connector;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::Provider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_runtime_api::client::http::{
    HttpConnectorSettings, SharedHttpClient, SharedHttpConnector, http_client_fn,
};

const MOST_IDLE_PER_HOST: usize = 16;

/// The clients must have one timeout for connecting, and each its own for a whole call.
pub(super) fn shared() -> SharedHttpClient {
    let made = OnceLock::new();
    http_client_fn(move |timeouts, _| made.get_or_init(|| connector(timeouts)).clone())
}

/// But for the limit, as the SDK's own.
fn connector(timeouts: &HttpConnectorSettings) -> SharedHttpConnector {
    let mut settings = HttpConnectorSettings::builder();
    settings.set_connect_timeout(timeouts.connect_timeout());
    let connector = Connector::builder()
        .tls_provider(Provider::Rustls(CryptoMode::AwsLc))
        .connector_settings(settings.build())
        .proxy_config(ProxyConfig::from_env())
        .pool_max_idle_per_host(MOST_IDLE_PER_HOST);
    SharedHttpConnector::new(connector.build())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use aws_config::{BehaviorVersion, Region};
    use aws_credential_types::Credentials;
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    use tokio::net::{TcpListener, TcpStream};

    use crate::scope::{Aws, Pacing};

    async fn answer(stream: TcpStream) {
        let (requests, mut replies) = stream.into_split();
        let mut lines = BufReader::new(requests).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            if line.is_empty() {
                let reply = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}";
                replies.write_all(reply).await.unwrap();
            }
        }
    }

    #[tokio::test]
    async fn clients_use_each_others_connections() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let loader = aws_config::defaults(BehaviorVersion::latest())
            .empty_test_environment()
            .endpoint_url(format!("http://{}", listener.local_addr().unwrap()))
            .region(Region::new("us-east-1"))
            .credentials_provider(Credentials::new("id", "secret", None, None, "test"));
        let opened = Arc::new(AtomicUsize::new(0));
        let count = opened.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                count.fetch_add(1, Ordering::SeqCst);
                tokio::spawn(answer(stream));
            }
        });

        let aws = Aws::load(loader, &Pacing::default()).await.unwrap();
        for clients in [&aws.read, &aws.write] {
            clients.eks.list_clusters().send().await.unwrap();
            clients.efs.describe_file_systems().send().await.unwrap();
            clients.backup.list_backup_vaults().send().await.unwrap();
        }
        // A call can start just before the last one's connection is free.
        assert!(opened.load(Ordering::SeqCst) < 6);
    }
}
