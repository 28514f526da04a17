//! Counts every request to AWS, the SDK's own retries included.

use std::sync::{Arc, LazyLock};

use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::FinalizerInterceptorContextRef;
use aws_smithy_runtime_api::client::orchestrator::{HttpResponse, Metadata};
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::config_bag::ConfigBag;
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

use super::aws_errors::means_throttled;

static CALLS: LazyLock<Family<Call, Counter>> = LazyLock::new(Family::default);

/// The names are the SDK's constants. An error's code would be AWS's to choose, so it is no label.
#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Call {
    account: String,
    service: String,
    operation: String,
    outcome: &'static str,
}

/// Adds this process's count of AWS calls.
pub fn register_aws_calls(registry: &mut Registry) {
    registry.register("aws_calls", "Requests to AWS", CALLS.clone());
}

#[derive(Clone, Debug)]
pub(crate) struct Counting {
    pub account: Arc<str>,
}

impl Intercept for Counting {
    fn name(&self) -> &'static str {
        "Counting"
    }

    fn read_after_attempt(
        &self,
        context: &FinalizerInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        config: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        if let Some(metadata) = config.load::<Metadata>() {
            let call = Call {
                account: self.account.to_string(),
                service: metadata.service().to_owned(),
                operation: metadata.name().to_owned(),
                outcome: context.response().map_or("unanswered", outcome),
            };
            CALLS.get_or_create(&call).inc();
        }
        Ok(())
    }
}

pub(crate) fn is_throttled(response: &HttpResponse) -> bool {
    outcome(response) == "throttled"
}

fn outcome(response: &HttpResponse) -> &'static str {
    let status = response.status();
    if status.is_success() {
        return "ok";
    }
    // The parsed error's type is erased here. Its code is in this header, or else in the body.
    let body = String::from_utf8_lossy(response.body().bytes().unwrap_or_default());
    let code = response.headers().get("x-amzn-errortype").unwrap_or(&body);
    if means_throttled(status.as_u16(), code, &body) {
        "throttled"
    } else if status.is_server_error() {
        "failed"
    } else {
        "refused"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_throttle_is_told_from_a_quota_and_from_an_outage() {
        for (status, header, body, expected) in [
            (200, None, "<name>Throttling</name>", "ok"),
            (503, None, "<Code>RequestLimitExceeded</Code>", "throttled"),
            (400, Some("ThrottlingException"), "{}", "throttled"),
            (400, Some("LimitExceededException"), "Rate exceeded", "throttled"),
            (400, Some("LimitExceededException"), "too many keys", "refused"),
            (503, None, "<Code>Unavailable</Code>", "failed"),
        ] {
            let mut response = HttpResponse::new(u16::try_into(status).unwrap(), body.into());
            if let Some(code) = header {
                response.headers_mut().insert("x-amzn-errortype", code);
            }
            assert_eq!(outcome(&response), expected, "{body}");
        }
    }
}
