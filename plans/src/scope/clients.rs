//! AWS's clients: one set that reads, and one that changes.

use std::time::Duration;

use aws_config::identity::IdentityCache;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, ConfigLoader, Region, SdkConfig};
use aws_credential_types::provider::SharedCredentialsProvider;
use eks_broker_catalog::{BROKER_ACCOUNT, Location};

use super::attribution::Attribution;
use super::call_metrics::Counting;
use super::http_client;
use super::route53_rate::Route53Rate;
use super::settings::Pacing;

const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const READ_ATTEMPTS: u32 = 6;

pub(crate) struct Aws {
    /// The operator's name for it.
    pub account_name: String,
    pub region: String,
    pub dnssec_region: &'static str,
    pub config: SdkConfig,
    /// For calls that only look. The SDK retries them.
    pub read: Clients,
    /// For calls that change something. Only the engine may repeat one: it alone knows whether
    /// the lease still holds, and a hidden retry would mask a lost reply.
    pub write: Clients,
    pub(super) route53_rate: Route53Rate,
}

pub(crate) struct Clients {
    pub acm: aws_sdk_acm::Client,
    pub backup: aws_sdk_backup::Client,
    pub ec2: aws_sdk_ec2::Client,
    pub efs: aws_sdk_efs::Client,
    pub elb: aws_sdk_elasticloadbalancingv2::Client,
    pub eks: aws_sdk_eks::Client,
    pub firewall: aws_sdk_networkfirewall::Client,
    pub guardduty: aws_sdk_guardduty::Client,
    pub iam: aws_sdk_iam::Client,
    pub kms: aws_sdk_kms::Client,
    pub dnssec_kms: aws_sdk_kms::Client,
    pub logs: aws_sdk_cloudwatchlogs::Client,
    pub pricing: aws_sdk_pricing::Client,
    pub quotas: aws_sdk_servicequotas::Client,
    pub resolver: aws_sdk_route53resolver::Client,
    pub s3: aws_sdk_s3::Client,
    pub sts: aws_sdk_sts::Client,
    route53: aws_sdk_route53::Client,
}

pub(crate) fn is_govcloud(region: &str) -> bool {
    region.starts_with("us-gov-")
}

impl Aws {
    pub async fn from_environment(pacing: &Pacing) -> Result<Self, SetupError> {
        Self::load(aws_config::defaults(BehaviorVersion::v2026_12_14()), pacing).await
    }

    pub async fn load(loader: ConfigLoader, pacing: &Pacing) -> Result<Self, SetupError> {
        let timeouts = TimeoutConfig::builder().operation_attempt_timeout(CALL_TIMEOUT);
        let retries = RetryConfig::standard()
            .with_max_attempts(READ_ATTEMPTS)
            .with_initial_backoff(pacing.poll_interval / 20)
            .with_max_backoff(pacing.poll_interval);
        let config = loader.timeout_config(timeouts.build()).retry_config(retries).load().await;
        // Only now, since the providers of credentials have timeouts of their own.
        let config = config.into_builder().http_client(http_client::shared()).build();
        let region = config.region().ok_or(SetupError::NoRegion)?.to_string();
        let location = Location::in_broker_account(&region);
        Ok(Self::new(config, location, Route53Rate::new(BROKER_ACCOUNT, pacing.route53_rate)))
    }

    /// With the same endpoints, retries and connections.
    pub(super) fn moved_to(
        &self,
        location: &Location,
        credentials: SharedCredentialsProvider,
        route53_rate: Route53Rate,
    ) -> Self {
        let config = self.config.to_builder().region(Region::new(location.region.clone()));
        // The SDK's cache would keep the keys until their last seconds.
        let config =
            config.credentials_provider(credentials).identity_cache(IdentityCache::no_cache());
        Self::new(config.build(), location.clone(), route53_rate)
    }

    /// With the same credentials too.
    pub(super) fn in_region(&self, location: &Location) -> Self {
        let config = self.config.to_builder().region(Region::new(location.region.clone()));
        Self::new(config.build(), location.clone(), self.route53_rate.clone())
    }

