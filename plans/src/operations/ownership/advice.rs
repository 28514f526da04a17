//! What an operator is told of a resource whose tags no longer show that it is ours.

use itertools::Itertools;

use crate::aws::tagging::Tagger;
use crate::scope::cluster_scope::Site;
use crate::scope::error::StepError;
use crate::scope::tags::{Tagged, Tags};

impl Site {
    /// For a resource that was found by the name that we would give it.
    pub fn adopt<'a>(
        &self,
        tagger: Tagger,
        kind: &str,
        id: &str,
        tags: impl Tagged<'a>,
    ) -> Result<(), StepError> {
        if self.owns(tags) {
            return Ok(());
        }
        let wrong = self.wrong_ownership_tags(tags);
        Err(StepError::needs_operator(
            self.advice(tagger, kind, id, &wrong),
        ))
    }

    /// With the values that they should have.
    pub(super) fn wrong_ownership_tags<'a>(&self, tags: impl Tagged<'a>) -> Tags {
        let mut wrong = self.ownership();
        wrong.0.retain(|key, value| tags.tag(key) != Some(value));
        wrong
    }

    pub(super) fn advice(&self, tagger: Tagger, kind: &str, id: &str, wrong: &Tags) -> String {
        let pairs = wrong.0.iter().map(|(key, value)| format!("{key}={value}"));
        format!(
            "{kind} {id} exists, but is not tagged {}, so the broker will not touch it or make \
             another. If it is this instance's, restore its tags with `{}`. Otherwise delete it.",
            pairs.format(" and "),
            self.tagging_command(tagger, id, wrong)
        )
    }

    /// Ids, cluster names and deployment names hold nothing that a shell would read.
    fn tagging_command(&self, tagger: Tagger, id: &str, tags: &Tags) -> String {
        let pairs = || tags.0.iter();
        let list = |prefix: &str| {
            let item = |(key, value)| format!("{prefix}Key={key},{prefix}Value={value}");
            format!("--tags {}", pairs().map(item).join(" "))
        };
        let map = || {
            let item = |(key, value)| format!("{key}={value}");
            format!("--tags {}", pairs().map(item).join(","))
        };
        let (command, tags) = match tagger {
            Tagger::Acm => ("acm add-tags-to-certificate --certificate-arn", list("")),
            Tagger::Ec2 => ("ec2 create-tags --resources", list("")),
            Tagger::Efs => ("efs tag-resource --resource-id", list("")),
            Tagger::Eks => ("eks tag-resource --resource-arn", map()),
            Tagger::Elb => ("elbv2 add-tags --resource-arns", list("")),
            Tagger::Key(_) => ("kms tag-resource --key-id", list("Tag")),
            Tagger::Logs => ("logs tag-resource --resource-arn", map()),
            Tagger::OidcProvider => (
                "iam tag-open-id-connect-provider --open-id-connect-provider-arn",
                list(""),
            ),
            Tagger::Role => ("iam tag-role --role-name", list("")),
            Tagger::Zone => (
                "route53 change-tags-for-resource --resource-type hostedzone --resource-id",
                list("").replacen("--tags", "--add-tags", 1),
            ),
        };
        let keys_region = match tagger {
            Tagger::Key(kind) => kind.client(&self.aws.read).config().region(),
            _ => None,
        };
        let region = keys_region.map_or(&*self.aws.region, AsRef::as_ref);
        format!("aws {command} {id} {tags} --region {region}")
    }
}
