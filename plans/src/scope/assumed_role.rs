//! The broker's session in another account, which all of that account's clients share.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, future};
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use tokio::sync::Mutex;

use super::absence::Present;
use super::accounts::Account;
use super::aws_errors::{DENIED, has_any};
use super::error::{Result, StepError};

/// The most that STS allows one role to have of another.
const SESSION_SECONDS: i32 = 3600;
/// Every call in the account waits for a renewal, though the session may have half an hour left.
const RENEWAL_PATIENCE: Duration = Duration::from_secs(3);
const MAX_SESSION_NAME: usize = 64;

#[derive(Clone, Debug)]
pub(super) struct AssumedRole {
    sts: aws_sdk_sts::Client,
    name: String,
    account: Account,
    session_name: String,
    /// How long a refusal stands, so that every step does not ask again in turn.
    pause: Duration,
    state: Arc<Mutex<State>>,
}

#[derive(Debug, Default)]
struct State {
    session: Option<Session>,
    refusal: Option<(StepError, Instant)>,
}

#[derive(Debug)]
struct Session {
    keys: Credentials,
    /// Halfway, since a cluster's token works only for as long as the keys that signed it.
    renew_at: SystemTime,
    ends_at: SystemTime,
}

impl AssumedRole {
    pub fn new(
        sts: aws_sdk_sts::Client,
        (name, account): (&str, &Account),
        deployment: &str,
        pause: Duration,
    ) -> Self {
        Self {
            sts,
            name: name.to_owned(),
            account: account.clone(),
            session_name: format!("eks-broker-{deployment}")
                .chars()
                .take(MAX_SESSION_NAME)
                .collect(),
            pause,
            state: Arc::default(),
        }
    }

    async fn keys(&self) -> Result<Credentials> {
        let mut state = self.state.lock().await;
        if let Some(session) = state.session.as_ref().filter(|it| SystemTime::now() < it.renew_at) {
            return Ok(session.keys.clone());
        }
        let is_running = state.session.as_ref().is_some_and(|it| SystemTime::now() < it.ends_at);
        let patience = if is_running { RENEWAL_PATIENCE } else { Duration::MAX };
        let refusal = match state.refusal.clone().filter(|(_, at)| at.elapsed() < self.pause) {
            Some((refusal, _)) => refusal,
            None => match self.assume_within(patience).await {
                Ok(session) => return Ok(state.session.insert(session).keys.clone()),
                Err(refusal) => state.refusal.insert((refusal, Instant::now())).0.clone(),
            },
        };
        // A session outlasts a passing fault of STS.
        let unexpired = state.session.as_ref().filter(|it| SystemTime::now() < it.ends_at);
        unexpired.map(|session| session.keys.clone()).ok_or(refusal)
    }

    async fn assume_within(&self, patience: Duration) -> Result<Session> {
        let answer = tokio::time::timeout(patience, self.assume()).await;
        answer.unwrap_or_else(|_| Err(StepError::not_yet("sts:AssumeRole got no answer in time")))
    }

    async fn assume(&self) -> Result<Session> {
        let Self { name, account, .. } = self;
        let request = self
            .sts
            .assume_role()
            .role_arn(account.role.to_string())
            .role_session_name(&self.session_name)
            .external_id(&account.external_id)
            .duration_seconds(SESSION_SECONDS);
        let reply = request.send().await.map_err(|error| {
            if error.code().is_some_and(|code| code.starts_with("RegionDisabled")) {
                return StepError::needs_operator(format!(
                    "the account {name} has no STS in the broker's AWS_REGION, where its role is \
                     assumed. Enable that region there, and activate its STS endpoint."
                ));
            }
            if !error.code().is_some_and(|code| has_any(code, DENIED)) {
                return StepError::from(error);
            }
            // STS gives the same answer whichever side refuses, and for a role that is missing.
            StepError::needs_operator(format!(
                "the broker may not assume {} in the account {name}. That role must exist, and \
                 trust the broker under the account's external_id, which `eks-broker setup \
                 --account {name} --trust ARN` sees to. The broker needs sts:AssumeRole on it, \
                 from `eks-broker setup`.",
                account.role
            ))
            .caused_by(error)
        })?;
        let keys = reply.credentials.present("the session's keys")?;
        let ends_at = SystemTime::try_from(keys.expiration).ok().present("the session's end")?;
        let now = SystemTime::now();
        Ok(Session {
            keys: Credentials::new(
                keys.access_key_id,
                keys.secret_access_key,
                Some(keys.session_token),
                Some(ends_at),
                "AssumedRole",
            ),
            renew_at: now + ends_at.duration_since(now).unwrap_or_default() / 2,
            ends_at,
        })
    }
}

impl ProvideCredentials for AssumedRole {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async {
            self.keys().await.map_err(CredentialsError::provider_error)
        })
    }
}

/// Stands in for the session of a location that the broker does not have, so that no call about
/// its clusters can reach another.
#[derive(Debug)]
pub(super) struct NoSession(pub StepError);

impl ProvideCredentials for NoSession {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::ready(Err(CredentialsError::provider_error(self.0.clone())))
    }
}
