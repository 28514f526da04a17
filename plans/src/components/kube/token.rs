//! EKS's bearer token: a presigned STS request, which the cluster makes to learn who we are.

use std::time::{Duration, SystemTime};

use aws_credential_types::provider::ProvideCredentials;
use aws_sdk_sts::config::endpoint::{DefaultResolver, Params, ResolveEndpoint};
use aws_sigv4::http_request::{
    SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign,
};
use aws_sigv4::sign::v4;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use secrecy::SecretString;
use url::Url;

use crate::scope::{Aws, Result, StepError};

/// Far less than a token's 15 minutes.
const LONGEST_USE: Duration = Duration::from_mins(2);

pub(crate) struct BearerToken {
    pub secret: SecretString,
    /// It stops working with the credentials that signed it.
    pub use_for: Duration,
}

pub(crate) async fn mint(aws: &Aws, cluster_name: &str) -> Result<BearerToken> {
    let (url, expiry) = presign(aws, cluster_name).await.map_err(|error| {
        StepError::of_the_session(&*error).unwrap_or_else(|| {
            StepError::not_yet(format!(
                "no token could be made from the broker's AWS credentials ({error})"
            ))
        })
    })?;
    let left = expiry.map(|at| at.duration_since(SystemTime::now()).unwrap_or_default());
    Ok(BearerToken {
        secret: format!("k8s-aws-v1.{}", URL_SAFE_NO_PAD.encode(url.as_str())).into(),
        use_for: left.map_or(LONGEST_USE, |left| LONGEST_USE.min(left / 2)),
    })
}

async fn presign(
    aws: &Aws,
    cluster_name: &str,
) -> Result<(Url, Option<SystemTime>), Box<dyn std::error::Error + Send + Sync>> {
    // EKS accepts only STS's own hosts, whatever endpoint the broker itself is set to use.
    let region = Params::builder().region(&aws.region).build()?;
    let endpoint = DefaultResolver::new().resolve_endpoint(&region).await?;
    let mut url = Url::parse(endpoint.url())?;
    url.set_query(Some("Action=GetCallerIdentity&Version=2011-06-15"));

    let provider = aws.config.credentials_provider().ok_or("there are none")?;
    let credentials = provider.provide_credentials().await?;
    let expiry = credentials.expiry();
    let identity = credentials.into();
    let mut settings = SigningSettings::default();
    settings.signature_location = SignatureLocation::QueryParams;
    // EKS honours the token for 15 minutes whatever this says.
    settings.expires_in = Some(Duration::from_mins(1));
    let params = v4::SigningParams::builder()
        .identity(&identity)
        .region(&aws.region)
        .name("sts")
        .time(SystemTime::now())
        .settings(settings)
        .build()?;
    let headers = [("x-k8s-aws-id", cluster_name)].into_iter();
    let request = SignableRequest::new("GET", url.as_str(), headers, SignableBody::empty())?;
    let (signed, _) = sign(request, &params.into())?.into_parts();
    url.query_pairs_mut().extend_pairs(signed.params());
    Ok((url, expiry))
}
