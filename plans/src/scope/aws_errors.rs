//! The one place where AWS's errors are classified.
//!
//! Codes are matched as text, since EC2 models no errors and EKS omits some that it sends.

use std::error::Error;

use aws_credential_types::provider::error::CredentialsError;
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use aws_smithy_types::error::operation::BuildError;
use eks_broker_engine::ErrorKind;
use itertools::Itertools;

use super::clients::action_of;
use super::error::StepError;

const THROTTLED: &[&str] =
    &["Throttl", "RequestLimitExceeded", "TooManyRequests", "PriorRequestNotComplete", "SlowDown"];
const BAD_CREDENTIALS: &[&str] = &[
    "AuthFailure",
    "ExpiredToken",
    "InvalidClientTokenId",
    "InvalidSignature",
    "RequestExpired",
    "SignatureDoesNotMatch",
    "UnrecognizedClient",
];
pub(crate) const DENIED: &[&str] = &[
    "AccessDenied",
    "NotAuthorized",
    "OptInRequired",
    "PendingVerification",
    "UnauthorizedOperation",
];
/// How EKS says, under a code for a bad request, that what it tried in our name was denied.
const DENIED_MESSAGES: &[&str] = &[
    "Caller does not have permission",
    "due to missing permissions",
    "User not authorized to",
    "You are not authorized to",
];
const QUOTA: &[&str] = &["LimitExceeded", "LimitsExceeded", "QuotaExceeded", "TooMany"];
const NOT_FOUND: &[&str] = &["NotFound", "NoSuch"];
/// An earlier call of ours took effect, and reads do not show it yet.
const DUPLICATE: &[&str] = &[
    "AlreadyAssociated",
    "AlreadyExists",
    "BucketAlreadyOwnedByYou",
    "Duplicate",
    "IdempotentParameterMismatch",
    "InvalidSubnet.Conflict",
    "MountTargetConflict",
    "ResourceExists",
];
const BUSY: &[&str] = &[
    "BucketNotEmpty",
    "ConcurrentModification",
    "ConflictException",
    "DeleteConflict",
    "DependencyViolation",
    "Gateway.NotAttached",
    "HostedZoneNotEmpty",
    "HostedZonePartiallyDelegated",
    "InUse",
    "Incorrect",
    "InsufficientCapacity",
    // A batch made from a stale read: the next look decides what it means.
    "InvalidChangeBatch",
    "InvalidKMSArn",
    "InvalidKeySigningKeyStatus",
    // Network Firewall's for what is still in use.
    "InvalidOperationException",
    // ELB's way to say that it does not see a new group yet.
    "InvalidSecurityGroup",
    "InvalidSigningStatus",
    "InvalidState",
    // As is this, and EC2's for a NAT gateway, of a new subnet.
    "InvalidSubnet",
    // Network Firewall's for an update made from a stale read.
    "InvalidTokenException",
    "KeySigningKeyInParentDSRecord",
    "OpenIdIdpCommunicationError",
    "OperationAborted",
    "ResourcePropagationDelay",
    "UnsupportedCertificate",
];
/// Fragments of messages that mean "not yet" under a code that otherwise means "never".
const NOT_YET_MESSAGES: &[&str] = &[
    "CREATE_FAILED",
    "Encryption is already enabled",
    "Error in role params",
    "IAM role's policy must include",
    "Invalid principal",
    "Misconfigured PodExecutionRole Trust Policy",
    "The KeyArn in encryptionConfig provider",
    "already at the desired configuration",
    "belong to different networks",
    "cannot be assumed by AWS Backup",
    "could not be assumed",
    "does not exist",
    "doesn't have the Amazon EKS Managed Policies",
    "invalid Principal",
    "invalid principal",
    "is currently in use",
    "is not found",
    // EC2, of a flow log's role that is too new.
    "Unable to assume given IAM role",
    "not in ACTIVE status",
    "not in Active State",
    // EKS still sees a Fargate pod that has just been replaced.
    "recycle all offending pod",
    "Following required service principals",
    "provided role doesn't have",
];

/// The request itself is at fault, and the broker would only send the same again.
const HOPELESS_CODES: &[&str] = &["UnsupportedAvailabilityZone"];
const HOPELESS_MESSAGES: &[&str] = &[
    "ConfigurationValue provided in request is not supported",
    "not allowed in publicAccessCidrs",
];

/// EKS's answer to a call about Fargate in a region that has none.
const NO_SUCH_SERVICE: &str = "is not authorized to use this service";

/// EC2 appends kilobytes of encoded text to a denial.
const ENCODED: &str = " Encoded authorization";

/// What EKS says when the cluster must change before it takes an upgrade, and the fix.
const UNREADY_TO_UPGRADE: &[(&str, &str)] = &[
    (
        "must be updated to match cluster version",
        "Upgrade the node group that lags, or delete it, which ends the pods on its nodes. The \
         broker rolls only its own.",
    ),
    ("health has issues other than", "Fix what the node group's health shows in EKS."),
    ("cluster platform version", "Wait until AWS has updated the cluster's platform version."),
];