    fn new(config: SdkConfig, location: Location, route53_rate: Route53Rate) -> Self {
        let Location { account, region } = location;
        // Route 53 takes a zone's key from one region only.
        let dnssec_region = if is_govcloud(&region) { "us-gov-west-1" } else { "us-east-1" };
        let unretried = config.to_builder().retry_config(RetryConfig::disabled());
        Self {
            read: Clients::new(&config, &account, dnssec_region, &route53_rate),
            write: Clients::new(&unretried.build(), &account, dnssec_region, &route53_rate),
            account_name: account,
            route53_rate,
            region,
            dnssec_region,
            config,
        }
    }

    pub fn location(&self) -> Location {
        Location { account: self.account_name.clone(), region: self.region.clone() }
    }

    /// Waits for a turn, good for one call that only looks.
    pub async fn read_route53(&self) -> &aws_sdk_route53::Client {
        self.route53_rate.take_turn().await;
        &self.read.route53
    }

    /// Waits for a turn, good for one change.
    pub async fn write_route53(&self) -> &aws_sdk_route53::Client {
        self.route53_rate.take_turn().await;
        &self.write.route53
    }
}

impl Clients {
    fn new(
        config: &SdkConfig,
        account: &str,
        dnssec_region: &'static str,
        rate: &Route53Rate,
    ) -> Self {
        let counting = Counting { account: account.into() };
        // Each service has a configuration type of its own, and the shared one takes no interceptor.
        macro_rules! client {
            ($sdk:ident, $shared:expr $(, $interceptor:expr)?) => {{
                let config = $sdk::config::Builder::from($shared).interceptor(Attribution);
                let config = config.interceptor(counting.clone())$(.interceptor($interceptor))?;
                $sdk::Client::from_conf(config.build())
            }};
        }
        let dnssec = config.to_builder().region(Region::new(dnssec_region));
        // One endpoint has every region's prices. It has no FIPS twin, and tells only what is public.
        let pricing = config.to_builder().region(Region::new("us-east-1")).use_fips(false);
        Self {
            acm: client!(aws_sdk_acm, config),
            backup: client!(aws_sdk_backup, config),
            ec2: client!(aws_sdk_ec2, config),
            efs: client!(aws_sdk_efs, config),
            elb: client!(aws_sdk_elasticloadbalancingv2, config),
            eks: client!(aws_sdk_eks, config),
            firewall: client!(aws_sdk_networkfirewall, config),
            guardduty: client!(aws_sdk_guardduty, config),
            iam: client!(aws_sdk_iam, config),
            kms: client!(aws_sdk_kms, config),
            dnssec_kms: client!(aws_sdk_kms, &dnssec.build()),
            logs: client!(aws_sdk_cloudwatchlogs, config),
            pricing: client!(aws_sdk_pricing, &pricing.build()),
            quotas: client!(aws_sdk_servicequotas, config),
            resolver: client!(aws_sdk_route53resolver, config),
            s3: client!(aws_sdk_s3, config),
            sts: client!(aws_sdk_sts, config),
            route53: client!(aws_sdk_route53, config, rate.clone()),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    #[error("no AWS region is set. Set AWS_REGION to the region that clusters are to run in")]
    NoRegion,
    #[error(
        "{what} is in another partition than AWS_REGION {region}, and no credentials work in \
         both. Run a broker in each"
    )]
    OtherPartition { what: String, region: String },
}

/// `ec2:CreateVpc`, from `aws_sdk_ec2::operation::create_vpc::CreateVpcError`. An SDK error
/// carries its operation nowhere but in its type.
pub(crate) fn action_of<E>() -> String {
    let path = std::any::type_name::<E>().trim_start_matches("aws_sdk_");
    let service = match path.split("::").next().unwrap_or_default() {
        "cloudwatchlogs" => "logs",
        "efs" => "elasticfilesystem",
        "elasticloadbalancingv2" => "elasticloadbalancing",
        "networkfirewall" => "network-firewall",
        service => service,
    };
    let operation = path.rsplit("::").next().unwrap_or_default().trim_end_matches("Error");
    // S3's actions are older than these calls.
    let operation = match operation {
        "GetBucketLifecycleConfiguration" => "GetLifecycleConfiguration",
        "ListBuckets" => "ListAllMyBuckets",
        "ListObjectsV2" => "ListBucket",
        "PutBucketLifecycleConfiguration" => "PutLifecycleConfiguration",
        operation => operation,
    };
    format!("{service}:{operation}")
}
