//! Reaching a cluster's API.

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Namespace;
use kube::config::{
    AuthInfo, Cluster, Context, KubeConfigOptions, Kubeconfig, NamedAuthInfo, NamedCluster,
    NamedContext,
};
use kube::{Api, Client, Config};
use secrecy::SecretString;
use tokio::sync::Mutex;

use super::token;
use crate::components::control_plane::ControlPlane;
use crate::scope::kept::KeptResources;
use crate::scope::{ClusterScope, Environment, Observed, Result, Seen, StepContext, StepError};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const REPLY_TIMEOUT: Duration = Duration::from_secs(30);

/// The broker's own access to one cluster.
#[derive(Clone)]
pub(crate) struct Kube {
    environment: Arc<Environment>,
    pub(super) kept: Arc<KeptResources>,
    name: String,
    cluster: ControlPlane,
    /// With the time until which its token may be used.
    client: Arc<Mutex<Option<(Client, Instant)>>>,
}

impl Kube {
    pub fn new(scope: &ClusterScope, cluster: ControlPlane) -> Self {
        Self {
            environment: scope.environment.clone(),
            kept: scope.kept.clone(),
            name: scope.cluster.name.clone(),
            cluster,
            client: Arc::default(),
        }
    }

    pub async fn client(&self) -> Result<Client> {
        let mut cached = self.client.lock().await;
        if let Some((client, _)) = cached.as_ref().filter(|(_, until)| Instant::now() < *until) {
            return Ok(client.clone());
        }
        let token = token::mint(&self.environment.aws, &self.name).await?;
        let until = Instant::now() + token.use_for;
        let client = client_for(self.with_own_token(token.secret)).await?;
        *cached = Some((client.clone(), until));
        Ok(client)
    }

    /// With a fresh token of the broker's, good for 15 minutes at most.
    pub async fn own_kubeconfig(&self) -> Result<Kubeconfig> {
        let token = token::mint(&self.environment.aws, &self.name).await?;
        Ok(self.with_own_token(token.secret))
    }

    fn with_own_token(&self, token: SecretString) -> Kubeconfig {
        self.kubeconfig("eks-broker", "default", token)
    }

    /// One cluster, one user and one context. It needs no plugin.
    pub fn kubeconfig(&self, user: &str, namespace: &str, token: SecretString) -> Kubeconfig {
        self.kubeconfig_with(
            user,
            namespace,
            AuthInfo { token: Some(token), ..AuthInfo::default() },
        )
    }

    pub fn kubeconfig_with(&self, user: &str, namespace: &str, login: AuthInfo) -> Kubeconfig {
        let name = || self.name.clone();
        let cluster = Cluster {
            server: Some(self.cluster.endpoint.clone()),
            certificate_authority_data: Some(self.cluster.certificate_authority.clone()),
            ..Cluster::default()
        };
        let context = Context {
            cluster: name(),
            user: Some(user.to_owned()),
            namespace: Some(namespace.to_owned()),
            ..Context::default()
        };
        Kubeconfig {
            api_version: Some("v1".to_owned()),
            kind: Some("Config".to_owned()),
            clusters: vec![NamedCluster {
                name: name(),
                cluster: Some(cluster),
                ..Default::default()
            }],
            auth_infos: vec![NamedAuthInfo {
                name: user.to_owned(),
                auth_info: Some(login),
                ..Default::default()
            }],
            contexts: vec![NamedContext {
                name: name(),
                context: Some(context),
                ..Default::default()
            }],
            current_context: Some(name()),
            ..Kubeconfig::default()
        }
    }

    /// Succeeds once the API answers and gives the broker its rights.
    pub async fn probe(&self) -> Result<()> {
        let namespaces = Api::<Namespace>::all(self.client().await?);
        namespaces.get_metadata("kube-system").await?;
        Ok(())
    }
}

pub(crate) async fn client_for(kubeconfig: Kubeconfig) -> Result<Client> {
    let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
    let mut config = config.map_err(|error| {
        StepError::not_yet(format!("EKS gave an endpoint or CA that cannot be used ({error})"))
    })?;
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    config.read_timeout = Some(REPLY_TIMEOUT);
    config.write_timeout = Some(REPLY_TIMEOUT);
    config.default_retry = false;
    Ok(Client::try_from(config)?)
}

pub(crate) async fn connect(cx: StepContext, cluster: ControlPlane) -> Observed<Kube> {
    let kube = Kube::new(&cx, cluster);
    kube.probe().await?;
    Ok(Seen::InSync(kube))
}
