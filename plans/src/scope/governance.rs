//! What an account's owner may ask of all that the broker makes.

use std::collections::BTreeMap;

use eks_broker_catalog::{MAX_ADDED_TAGS, check_tag};

#[derive(Clone, Debug)]
pub struct Governance {
    /// The ARN of a managed policy.
    pub permissions_boundary: Option<String>,
    /// The same for the roles of plans' `workload_identities`.
    pub workload_boundary: Option<String>,
    /// Starts and ends with a slash.
    pub role_path: String,
    pub extra_tags: BTreeMap<String, String>,
}

impl Governance {
    pub(crate) fn boundary_of_workloads(&self) -> Option<String> {
        let beside = || Some(format!("{}-workloads", self.permissions_boundary.as_ref()?));
        self.workload_boundary.clone().or_else(beside)
    }
}

/// These read each setting as an operator types it.
impl Governance {
    pub fn parse_boundary(text: &str) -> Result<String, &'static str> {
        let text = text.trim();
        let is_policy = match text.split(':').collect::<Vec<_>>()[..] {
            ["arn", partition, "iam", "", account, resource] => {
                let is_account = account.len() == 12 && account.bytes().all(|b| b.is_ascii_digit());
                partition.starts_with("aws")
                    && (is_account || account == "aws")
                    && resource.strip_prefix("policy/").is_some_and(is_iam_path)
            }
            _ => false,
        };
        is_policy
            .then(|| text.to_owned())
            .ok_or("use a policy's ARN, such as arn:aws:iam::123456789012:policy/boundary")
    }

    pub fn parse_role_path(text: &str) -> Result<String, &'static str> {
        match text.trim().trim_matches('/') {
            "" => Ok("/".to_owned()),
            path if path.split('/').next() == Some("aws-service-role") => {
                Err("AWS keeps that path for its own roles")
            }
            path if path.len() <= 510 && is_iam_path(path) => Ok(format!("/{path}/")),
            _ => Err("use up to 512 letters, digits and + = , . @ _ - between slashes, such as \
                 /platform/eks/"),
        }
    }

    pub fn parse_tags(text: &str) -> Result<BTreeMap<String, String>, String> {
        let mut tags = BTreeMap::<String, String>::new();
        for pair in text.split([',', '\n']).filter(|p| !p.trim().is_empty()) {
            let (key, value) = tag(pair).map_err(|why| format!("{:?} {why}", pair.trim()))?;
            if tags.keys().any(|other| other.eq_ignore_ascii_case(key)) {
                return Err(format!("{key:?} is there twice; IAM ignores a key's case"));
            }
            tags.insert(key.to_owned(), value.to_owned());
            if tags.len() > MAX_ADDED_TAGS {
                return Err(format!(
                    "list at most {MAX_ADDED_TAGS}: AWS allows a resource 50 tags, and the broker \
                     and EKS need the rest"
                ));
            }
        }
        Ok(tags)
    }
}

/// Leaves out the wildcards, which would widen a policy that holds the path.
pub(super) fn is_iam_path(text: &str) -> bool {
    let fits = |c: char| c.is_ascii_alphanumeric() || "+=,.@_-".contains(c);
    text.split('/').all(|part| !part.is_empty() && part.chars().all(fits))
}

fn tag(pair: &str) -> Result<(&str, &str), &'static str> {
    let (key, value) = pair.split_once('=').ok_or("is not KEY=VALUE, as in team=data,env=prod")?;
    let (key, value) = (key.trim(), value.trim());
    check_tag(key, value).map(|()| (key, value))
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn tags_are_read_as_typed_or_refused_with_the_cause() {
        let tags = Governance::parse_tags(" Cost Center = 12/a ,\r\nq=a=b,").unwrap();
        let pairs: Vec<_> = tags.iter().map(|(k, v)| (&**k, &**v)).collect();
        assert_eq!(pairs, [("Cost Center", "12/a"), ("q", "a=b")]);
        let many = |count| (0..count).map(|n| format!("k{n}=v")).join(",");
        assert_eq!(Governance::parse_tags(&many(30)).unwrap().len(), 30);
        for (text, cause) in [
            (&*many(31), "at most 30"),
            ("team", "KEY=VALUE"),
            ("team=", "value of 1 to 255"),
            ("team=a\"b", "only ASCII"),
            ("team=a: b", "colon"),
            ("team=a,Team=b", "twice"),
            ("NAME=a", "kept for"),
            ("eks-broker:deployment=production", "kept for"),
        ] {
            let refusal = Governance::parse_tags(text).unwrap_err();
            assert!(refusal.contains(cause), "{refusal}");
        }
    }

    #[test]
    fn a_path_gets_its_slashes_and_neither_it_nor_a_boundary_holds_a_wildcard() {
        for (text, path) in [("", "/"), ("/", "/"), (" a/b", "/a/b/"), ("/a/", "/a/")] {
            assert_eq!(Governance::parse_role_path(text).unwrap(), path);
        }
        for text in ["/*/", "a//b", "a b", "/aws-service-role/x", &"a".repeat(511)] {
            assert!(Governance::parse_role_path(text).is_err(), "{text}");
        }
        let arn = "arn:aws-us-gov:iam::123456789012:policy/a/b";
        assert_eq!(Governance::parse_boundary(arn).unwrap(), arn);
        for text in ["b", &arn.replace("/b", "/*"), &arn.replace("policy", "role")] {
            assert!(Governance::parse_boundary(text).is_err(), "{text}");
        }
    }
}
