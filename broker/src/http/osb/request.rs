//! Reading a request's path, query, headers and body, within limits.

use std::collections::HashMap;
use std::time::Duration;

use actix_web::HttpRequest;
use actix_web::http::{StatusCode, header};
use actix_web::web::Payload;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value};

use super::ApiError;
use crate::model::OperationId;
use crate::service::Caller;

const MAX_BODY_BYTES: usize = 1024 * 1024;
const MAX_ID_CHARS: usize = 255;
const BODY_TIME_LIMIT: Duration = Duration::from_secs(10);

type Result<T> = std::result::Result<T, ApiError>;

pub(super) fn parse_id<T: From<String>>(name: &str, id: &str) -> Result<T> {
    check_id(name, id)?;
    Ok(id.to_owned().into())
}

fn check_id(name: &str, id: &str) -> Result<()> {
    let fault = if id.is_empty() {
        "must not be empty".to_owned()
    } else if id.chars().count() > MAX_ID_CHARS {
        format!("must not be longer than {MAX_ID_CHARS} characters")
    } else if id.contains('\0') {
        "must not contain a NUL byte".to_owned()
    } else if id.contains(char::REPLACEMENT_CHARACTER) {
        // The router decodes lossily, which would make different ids one.
        "must be valid UTF-8".to_owned()
    } else {
        return Ok(());
    };
    Err(ApiError::bad_request(format!("{name} {fault}.")))
}

pub(super) struct Query(HashMap<String, String>);

impl Query {
    pub(super) fn of(request: &HttpRequest) -> Self {
        Self(url::form_urlencoded::parse(request.query_string().as_bytes()).into_owned().collect())
    }

    /// Never a refusal: Cloud Foundry takes a 400 while polling for a failed operation.
    pub(super) fn operation(&self) -> Option<OperationId> {
        parse_id("operation", self.0.get("operation")?).ok()
    }

    /// A deletion must send both. Their values are not used, so a plan may have left the catalog.
    pub(super) fn require_service_and_plan(&self) -> Result<()> {
        for name in ["service_id", "plan_id"] {
            let missing =
                || ApiError::bad_request(format!("The query parameter {name} is required."));
            check_id(name, self.0.get(name).ok_or_else(missing)?)?;
        }
        Ok(())
    }
}

pub(super) fn caller(request: &HttpRequest) -> Result<Caller> {
    let query = Query::of(request);
    let can_poll = match query.0.get("accepts_incomplete") {
        None => false,
        Some(value) => value
            .to_ascii_lowercase()
            .parse()
            .map_err(|_| ApiError::bad_request("accepts_incomplete must be true or false."))?,
    };
    Ok(Caller { can_poll, identity: originating_identity(request) })
}

/// The platform and its user, if the header names one. It is only for the record.
pub(super) fn originating_identity(request: &HttpRequest) -> Option<String> {
    let header = request.headers().get("x-broker-api-originating-identity")?.to_str().ok()?;
    let (platform, value) = header.split_once(' ')?;
    let value: Value = serde_json::from_slice(&STANDARD.decode(value.trim()).ok()?).ok()?;
    let user = ["user_id", "username"].iter().find_map(|key| value.get(key)?.as_str())?;
    Some(format!("{platform} {user}"))
}

/// A JSON object whose unknown fields are ignored, and whose null fields count as absent.
/// A refusal names the field and never repeats its value, which could be a secret.
pub(super) struct Fields {
    prefix: String,
    fields: Map<String, Value>,
}

impl Fields {
    pub(super) async fn read(request: &HttpRequest, payload: Payload) -> Result<Self> {
        let too_large = || {
            ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "The body must not be larger than 1 MiB.")
        };
        let declared = request.headers().get(header::CONTENT_LENGTH);
        if declared.and_then(|length| length.to_str().ok()?.parse().ok()) > Some(MAX_BODY_BYTES) {
            return Err(too_large());
        }
        let too_slow =
            format!("The body did not arrive within {} seconds.", BODY_TIME_LIMIT.as_secs());
        let bytes = tokio::time::timeout(BODY_TIME_LIMIT, payload.to_bytes_limited(MAX_BODY_BYTES))
            .await
            .map_err(|_| ApiError::new(StatusCode::REQUEST_TIMEOUT, too_slow))?
            .map_err(|_| too_large())?
            .map_err(|error| {
                ApiError::bad_request(format!("The body could not be read: {error}"))
            })?;
        Self::parse(&bytes)
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        match serde_json::from_slice(bytes) {
            Ok(Value::Object(fields)) => Ok(Self { prefix: String::new(), fields }),
            Ok(_) => Err(ApiError::bad_request("The body must be a JSON object.")),
            // serde_json has no other way to tell this error from a syntax error.
            Err(error) if error.to_string().starts_with("recursion limit") => Err(
                ApiError::bad_request("The body is nested too deeply: the limit is 127 levels."),
            ),
            Err(error) => {
                Err(ApiError::bad_request(format!("The body is not valid JSON: {error}.")))
            }
        }
    }

    fn take(&mut self, name: &str) -> Option<Value> {
        self.fields.remove(name).filter(|value| !value.is_null())
    }

    fn must_be(&self, name: &str, what: &str) -> ApiError {
        ApiError::bad_request(format!("{}{name} must be {what}.", self.prefix))
    }

    pub(super) fn text(&mut self, name: &str) -> Result<Option<String>> {
        match self.take(name) {
            None => Ok(None),
            Some(Value::String(text)) => Ok(Some(text)),
            Some(_) => Err(self.must_be(name, "a string")),
        }
    }

    /// Some clients send an empty string for an id that they do not have.
    pub(super) fn optional_id(&mut self, name: &str) -> Result<Option<String>> {
        let id = self.text(name)?.filter(|id| !id.is_empty());
        if let Some(id) = &id {
            check_id(&format!("{}{name}", self.prefix), id)?;
        }
        Ok(id)
    }

    pub(super) fn id(&mut self, name: &str) -> Result<String> {
        self.optional_id(name)?
            .ok_or_else(|| ApiError::bad_request(format!("{}{name} is required.", self.prefix)))
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.fields.get(name).is_some_and(|value| !value.is_null())
    }

    /// An absent object is an empty one.
    pub(super) fn object(&mut self, name: &str) -> Result<Self> {
        let fields = match self.take(name) {
            None => Map::new(),
            Some(Value::Object(fields)) => fields,
            Some(_) => return Err(self.must_be(name, "a JSON object")),
        };
        Ok(Self { prefix: format!("{}{name}.", self.prefix), fields })
    }

    pub(super) fn into_map(self) -> Map<String, Value> {
        self.fields
    }
}

#[cfg(test)]
mod tests {
    use actix_web::test::TestRequest;

    use super::*;

    #[test]
    fn an_originating_identity_is_noted_if_it_names_a_user_and_is_never_refused() {
        let header = |platform: &str, value: &str| format!("{platform} {}", STANDARD.encode(value));
        for (header, user) in [
            (header("cloudfoundry", r#"{"user_id": "u-1"}"#), Some("cloudfoundry u-1")),
            (header("kubernetes", r#"{"username": "ann", "groups": []}"#), Some("kubernetes ann")),
            (header("cloudfoundry", "{}"), None),
            (header("cloudfoundry", "not JSON"), None),
            ("cloudfoundry".to_owned(), None),
        ] {
            let request = TestRequest::default()
                .insert_header(("x-broker-api-originating-identity", header))
                .to_http_request();
            assert_eq!(caller(&request).unwrap().identity.as_deref(), user);
        }
    }
}
