//! The one place where a cluster's errors are classified.

use std::error::Error;

use eks_broker_engine::ErrorKind;
use itertools::Itertools;

use crate::scope::{Result, StepError};

impl From<kube::Error> for StepError {
    fn from(error: kube::Error) -> Self {
        Self::from_kube(&error).caused_by(error)
    }
}

impl StepError {
    fn from_kube(error: &kube::Error) -> Self {
        let kube::Error::Api(status) = error else {
            let causes = std::iter::successors(error.source(), |cause| Error::source(*cause));
            let why = causes.map(ToString::to_string).dedup().join(": ");
            let message = format!(
                "the cluster's API did not answer ({why}); if that lasts, check that \
                 EKS_BROKER_EGRESS_CIDRS is where the broker's traffic comes from"
            );
            return Self::new(ErrorKind::OutcomeUnknown, message);
        };
        let said: String = status.message.chars().take(500).collect();
        match status.code {
            500.. => {
                Self::new(ErrorKind::OutcomeUnknown, format!("the cluster's API failed ({said})"))
            }
            // A new webhook says no until its own role works.
            400 | 422 if !said.contains("admission webhook") => {
                let message = format!("the cluster refused an object ({said}).");
                Self::new(ErrorKind::Unexpected, message).inconclusive()
            }
            // Among these, 401 and 403: a new access entry takes some seconds to work.
            code => Self::not_yet(format!("the cluster's API answered {code} ({said})")),
        }
    }
}

/// `None` for an object or a kind that the cluster does not have.
pub(crate) fn if_found<T>(reply: kube::Result<T>) -> Result<Option<T>> {
    match reply {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        reply => Ok(Some(reply?)),
    }
}