pub(crate) fn has_any(text: &str, fragments: &[&str]) -> bool {
    fragments.iter().any(|fragment| text.contains(fragment))
}

pub(crate) fn means_absent(code: &str, message: &str) -> bool {
    has_any(code, NOT_FOUND) || code == "ClientException" && message.contains("No cluster found")
}

pub(crate) fn means_not_offered(error: &impl ProvideErrorMetadata) -> bool {
    error.message().is_some_and(|message| message.contains(NO_SUCH_SERVICE))
}

pub(crate) fn means_throttled(status: u16, code: &str, message: &str) -> bool {
    // ACM, KMS and Logs use one code for a full quota and for too high a rate.
    has_any(code, THROTTLED) || status == 429 || message.contains("Rate exceeded")
}

pub(crate) fn classify(action: &str, status: u16, code: &str, message: &str) -> StepError {
    let said = format!("{code}: {}", brief(message));
    if means_throttled(status, code, message) {
        StepError::not_yet(format!("AWS throttled {action}"))
    } else if has_any(code, QUOTA) {
        StepError::needs_operator(format!(
            "{action} met a quota ({said}). Raise it in Service Quotas, or delete what is unused."
        ))
    } else if status >= 500 || code.starts_with("RequestTimeout") {
        StepError::new(ErrorKind::OutcomeUnknown, format!("{action} met an error in AWS ({said})"))
    } else if has_any(code, BAD_CREDENTIALS) {
        StepError::needs_operator(format!(
            "AWS refused the broker's credentials at {action} ({said}). Renew them, and check \
             the broker's clock."
        ))
    } else if message.contains("does not support creating load balancers") {
        StepError::needs_operator(format!(
            "{action} is closed to this account ({said}). Ask AWS Support to open it."
        ))
    } else if action == "eks:UpdateClusterVersion" && code == "InvalidStateException" {
        StepError::needs_operator(format!(
            "EKS finds the cluster not ready to upgrade ({said}), and the broker does not force \
             it. Fix what `aws eks list-insights` shows, such as the use of a removed API."
        ))
    } else if action == "eks:CreateNodegroup" && message.contains("to launch instances") {
        StepError::needs_operator(format!(
            "ec2:RunInstances was denied, which {action} tries on the launch template ({said}). \
             Allow it to the broker's IAM principal. The broker's log has the encoded message, \
             for `aws sts decode-authorization-message`."
        ))
    } else if action.starts_with("logs:") && message.contains("is not allowed to be used with") {
        // The key is too new.
        StepError::not_yet(format!("{action} answered {said}"))
    } else if has_any(code, DENIED) || status == 403 || has_any(message, DENIED_MESSAGES) {
        // The printed policies do not reach what someone else has put in a cluster or its VPC.
        let or_else = if action.contains(":Delete") {
            " If someone else made that resource, you can delete it yourself instead."
        } else {
            ""
        };
        StepError::needs_operator(format!(
            "{action} was denied ({said}). Allow it to the broker's IAM principal.{or_else}"
        ))
    } else if has_any(code, DUPLICATE) || message.contains("already exists") {
        StepError::new(ErrorKind::OutcomeUnknown, format!("{action} answered {said}"))
    } else if means_absent(code, message)
        || has_any(code, BUSY)
        || has_any(message, NOT_YET_MESSAGES)
        // A route's target is too new.
        || action == "ec2:CreateRoute" && code == "InvalidParameterException"
    {
        StepError::not_yet(format!("{action} answered {said}"))
    } else if let Some((_, fix)) =
        UNREADY_TO_UPGRADE.iter().find(|(words, _)| message.contains(words))
    {
        StepError::needs_operator(format!("EKS is not ready for {action} ({said}). {fix}"))
    } else if has_any(code, HOPELESS_CODES) || has_any(message, HOPELESS_MESSAGES) {
        StepError::fatal(format!("AWS refused {action} ({said}). Fix the cause, then ask again."))
    } else {
        StepError::new(ErrorKind::Unexpected, format!("AWS refused {action} ({said})."))
    }
}

fn brief(message: &str) -> String {
    let readable = message.split(ENCODED).next();
    readable.unwrap_or_default().chars().take(400).collect()
}

impl<E: ProvideErrorMetadata + Error + Send + Sync + 'static> From<SdkError<E, HttpResponse>>
    for StepError
{
    fn from(error: SdkError<E, HttpResponse>) -> Self {
        Self::from_aws(&error).caused_by(error)
    }
}

