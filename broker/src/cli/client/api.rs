//! Requests to a broker, and its replies.

use std::env;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use reqwest::{Method, RequestBuilder, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::{Host, Url};

use crate::cli::output::printable;

const API_VERSION: &str = "2.17";
/// Twice what Cloud Foundry allows, so that a slow broker's own explanation arrives.
const REPLY_TIMEOUT: Duration = Duration::from_secs(120);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 16 << 20;

/// An instance's or a binding's id: any text that can be one segment of a URL's path.
#[derive(Clone, derive_more::Display)]
pub(super) struct Id(pub(super) String);

impl FromStr for Id {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // URL parsers drop these, so the request would reach some other resource.
        if ["", ".", ".."].contains(&text) || text.contains(char::is_control) {
            return Err("an id cannot be empty, \".\" or \"..\", or hold a control character");
        }
        Ok(Self(text.into()))
    }
}

/// A path under `/v2`.
#[derive(Clone)]
pub(super) struct Resource(Vec<String>);

impl Resource {
    pub(super) fn catalog() -> Self {
        Self(vec!["catalog".into()])
    }

    pub(super) fn instance(instance: &Id) -> Self {
        Self(vec!["service_instances".into(), instance.to_string()])
    }

    pub(super) fn binding(instance: &Id, binding: &Id) -> Self {
        Self::instance(instance).join("service_bindings").join(&binding.0)
    }

    pub(super) fn last_operation(&self) -> Self {
        self.clone().join("last_operation")
    }

    fn join(mut self, segment: &str) -> Self {
        self.0.push(segment.into());
        self
    }
}

pub(super) struct Broker {
    http: reqwest::Client,
    url: Url,
    user: String,
    password: SecretString,
}

impl Broker {
    pub(super) fn new(url: Option<&str>) -> Result<Self> {
        let url = broker_url(url)?;
        let mut http =
            reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).timeout(REPLY_TIMEOUT);
        if is_loopback(&url) {
            // A proxy would see the login, and its loopback is not ours.
            http = http.no_proxy();
        }
        let login = |name| {
            setting(name).with_context(|| format!("{name} is not set: export the broker's login"))
        };
        Ok(Self {
            user: login("SECURITY_USER_NAME")?,
            password: login("SECURITY_USER_PASSWORD")?.into(),
            http: http.build().context("cannot set up HTTP")?,
            url,
        })
    }

    pub(super) fn request(&self, method: Method, resource: &Resource) -> RequestBuilder {
        let mut url = self.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().push("v2").extend(&resource.0);
        }
        self.http
            .request(method, url)
            .basic_auth(&self.user, Some(self.password.expose_secret()))
            .header("X-Broker-API-Version", API_VERSION)
            .header("X-Broker-API-Request-Identity", uuid::Uuid::new_v4().to_string())
    }

    /// A request for a change, which the broker may finish later.
    pub(super) fn change(&self, method: Method, resource: &Resource) -> RequestBuilder {
        self.request(method, resource).query(&[("accepts_incomplete", true)])
    }

    pub(super) async fn get(&self, resource: &Resource) -> Result<Reply> {
        self.send(self.request(Method::GET, resource)).await
    }

    /// Fails only if no whole reply arrives.
    pub(super) async fn send(&self, request: RequestBuilder) -> Result<Reply> {
        let no_reply = |error: reqwest::Error| {
            let cause = anyhow::Error::from(error).root_cause().to_string();
            anyhow!(
                "no reply from the broker at {}: {cause}. Check that it is running, and --url",
                self.url
            )
        };
        let mut response = request.send().await.map_err(no_reply)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(no_reply)? {
            body.extend(chunk);
            if body.len() > MAX_REPLY_BYTES {
                bail!(
                    "the reply from {} is larger than 16 MiB: is that a service broker?",
                    self.url
                );
            }
        }
        let status = response.status();
        Ok(Reply { status, body })
    }
}

fn setting(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn broker_url(given: Option<&str>) -> Result<Url> {
    let local = format!("http://127.0.0.1:{}", setting("PORT").unwrap_or("8080".into()));
    let text = given.filter(|text| !text.is_empty()).unwrap_or(&local);
    let url = Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .context("the broker's address (--url, EKS_BROKER_URL or PORT) must look like https://broker.example.gov or http://127.0.0.1:8080")?;
    if !url.username().is_empty() || url.password().is_some() {
        bail!(
            "the broker's address holds a login: put it in SECURITY_USER_NAME and SECURITY_USER_PASSWORD"
        );
    }
    Ok(url)
}

pub(super) fn is_loopback(url: &Url) -> bool {
    url.host().is_some_and(|host| match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    })
}

pub(super) struct Reply {
    pub(super) status: StatusCode,
    body: Vec<u8>,
}

#[derive(Default, Deserialize)]
struct ErrorBody {
    error: Option<String>,
    description: Option<String>,
}

impl Reply {
    /// The body of a success, or the broker's explanation of a failure.
    pub(super) fn read<T: DeserializeOwned>(&self) -> Result<T> {
        if !self.status.is_success() {
            return Err(self.failure());
        }
        serde_json::from_slice(&self.body)
            .context("the reply is not what a service broker sends: check --url")
    }

    /// Whether the broker is down or overloaded. While it is down, a router in front of it may
    /// say 404, in a page of its own: that must not read as "deleted".
    pub(super) fn is_outage(&self) -> bool {
        match self.status {
            StatusCode::NOT_FOUND => serde_json::from_slice::<ErrorBody>(&self.body).is_err(),
            status => status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS,
        }
    }

    /// Some brokers say 404 for what is deleted, where the specification has 410.
    pub(super) fn is_gone(&self) -> bool {
        matches!(self.status, StatusCode::GONE | StatusCode::NOT_FOUND) && !self.is_outage()
    }

    pub(super) fn failure(&self) -> anyhow::Error {
        let status = self.status;
        if status == StatusCode::UNAUTHORIZED {
            return anyhow!(
                "the broker refused the login: check SECURITY_USER_NAME and SECURITY_USER_PASSWORD"
            );
        }
        let body: ErrorBody = serde_json::from_slice(&self.body).unwrap_or_default();
        match body.description.or(body.error) {
            Some(reason) => anyhow!("the broker answered {status}: {}", printable(&reason)),
            None => anyhow!("the broker answered {status} and gave no reason"),
        }
    }
}
