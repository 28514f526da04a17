//! An IAM principal that an EKS access entry can name.

use serde_json::json;

use super::kinds::Text;
use super::names::is_alphanumeric_or;
use crate::message::quoted;

/// IAM's limits.
const MAX_NAME: usize = 64;
const MAX_PATH: usize = 512;

pub(crate) const PRINCIPAL_ARN: Text<String> = Text {
    schema: || json!({"type": "string", "pattern": "^arn:aws[a-z-]*:iam::[0-9]{12}:(role|user)/.+$"}),
    allowed: || {
        "the ARN of an IAM role or user with its path, such as \"arn:aws:iam::123456789012:role/platform\"".into()
    },
    parse: |arn| Ok(principal_arn(arn)?),
};

pub fn principal_arn(arn: &str) -> Result<String, String> {
    match arn_problem(arn) {
        Some(why) => Err(format!("{} {why}", quoted(arn))),
        None => Ok(arn.to_owned()),
    }
}

fn arn_problem(arn: &str) -> Option<&'static str> {
    let parts: Vec<_> = arn.splitn(6, ':').collect();
    let ["arn", partition, service, region, account, resource] = parts[..] else {
        return Some("is not an ARN");
    };
    let (kind, path_and_name) = resource.split_once('/').unwrap_or((resource, ""));
    let (path, name) = path_and_name.rsplit_once('/').unwrap_or(("", path_and_name));
    let in_partition = |c: char| c.is_ascii_lowercase() || c == '-';
    Some(if (service, kind) == ("sts", "assumed-role") {
        "is one session of a role. Give the role's own ARN, which `aws iam get-role --role-name \
         NAME --query Role.Arn` prints"
    } else if service != "iam" || !["role", "user"].contains(&kind) {
        "is not an IAM role or user"
    } else if !partition.starts_with("aws") || !partition.chars().all(in_partition) {
        "names no partition of AWS"
    } else if !region.is_empty() {
        "has a region, which IAM's ARNs leave empty"
    } else if account.len() != 12 || !account.chars().all(|c| c.is_ascii_digit()) {
        "has no account id of 12 digits"
    } else if arn.contains('*') {
        "has a wildcard, and EKS admits each principal by its whole ARN"
    } else if resource.starts_with("role/aws-service-role/") {
        "is a service-linked role, which EKS does not admit"
    } else if !(1..=MAX_NAME).contains(&name.len()) || !is_alphanumeric_or(name, "+=,.@_-") {
        "does not end in a name that IAM allows"
    } else if path.len() + 2 > MAX_PATH || !path.chars().all(|c| c.is_ascii_graphic()) {
        "has a path that IAM does not allow"
    } else {
        return None;
    })
}

#[cfg(test)]
mod tests {
    use super::arn_problem;

    #[test]
    fn roles_and_users_pass_and_each_other_arn_is_explained() {
        for arn in [
            "arn:aws:iam::123456789012:user/ann@example.gov",
            "arn:aws-us-gov:iam::123456789012:role/aws-reserved/sso.amazonaws.com/Admin_0f",
        ] {
            assert_eq!(arn_problem(arn), None);
        }
        for (arn, words) in [
            ("platform", "not an ARN"),
            ("arn:aws:sts::123456789012:assumed-role/a/b", "get-role"),
            ("arn:aws:iam::123456789012:root", "role or user"),
            ("arn:aws:iam::123456789012:group/admins", "role or user"),
            ("arn:gov:iam::123456789012:role/a", "partition"),
            ("arn:aws:iam:us-east-1:123456789012:role/a", "region"),
            ("arn:aws:iam::1234:role/a", "12 digits"),
            ("arn:aws:iam::123456789012:role/Admin_*", "wildcard"),
            ("arn:aws:iam::123456789012:role/aws-service-role/a", "linked"),
            ("arn:aws:iam::123456789012:role/a ", "name"),
            ("arn:aws:iam::123456789012:role", "name"),
            ("arn:aws:iam::123456789012:role/é/a", "path"),
        ] {
            assert!(arn_problem(arn).is_some_and(|why| why.contains(words)), "{arn}");
        }
    }
}
