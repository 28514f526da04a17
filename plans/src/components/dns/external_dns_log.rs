//! Why external-dns does not write. Only its log tells: AWS's refusals end no pod, and raise no
//! event.

use std::fmt;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, LogParams};
use kube::{Api, Client, ResourceExt};

use super::external_dns::NAME;
use crate::components::kube::namespaces::SYSTEM;
use crate::components::kube::parts::NAME_LABEL;
use crate::scope::Result;

const TAIL_LINES: i64 = 50;
/// Far more than those lines take, since the limit cuts off the newest.
const TAIL_BYTES: i64 = 256 * 1024;
const SHOWN_CHARACTERS: usize = 600;
/// The API waits for the pod's node, which may be gone.
const PATIENCE: Duration = Duration::from_secs(10);

const IDLE: &str = "All records are already up to date";
const RECOVERED: &str = "Reconciliation succeeded";
/// It follows the line that says why.
const SUMMARY: &str = "failed to submit all changes";
const COUNT: &str = " (consecutive soft errors: ";

/// What the log says of the latest sync. It displays as cause and fix.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Error(String),
    SeesNothingToDo,
    NoError,
    Unreadable(String),
    NoPod,
}

impl Cause {
    pub async fn read(client: &Client) -> Self {
        match tokio::time::timeout(PATIENCE, tail(client)).await {
            Ok(Ok(Some(log))) => Self::of(&log),
            Ok(Ok(None)) => Self::NoPod,
            Ok(Err(error)) => Self::Unreadable(error.message),
            Err(_) => Self::Unreadable("its node did not answer".to_owned()),
        }
    }

    fn of(log: &str) -> Self {
        let mut summary = None;
        for (level, message) in log.lines().rev().filter_map(entry) {
            match level {
                "error" | "fatal" if message.contains(SUMMARY) => summary = Some(message),
                "error" | "fatal" => return Self::Error(shortened(&message)),
                _ if summary.is_some() => {}
                _ if message.starts_with(IDLE) => return Self::SeesNothingToDo,
                _ if message.starts_with(RECOVERED) => break,
                _ => {}
            }
        }
        summary.map_or(Self::NoError, |it| Self::Error(shortened(&it)))
    }

    /// Waiting will not fix it, unless IAM is still spreading a change.
    pub fn is_denial(&self) -> bool {
        matches!(self, Self::Error(error) if error.contains("AccessDenied"))
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let restart = format!("kubectl rollout restart deployment/{NAME} -n {SYSTEM}");
        match self {
            Self::Error(error) if self.is_denial() => write!(
                f,
                "Its log says: {error}. The operator must remove what denies its role that: a \
                 policy, the permissions boundary or a service control policy"
            ),
            Self::Error(error) => write!(f, "Its log says: {error}"),
            Self::SeesNothingToDo => write!(
                f,
                "Its log says \"{IDLE}\", so its filters leave out the zone or the Ingress, or \
                 the record is not its own. The operator must check its Deployment's arguments, \
                 and delete any record of that name that was made by hand"
            ),
            Self::NoError => {
                write!(f, "Its log shows no error, so it may hang. The operator can run: {restart}")
            }
            Self::Unreadable(why) => write!(
                f,
                "Its log cannot be read: {why}. The operator can look in the cluster's workload \
                 logs in CloudWatch"
            ),
            Self::NoPod => write!(f, "It has no pod. Fix the cluster's workloads first"),
        }
    }
}

async fn tail(client: &Client) -> Result<Option<String>> {
    let pods = Api::<Pod>::namespaced(client.clone(), SYSTEM);
    let its = ListParams::default().labels(&format!("{NAME_LABEL}={NAME}"));
    let listed = pods.list_metadata(&its).await?.into_iter();
    let staying = listed.filter(|pod| pod.metadata.deletion_timestamp.is_none());
    let Some(pod) = staying.max_by_key(ResourceExt::creation_timestamp) else {
        return Ok(None);
    };
    let params = LogParams {
        container: Some(NAME.to_owned()),
        tail_lines: Some(TAIL_LINES),
        limit_bytes: Some(TAIL_BYTES),
        ..LogParams::default()
    };
    Ok(Some(pods.logs(&pod.name_any(), &params).await?))
}

