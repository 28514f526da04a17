//! Names the cluster and the step in each call's `User-Agent`, which CloudTrail records.

use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::BeforeTransmitInterceptorContextMut;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::config_bag::ConfigBag;
use eks_broker_engine::CURRENT_STEP;

const HEADER: &str = "user-agent";
const PRODUCT: &str = concat!("eks-broker/", env!("CARGO_PKG_VERSION"));

tokio::task_local! {
    /// The cluster whose operation is being polled.
    pub(crate) static CURRENT_CLUSTER: String;
}

#[derive(Debug)]
pub(crate) struct Attribution;

impl Intercept for Attribution {
    fn name(&self) -> &'static str {
        "Attribution"
    }

    /// By now the SDK has written its own part. The header is not signed.
    fn modify_before_transmit(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let headers = context.request_mut().headers_mut();
        let sdk = headers.get(HEADER).unwrap_or_default();
        let cluster = CURRENT_CLUSTER.try_with(|name| format!(" cluster/{name}"));
        let step = CURRENT_STEP.try_with(|name| format!(" step/{name}"));
        let cluster = cluster.unwrap_or_default();
        let step = step.unwrap_or_default();
        headers.try_insert(HEADER, format!("{sdk} {PRODUCT}{cluster}{step}"))?;
        Ok(())
    }
}
