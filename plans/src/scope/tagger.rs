//! How one API tags its resources.

use eks_broker_engine::ChangeKey;
use itertools::Itertools;

use super::Result;
use super::clients::Aws;
use super::cluster_scope::StepContext;
use super::error::StepError;
use super::step::Change;
use super::tags::Tags;

#[derive(Clone, Copy)]
pub(crate) struct Tagger {
    /// The AWS CLI's words for it, up to the resource's id.
    command: &'static str,
    syntax: TagSyntax,
    /// Takes the id as that API does.
    pub call: TagCall,
    is_in_dnssec_region: bool,
}

type TagCall = fn(&StepContext, &str, Tags) -> Result<Change>;

/// How the AWS CLI takes the tags.
#[derive(Clone, Copy)]
pub(crate) enum TagSyntax {
    List,
    Map,
    Kms,
    Route53,
}

impl Tagger {
    pub const fn new(command: &'static str, syntax: TagSyntax, call: TagCall) -> Self {
        Self { command, syntax, call, is_in_dnssec_region: false }
    }

    pub const fn in_dnssec_region(mut self) -> Self {
        self.is_in_dnssec_region = true;
        self
    }

    pub fn key(id: &str) -> ChangeKey {
        ChangeKey::update(format!("tag {id}"))
    }

    pub fn change<T, E: Into<StepError> + 'static>(
        id: &str,
        call: impl Future<Output = Result<T, E>> + Send + 'static,
    ) -> Change {
        Change::new(Self::key(id), format!("tagging {id}"), call)
    }

    /// Ids, cluster names and deployment names hold nothing that a shell would read.
    pub fn shell_command(&self, aws: &Aws, id: &str, tags: &Tags) -> String {
        let list = |prefix: &str| {
            let item = |(key, value)| format!("{prefix}Key={key},{prefix}Value={value}");
            tags.0.iter().map(item).join(" ")
        };
        let tags = match self.syntax {
            TagSyntax::List => format!("--tags {}", list("")),
            TagSyntax::Kms => format!("--tags {}", list("Tag")),
            TagSyntax::Route53 => format!("--add-tags {}", list("")),
            TagSyntax::Map => {
                let item = |(key, value)| format!("{key}={value}");
                format!("--tags {}", tags.0.iter().map(item).join(","))
            }
        };
        let region = if self.is_in_dnssec_region { aws.dnssec_region } else { &aws.region };
        format!("aws {} {id} {tags} --region {region}", self.command)
    }
}