/// The level and message of a line such as `time="..." level=error msg="..." zoneID=...`.
fn entry(line: &str) -> Option<(&str, String)> {
    let (level, rest) = line.split_once(" level=")?.1.split_once(" msg=\"")?;
    let mut message = String::new();
    let mut rest = rest.chars();
    while let Some(next) = rest.next().filter(|next| *next != '"') {
        let is_escape = next == '\\';
        message.push(match if is_escape { rest.next()? } else { next } {
            'n' | 't' if is_escape => ' ',
            other if other.is_control() => ' ',
            other => other,
        });
    }
    Some((level, message))
}

/// Without the SDK's request id and the count of failures, or each repeat would read as a new cause.
fn shortened(message: &str) -> String {
    let message = message.split_once(COUNT).map_or(message, |(text, _)| text);
    let parts = message.split_once("https response error ");
    let parts = parts.and_then(|(before, rest)| {
        let (_, after) = rest.split_once("RequestID: ")?.1.split_once(", ")?;
        Some((before, after))
    });
    let (before, after) = parts.unwrap_or((message, ""));
    let text = before.chars().chain(after.trim_end_matches('.').chars());
    text.take(SHOWN_CHARACTERS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const DENIED: &str = concat!(
        r#"time="t" level=error msg="Failure in zone a.example. when submitting change batch: "#,
        r#"operation error Route 53: ChangeResourceRecordSets, https response error "#,
        r#"StatusCode: 403, RequestID: 1f, api error AccessDenied: \"no\"" profile=default"#,
    );
    const FAILED: &str = concat!(
        r#"time="t" level=error msg="Failed to do run once: soft error\nfailed to submit all "#,
        r#"changes for the following zones: [Z1] (consecutive soft errors: 1)""#,
    );
    const UP_TO_DATE: &str = r#"time="t" level=info msg="All records are already up to date""#;
    const MENDED: &str = r#"time="t" level=info msg="Reconciliation succeeded after 1""#;

    fn cause(lines: &[&str]) -> Cause {
        Cause::of(&lines.join("\n"))
    }

    #[test]
    fn the_cause_is_the_refusal_and_not_the_summary_after_it() {
        let expected = "Failure in zone a.example. when submitting change batch: operation error \
                        Route 53: ChangeResourceRecordSets, api error AccessDenied: \"no\"";
        let found = cause(&[UP_TO_DATE, DENIED, FAILED, "not a log line"]);
        assert_eq!(found, Cause::Error(expected.to_owned()));
        assert!(found.is_denial());
        assert!(cause(&[FAILED]).to_string().contains("error failed to"));
    }

    #[test]
    fn a_repeated_failure_is_the_same_cause() {
        let again = FAILED.replace("errors: 1", "errors: 2");
        assert_eq!(cause(&[&again]), cause(&[FAILED]));
    }

    #[test]
    fn an_error_before_a_good_sync_is_no_cause() {
        assert_eq!(cause(&[DENIED, FAILED, MENDED]), Cause::NoError);
        assert_eq!(cause(&[DENIED, UP_TO_DATE]), Cause::SeesNothingToDo);
        assert_eq!(cause(&[]), Cause::NoError);
    }

    #[test]
    fn a_cause_is_short_and_plain() {
        let line = format!("time=t level=fatal msg=\"\u{1b}{}", "é".repeat(5000));
        let expected = format!(" {}", "é".repeat(SHOWN_CHARACTERS - 1));
        assert_eq!(cause(&[&line]), Cause::Error(expected));
    }
}
