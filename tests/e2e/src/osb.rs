//! An OSB client that speaks as Cloud Controller does, and is as particular about replies.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;
use reqwest::blocking::Client;
use reqwest::header::{HeaderMap, HeaderName};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{Json, PASSWORD, USER, assert_mentions};

// Platforms remember these ids, so the tests do too.
pub const SERVICE_ID: &str = "7b36b383-b1a0-4c00-bb77-84032bcdc2ca";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plan {
    pub id: &'static str,
}

impl Plan {
    pub const FARGATE: Self = Self { id: "90ba9633-49f2-421d-aa13-a6b468c5a761" };
    pub const MANAGED_NODES: Self = Self { id: "573b857c-2390-459c-b514-678a408c41aa" };
}

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

/// Cloud Controller waits no longer for a reply.
const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Osb {
    http: Client,
    url: Arc<Mutex<String>>,
    descriptions: Arc<Mutex<Vec<String>>>,
}

impl Osb {
    pub fn new(url: &str) -> Self {
        let http = Client::builder().no_proxy().pool_max_idle_per_host(0);
        Self {
            http: http.timeout(TIMEOUT).build().unwrap(),
            url: Arc::new(Mutex::new(url.to_owned())),
            descriptions: Arc::default(),
        }
    }

    pub fn url(&self) -> String {
        self.url.lock().unwrap().clone()
    }

    pub(crate) fn move_to(&self, url: &str) {
        url.clone_into(&mut self.url.lock().unwrap());
    }

    /// Every `description` that this client and its clones have been given, in order.
    pub fn descriptions(&self) -> Vec<String> {
        self.descriptions.lock().unwrap().clone()
    }

    /// Each of `path` is one segment, and is escaped.
    pub fn request(&self, method: Method, path: &[&str]) -> Request {
        let user = json!({"user_id": "683ea748-3092-4ff4-b656-39cacc4d5360"}).to_string();
        let identity = format!("cloudfoundry {}", BASE64_STANDARD.encode(user));
        let request = Request {
            osb: self.clone(),
            method,
            path: path.iter().map(ToString::to_string).collect(),
            query: Vec::new(),
            headers: HeaderMap::new(),
            body: None,
        };
        request
            .login(USER, PASSWORD)
            .header("X-Broker-API-Version", "2.15")
            .header("X-Broker-API-Originating-Identity", &identity)
            .header("X-Broker-API-Request-Identity", &Uuid::new_v4().to_string())
    }

    pub fn get(&self, path: &[&str]) -> Request {
        self.request(Method::GET, path)
    }

    #[track_caller]
    pub fn catalog(&self) -> Value {
        self.get(&["v2", "catalog"]).send().has(200).body
    }
}

/// A request that can still be altered.
#[derive(Clone)]
#[must_use]
pub struct Request {
    osb: Osb,
    method: Method,
    path: Vec<String>,
    query: Vec<(String, String)>,
    headers: HeaderMap,
    body: Option<Vec<u8>>,
}

impl Request {
    pub fn login(self, user: &str, password: &str) -> Self {
        let pair = BASE64_STANDARD.encode(format!("{user}:{password}"));
        self.header("Authorization", &format!("Basic {pair}"))
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        let name: HeaderName = name.parse().unwrap();
        self.headers.insert(name, value.parse().unwrap());
        self
    }

    pub fn without_header(mut self, name: &str) -> Self {
        self.headers.remove(name).expect("the request has it");
        self
    }

    pub fn query(mut self, name: &str, value: &str) -> Self {
        self.query.retain(|(other, _)| other != name);
        self.query.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn without_query(mut self, name: &str) -> Self {
        self.query.retain(|(other, _)| other != name);
        self
    }

    pub fn bytes(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = Some(body.into());
        self.header("Content-Type", "application/json")
    }

    pub fn json(self, body: &Value) -> Self {
        self.bytes(body.to_string())
    }

    /// The JSON body as it stands.
    pub fn body(&self) -> Value {
        serde_json::from_slice(self.body.as_deref().unwrap()).unwrap()
    }

    pub fn field(self, name: &str, value: impl Into<Value>) -> Self {
        let mut body = self.body();
        body[name] = value.into();
        self.json(&body)
    }

    pub fn without_field(self, name: &str) -> Self {
        let mut body = self.body();
        let removed = body.as_object_mut().unwrap().remove(name);
        removed.expect("the body has it");
        self.json(&body)
    }

    #[track_caller]
    pub fn send(&self) -> Reply {
        self.try_send().unwrap()
    }

    /// `Err` if no reply came.
    #[track_caller]
    pub fn try_send(&self) -> reqwest::Result<Reply> {
        let escape = |part: &String| format!("/{}", utf8_percent_encode(part, RESERVED));
        let path: String = self.path.iter().map(escape).collect();
        let asked = format!("{} {path}", self.method);
        let url = self.osb.url() + &path;
        let mut request = self.osb.http.request(self.method.clone(), url);
        request = request.query(&self.query).headers(self.headers.clone());
        if let Some(body) = &self.body {
            request = request.body(body.clone());
        }
        let response = request.send()?;
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        let text = response.text()?;
        let reply = Reply {
            body: serde_json::from_str(&text).unwrap_or(Value::String(text)),
            asked,
            status,
            headers,
        };
        if self.path[0] == "v2" {
            reply.assert_well_formed();
        }
        if let Some(description) = reply.body["description"].as_str() {
            let mut all = self.osb.descriptions.lock().unwrap();
            all.push(description.to_owned());
        }
        Ok(reply)
    }
}

#[derive(Debug)]
pub struct Reply {
    pub asked: String,
    pub status: u16,
    pub headers: HeaderMap,
    /// A string, if the body was not JSON.
    pub body: Value,
}

impl Reply {
    #[track_caller]
    pub fn has(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}: {}", self.asked, self.body);
        self
    }

    /// Asserts a 422 with one of the specification's error codes.
    #[track_caller]
    pub fn has_code(self, code: &str) -> Self {
        assert_eq!(self.body["error"], code, "{}: {}", self.asked, self.body);
        self.has(422)
    }

    #[track_caller]
    pub fn mentions(self, parts: &[&str]) -> Self {
        assert_mentions(self.description(), parts);
        self
    }

    #[track_caller]
    pub fn description(&self) -> &str {
        self.body["description"].text()
    }

    #[track_caller]
    pub fn operation(&self) -> String {
        self.body["operation"].text().to_owned()
    }

    /// What holds for every reply of the broker, so that every test checks it.
    #[track_caller]
    fn assert_well_formed(&self) {
        let Some(fields) = self.body.as_object() else {
            panic!("the body is no JSON object: {self:?}")
        };
        let kind = self.headers["Content-Type"].to_str().unwrap();
        assert!(kind.starts_with("application/json"), "{self:?}");
        assert!(!fields.values().any(Value::is_null), "a null: {self:?}");
        assert_ne!(self.status, 500, "{self:?}");
        for name in ["description", "error", "operation"] {
            let length = fields.get(name).map(|value| value.text().len());
            assert!(matches!(length, None | Some(1..=10_000)), "{self:?}");
        }
        if self.status >= 400 && self.status != 410 {
            assert!(fields.contains_key("description"), "no reason: {self:?}");
        }
        if self.status == 202 {
            assert!(fields.contains_key("operation"), "{self:?}");
            assert!(!fields.contains_key("credentials"), "{self:?}");
        }
    }
}