impl StepError {
    /// Why there is no session in the cluster's account, if that is what `error` comes from.
    pub(crate) fn of_the_session(error: &(dyn Error + 'static)) -> Option<Self> {
        let mut causes = std::iter::successors(error.source(), |cause| Error::source(*cause));
        causes.find_map(|cause| cause.downcast_ref::<Self>()).cloned().map(Self::inconclusive)
    }

    fn from_aws<E: ProvideErrorMetadata + Error + 'static>(
        error: &SdkError<E, HttpResponse>,
    ) -> Self {
        let action = action_of::<E>();
        if let SdkError::ServiceError(refusal) = error {
            let status = refusal.raw().status().as_u16();
            // Without a code, the answer came from a proxy or was garbled.
            if let Some(code) = error.code() {
                let message = error.message().unwrap_or_default();
                if message.contains(ENCODED) {
                    tracing::warn!(action, said = message, "AWS denied a call");
                }
                return classify(&action, status, code, message).inconclusive();
            }
            let message = format!("{action} got HTTP {status}, which AWS did not explain");
            return Self::new(ErrorKind::OutcomeUnknown, message);
        }
        if let Some(refusal) = Self::of_the_session(error) {
            return refusal;
        }
        let causes = || std::iter::successors(error.source(), |cause| Error::source(*cause));
        let why = brief(&causes().join(": "));
        if causes().any(|cause| cause.is::<CredentialsError>()) {
            Self::needs_operator(format!(
                "the broker has no AWS credentials ({why}). Set AWS_ACCESS_KEY_ID and \
                 AWS_SECRET_ACCESS_KEY, or give it a role."
            ))
            .inconclusive()
        } else {
            Self::new(ErrorKind::OutcomeUnknown, format!("{action} got no answer ({why})"))
        }
    }
}

impl From<BuildError> for StepError {
    fn from(error: BuildError) -> Self {
        Self::fatal(format!("the broker made a bad request ({error}). Please report this."))
            .caused_by(error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_names_its_iam_action() {
        use aws_sdk_cloudwatchlogs::operation::create_log_group::CreateLogGroupError;
        use aws_sdk_ec2::operation::create_vpc::CreateVpcError;
        assert_eq!(action_of::<CreateVpcError>(), "ec2:CreateVpc");
        assert_eq!(action_of::<CreateLogGroupError>(), "logs:CreateLogGroup");
    }

    #[test]
    fn codes_that_look_alike_are_told_apart() {
        use ErrorKind::{Fatal, NeedsOperator, NotYet, OutcomeUnknown, Unexpected};
        for (status, code, message, kind) in [
            (503, "RequestLimitExceeded", "", NotYet),
            (400, "VpcLimitExceeded", "", NeedsOperator),
            (
                400,
                "InvalidRequestException",
                "Nodegroup health has issues other than [ x ]",
                NeedsOperator,
            ),
            (400, "LimitExceededException", "too many keys", NeedsOperator),
            (400, "LimitExceededException", "Rate exceeded", NotYet),
            (429, "TooManyRequestsException", "", NotYet),
            (400, "TooManyHostedZones", "", NeedsOperator),
            (403, "UnauthorizedOperation", "", NeedsOperator),
            (500, "InternalError", "", OutcomeUnknown),
            (409, "HostedZoneAlreadyExists", "", OutcomeUnknown),
            (409, "ResourceInUseException", "Cluster already exists with name", OutcomeUnknown),
            (409, "ResourceInUseException", "in status CREATING", NotYet),
            (400, "InvalidParameterException", "Error in role params", NotYet),
            (
                400,
                "InvalidParameterException",
                "203.0.113.0/24 is not allowed in publicAccessCidrs",
                Fatal,
            ),
            (400, "NeverHeardOf", "", Unexpected),
            (400, "InvalidSubnet", "", NotYet),
            (400, "ValidationError", "The VPC ID 'v' is not found", NotYet),
            (400, "InvalidVpcID.NotFound", "", NotYet),
        ] {
            let error = classify("x:Y", status, code, message);
            assert_eq!(error.kind, kind, "{code} {message}");
        }
    }

    #[test]
    fn lag_and_the_limits_of_a_new_account_do_not_fail_an_operation() {
        let kind = |action, code, message| classify(action, 400, code, message).kind;
        for (code, message) in [
            ("ConflictException", ""),
            ("InvalidParameterException", ""),
            ("InvalidParameterValue", "'eni-1' is currently in use."),
            ("InvalidParameterValue", "belong to different networks"),
            ("InvalidSecurityGroup", "groups do not exist."),
            ("OpenIdIdpCommunicationError", ""),
        ] {
            let kind = kind("ec2:CreateRoute", code, message);
            assert_eq!(kind, ErrorKind::NotYet, "{code} {message}");
        }
        for (code, message) in [
            (
                "OperationNotPermitted",
                "This AWS account currently does not support creating load balancers.",
            ),
            (
                "InvalidRequestException",
                "SLR already exists due to missing permissions for 'iam:GetRole'",
            ),
            (
                "InvalidRequestException",
                "You are not authorized to launch instances with this launch template",
            ),
        ] {
            assert_eq!(kind("x:Y", code, message), ErrorKind::NeedsOperator, "{code}");
        }
    }
}
