//! Telling a resource or a field that is absent from a call that failed.

use std::error::Error;

use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_types::error::metadata::ProvideErrorMetadata;

use super::Result;
use super::aws_errors::{DENIED, has_any, means_absent, means_not_offered};
use super::error::StepError;

pub(crate) trait Optional<T> {
    /// Only a not-found code means absent. A denial or a timeout never does.
    fn optional(self) -> Result<Option<T>>;

    /// `None` if the region lacks the feature. A denial by IAM is still an error.
    fn where_offered(self) -> Result<Option<T>>;

    /// For looking through resources that may be anyone's, whose own policy may keep us out.
    fn unless_hidden(self) -> Result<Option<T>>;
}

impl<T, E: ProvideErrorMetadata + Error + Send + Sync + 'static> Optional<T>
    for Result<T, SdkError<E, HttpResponse>>
{
    fn optional(self) -> Result<Option<T>> {
        match self {
            Ok(found) => Ok(Some(found)),
            Err(e) if means_absent(e.code().unwrap_or(""), e.message().unwrap_or("")) => Ok(None),
            Err(e) => Err(e.into()),
        }
    }

    fn where_offered(self) -> Result<Option<T>> {
        match self {
            Err(e) if means_not_offered(&e) => Ok(None),
            result => Ok(Some(result?)),
        }
    }

    fn unless_hidden(self) -> Result<Option<T>> {
        match self {
            Err(e) if has_any(e.code().unwrap_or(""), DENIED) => Ok(None),
            result => result.optional(),
        }
    }
}

pub(crate) trait Present<T> {
    /// For a field that the SDK makes optional and AWS fills in, at the latest a little later.
    fn present(self, what: &str) -> Result<T>;
}

impl<T> Present<T> for Option<T> {
    fn present(self, what: &str) -> Result<T> {
        self.ok_or_else(|| StepError::not_yet(format!("AWS does not show {what} yet")))
    }
}
