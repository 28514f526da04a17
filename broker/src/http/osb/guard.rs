//! What every request under `/v2` passes through: identity, login, version, time limit and log.

use std::time::Duration;

use actix_web::body::BoxBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::header::{self, HeaderMap, HeaderName, HeaderValue};
use actix_web::http::{Method, StatusCode};
use actix_web::middleware::Next;
use actix_web::web::Data;
use tracing::Instrument;
use tracing::field::Empty;
use uuid::Uuid;

use super::{Api, ApiError};
use crate::text;

const REQUEST_IDENTITY: HeaderName = HeaderName::from_static("x-broker-api-request-identity");
/// Platforms give up after a minute.
const ANSWER_LIMIT: Duration = Duration::from_secs(50);

pub(super) async fn admit(
    api: Data<Api>,
    request: ServiceRequest,
    next: Next<BoxBody>,
) -> Result<ServiceResponse, actix_web::Error> {
    let identity = request.headers().get(REQUEST_IDENTITY).cloned();
    let request_id = match identity.as_ref().map(HeaderValue::to_str) {
        Some(Ok(id)) => text::name(id),
        _ => Uuid::new_v4().to_string(),
    };
    // At the highest level, so that no setting drops the ids from what is logged.
    let span = tracing::error_span!(
        "request",
        request_id,
        method = %request.method(),
        path = request.path().get(..1024).unwrap_or(request.path()),
        operation_id = Empty,
    );
    let reads = request.method() == Method::GET;

    let checked = if api.guard.admits(&api.logins, request.request()).await {
        check_version(request.headers())
    } else {
        Err(ApiError::unauthorized())
    };
    let mut response = match checked {
        Ok(()) => next.call(request).instrument(span.clone()).await?,
        Err(refusal) => request.error_response(refusal),
    };
    if let Some(identity) = identity {
        response.headers_mut().insert(REQUEST_IDENTITY, identity);
    }
    // Replies carry credentials, and a 410 may be cached unless it says otherwise.
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));

    let status = response.status().as_u16();
    span.in_scope(|| match response.response().error() {
        Some(why) if status >= 500 => tracing::warn!(status, %why, "failed a request"),
        Some(why) => tracing::info!(status, %why, "refused a request"),
        None if reads => tracing::debug!(status, "answered"),
        None => tracing::info!(status, "answered"),
    });
    Ok(response)
}

/// Answers in the platform's time, even if each of several waits runs to its own limit.
pub(super) async fn in_time<T, E: Into<ApiError>>(
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, ApiError> {
    match tokio::time::timeout(ANSWER_LIMIT, work).await {
        Ok(done) => done.map_err(Into::into),
        Err(_) => Err(ApiError::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "The broker could not answer in time. Send the same request again shortly.",
        )),
    }
}

/// The `x` of the client's version 2.x.
pub(super) fn minor_version(headers: &HeaderMap) -> Option<u32> {
    let version = headers.get("x-broker-api-version")?.to_str().ok()?;
    version.trim().strip_prefix("2.")?.parse().ok()
}

fn check_version(headers: &HeaderMap) -> Result<(), ApiError> {
    minor_version(headers).map(drop).ok_or_else(|| {
        ApiError::new(
            StatusCode::PRECONDITION_FAILED,
            "Send the header X-Broker-API-Version with 2.17 or another 2.x version.",
        )
    })
}
