//! Refusals and failures on the wire.

use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderName};
use actix_web::{HttpResponse, ResponseError};
use serde::Serialize;

use crate::metrics;
use crate::service::{RequestError, STALE_CATALOG};
use crate::store::StoreError;
use crate::text;

#[derive(Debug, Serialize, thiserror::Error)]
#[error("{description}")]
pub(crate) struct ApiError {
    #[serde(skip)]
    status: StatusCode,
    #[serde(skip)]
    header: Option<(HeaderName, &'static str)>,
    #[serde(rename = "error", skip_serializing_if = "Option::is_none")]
    code: Option<&'static str>,
    description: String,
}

impl ApiError {
    pub(crate) fn new(status: StatusCode, description: impl AsRef<str>) -> Self {
        Self {
            status,
            header: None,
            code: None,
            description: text::description(description.as_ref()),
        }
    }

    pub(crate) fn bad_request(description: impl AsRef<str>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, description)
    }

    pub(crate) fn unauthorized() -> Self {
        Self {
            header: Some((
                header::WWW_AUTHENTICATE,
                r#"Basic realm="eks-broker", charset="UTF-8""#,
            )),
            ..Self::new(
                StatusCode::UNAUTHORIZED,
                "The broker's user name and password are missing or wrong.",
            )
        }
    }

    pub(crate) fn wrong_method(allowed: &'static str) -> Self {
        Self {
            header: Some((header::ALLOW, allowed)),
            ..Self::new(StatusCode::METHOD_NOT_ALLOWED, format!("This route takes only {allowed}."))
        }
    }

    fn coded(code: &'static str, description: &str) -> Self {
        Self { code: Some(code), ..Self::new(StatusCode::UNPROCESSABLE_ENTITY, description) }
    }
}

impl From<RequestError> for ApiError {
    fn from(error: RequestError) -> Self {
        let why = error.to_string();
        match error {
            RequestError::Invalid(_) => Self::bad_request(why),
            RequestError::NotFound(_) => Self::new(StatusCode::NOT_FOUND, why),
            RequestError::Gone => Self::new(StatusCode::GONE, why),
            RequestError::Conflict(_) => Self::new(StatusCode::CONFLICT, why),
            RequestError::MustPoll | RequestError::BindTakesLonger(_) => {
                Self::coded("AsyncRequired", &why)
            }
            RequestError::Busy(_) => Self::coded("ConcurrencyError", &why),
            RequestError::MaintenanceConflict => {
                tracing::warn!("a request named an earlier version of its plan. {STALE_CATALOG}");
                metrics::count_stale_catalog();
                Self::coded("MaintenanceInfoConflict", &why)
            }
            RequestError::Unsupported(_) => Self::new(StatusCode::UNPROCESSABLE_ENTITY, why),
            RequestError::Unavailable(_) => Self::new(StatusCode::SERVICE_UNAVAILABLE, why),
            // The cause may name the database's host, which is not for tenants.
            RequestError::Store(error) => {
                tracing::error!(%error, "the store failed a request");
                match error {
                    StoreError::Newer(_) => Self::new(StatusCode::SERVICE_UNAVAILABLE, why),
                    StoreError::Unreadable(_) => Self::new(
                        StatusCode::INTERNAL_SERVER_ERROR,
                        "The broker cannot read what it stored. Its operator can find why in the log.",
                    ),
                    _ => Self::new(
                        StatusCode::SERVICE_UNAVAILABLE,
                        "The broker's database is unavailable. Send the same request again shortly.",
                    ),
                }
            }
        }
    }
}

impl ResponseError for ApiError {
    fn status_code(&self) -> StatusCode {
        self.status
    }

    fn error_response(&self) -> HttpResponse {
        let mut response = HttpResponse::build(self.status);
        if let Some(header) = self.header.clone() {
            response.insert_header(header);
        }
        match self.status {
            // The specification expects this body of a 410.
            StatusCode::GONE => response.json(serde_json::json!({})),
            // The rest of the body is unread, so the connection cannot carry another request.
            StatusCode::REQUEST_TIMEOUT | StatusCode::PAYLOAD_TOO_LARGE => {
                response.force_close().json(self)
            }
            _ => response.json(self),
        }
    }
}
