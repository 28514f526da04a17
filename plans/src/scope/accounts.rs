//! The accounts and regions that a broker serves besides its own, as the operator's file lists them.

use std::collections::BTreeMap;
use std::path::Path;

use eks_broker_catalog::{BROKER_ACCOUNT, Location, account_name, quoted, read_yaml, region_name};
use itertools::Itertools;
use serde::Deserialize;

use super::clients::is_govcloud;
use super::governance::{Governance, is_iam_path};

/// As many as one policy has room to name.
const MAX_ACCOUNTS: usize = 100;

/// The default has none.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Accounts {
    #[serde(default)]
    accounts: BTreeMap<String, Account>,
    /// Of the broker's own account, besides `AWS_REGION`.
    #[serde(default)]
    broker_regions: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Account {
    pub role: RoleName,
    pub external_id: String,
    pub regions: Vec<String>,
    permissions_boundary: String,
    workload_boundary: Option<String>,
}

/// A role, by its ARN.
#[derive(Clone, Debug, Deserialize, derive_more::Display)]
#[serde(try_from = "String")]
#[display("arn:{partition}:iam::{account_id}:role{path}{name}")]
pub(crate) struct RoleName {
    pub partition: String,
    pub account_id: String,
    /// Starts and ends with a slash.
    pub path: String,
    pub name: String,
}

impl TryFrom<String> for RoleName {
    type Error = &'static str;

    fn try_from(arn: String) -> Result<Self, Self::Error> {
        const FORM: &str =
            "role must be a role's ARN, such as arn:aws:iam::123456789012:role/eks-broker";
        let ["arn", partition @ ("aws" | "aws-us-gov"), "iam", "", account_id, resource] =
            arn.trim().split(':').collect_vec()[..]
        else {
            return Err(FORM);
        };
        let is_account = account_id.len() == 12 && account_id.bytes().all(|b| b.is_ascii_digit());
        let whole = resource.strip_prefix("role/").filter(|it| is_account && is_iam_path(it));
        let whole = format!("/{}", whole.ok_or(FORM)?);
        let (path, name) = whole.rsplit_once('/').ok_or(FORM)?;
        Ok(Self {
            partition: partition.to_owned(),
            account_id: account_id.to_owned(),
            path: format!("{path}/"),
            name: name.to_owned(),
        })
    }
}

impl Accounts {
    /// The error names the file, and the line or the account.
    pub fn read(path: &Path) -> Result<Self, String> {
        let mut all: Self = read_yaml(path).map_err(|error| error.to_string())?;
        all.check().map_err(|why| format!("{}: {why}", path.display()))?;
        Ok(all)
    }

    fn check(&mut self) -> Result<(), String> {
        if self.accounts.len() > MAX_ACCOUNTS {
            return Err(format!("list at most {MAX_ACCOUNTS} accounts"));
        }
        for region in &self.broker_regions {
            region_name(region).map_err(|why| format!("in broker_regions, {why}"))?;
        }
        let mut names_by_id = BTreeMap::new();
        for (name, account) in &mut self.accounts {
            account_name(name)?;
            if name == BROKER_ACCOUNT {
                return Err(format!(
                    "{name} is the name of the broker's own account. Choose another"
                ));
            }
            account.check().map_err(|why| format!("in the account {name}, {why}"))?;
            let id = account.role.account_id.clone();
            if let Some(first) = names_by_id.insert(id.clone(), name) {
                return Err(format!(
                    "{first} and {name} are both the account {id}. Keep one of them"
                ));
            }
        }
        Ok(())
    }

    /// Whether it lists no other account.
    pub(crate) fn is_empty(&self) -> bool {
        self.accounts.is_empty()
    }

    /// `own` comes first.
    pub(crate) fn regions_of_the_broker(&self, own: &str) -> Vec<String> {
        [own.to_owned()].into_iter().chain(self.broker_regions.clone()).unique().collect()
    }

    /// `arn` is of something in the broker's own account. Under a second name, its policies
    /// would replace the broker's, and each of its clusters would be seen twice.
    pub(crate) fn check_lacks_account_of(&self, arn: &str) -> Result<(), String> {
        let id = arn.split(':').nth(4);
        match self.iter().find(|(_, account)| Some(&*account.role.account_id) == id) {
            None => Ok(()),
            Some((name, _)) => Err(format!(
                "{arn} is of the account {name} in EKS_BROKER_ACCOUNTS, and should be of the \
                 broker's own account. Use the broker's there, or with {name}'s credentials add \
                 --account {name}. If the two are one account, list its regions under \
                 broker_regions instead"
            )),
        }
    }

    /// If that name now stands for another account than the one that a cluster was made in.
    pub(crate) fn why_repointed(&self, name: &str, clusters_id: &str) -> Option<String> {
        let id = self.id_of(name).filter(|id| *id != clusters_id)?;
        Some(format!(
            "this cluster is in the account {clusters_id}, but the role of {name} in \
             EKS_BROKER_ACCOUNTS is now in {id}. Put the earlier role back, and give the other \
             account a name of its own."
        ))
    }

    /// The id of a listed account, by which a delegation names it.
    pub(crate) fn id_of(&self, name: &str) -> Option<&str> {
        Some(&self.get(name)?.role.account_id)
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Account> {
        self.accounts.get(name)
    }

    /// For a name that the operator typed.
    pub(crate) fn named(&self, name: &str) -> Result<&Account, String> {
        self.get(name).ok_or_else(|| match self.accounts.keys().join(", ") {
            none if none.is_empty() => {
                "--account needs EKS_BROKER_ACCOUNTS, which names the file of accounts".to_owned()
            }
            names => format!("EKS_BROKER_ACCOUNTS has no account {}, only {names}", quoted(name)),
        })
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&String, &Account)> {
        self.accounts.iter()
    }

    pub(crate) fn locations(&self) -> impl Iterator<Item = Location> {
        self.iter().flat_map(|(name, account)| {
            let location =
                |region: &String| Location { account: name.clone(), region: region.clone() };
            account.regions.iter().map(location)
        })
    }
}

impl Account {
    fn check(&mut self) -> Result<(), String> {
        let fits = |c: char| c.is_ascii_alphanumeric() || "_+=,.@:/-".contains(c);
        if !(2..=1224).contains(&self.external_id.len()) || !self.external_id.chars().all(fits) {
            return Err("external_id must have 2 to 1,224 letters, digits and _ + = , . @ : / -, \
                        such as `openssl rand -hex 16` prints"
                .to_owned());
        }
        if self.regions.is_empty() {
            return Err("regions is empty. List at least one, as in [us-east-2]".to_owned());
        }
        self.regions = self.regions.iter().unique().cloned().collect();
        for region in &self.regions {
            region_name(region)?;
            if is_govcloud(region) != self.is_in_govcloud() || region.starts_with("cn-") {
                return Err(format!(
                    "{region} is not in the role's partition, {}",
                    self.role.partition
                ));
            }
        }
        let RoleName { partition, account_id, .. } = &self.role;
        let boundaries = [
            ("permissions_boundary", Some(&mut self.permissions_boundary)),
            ("workload_boundary", self.workload_boundary.as_mut()),
        ];
        for (field, arn) in boundaries {
            let Some(arn) = arn else { continue };
            *arn = Governance::parse_boundary(arn).map_err(|why| format!("{field}: {why}"))?;
            let is_of = |owner| arn.starts_with(&format!("arn:{partition}:iam::{owner}:"));
            if !is_of(account_id.as_str()) && !is_of("aws") {
                return Err(format!("{field} is not of the role's account, {account_id}"));
            }
        }
        Ok(())
    }

    pub(crate) fn is_in_govcloud(&self) -> bool {
        self.role.partition == "aws-us-gov"
    }

    /// The broker's, with this account's boundaries.
    pub(crate) fn governance(&self, brokers: &Governance) -> Governance {
        Governance {
            permissions_boundary: Some(self.permissions_boundary.clone()),
            workload_boundary: self.workload_boundary.clone(),
            ..brokers.clone()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "accounts:
  blue:
    role: arn:aws:iam::111122223333:role/platform/eks-broker
    external_id: 0123456789
    regions: [us-east-2, eu-west-1, us-east-2]
    permissions_boundary: arn:aws:iam::111122223333:policy/eks-broker-boundary
";

    fn read(text: &str) -> Result<Accounts, String> {
        let folder = eks_broker_e2e::Scratch::new("accounts");
        std::fs::write(folder.join("accounts.yml"), text).unwrap();
        Accounts::read(&folder.join("accounts.yml"))
    }

    #[test]
    fn a_file_is_read_as_typed() {
        let all = read(FILE).unwrap();
        assert_eq!(all.locations().map(|it| it.region).collect_vec(), ["us-east-2", "eu-west-1"]);
        let Account { role, external_id, .. } = all.get("blue").unwrap();
        assert_eq!(
            [&role.path, &role.name, external_id],
            ["/platform/", "eks-broker", "0123456789"]
        );
    }

    #[test]
    fn a_mistake_is_refused_with_its_cause() {
        let again = FILE.replace("accounts:\n", "");
        for (text, cause) in [
            (FILE.replace("blue", "broker"), "the broker's own account"),
            (FILE.replace("blue", "Blue"), "lower-case"),
            (FILE.replace("role/platform", "user"), "a role's ARN"),
            (FILE.replace("platform", "*"), "a role's ARN"),
            (FILE.replace("0123456789", "a b"), "external_id must have"),
            (FILE.replace("external_id", "externalId"), "externalId"),
            (FILE.replace("eu-west-1", "eu-west-1a"), "not a region"),
            (FILE.replace("eu-west-1", "us-gov-west-1"), "not in the role's partition"),
            (FILE.replace("[us-east-2, eu-west-1, us-east-2]", "[]"), "regions is empty"),
            (FILE.replace("3333:policy", "4444:policy"), "not of the role's account"),
            (format!("{FILE}{}", again.replace("blue", "green")), "both the account 111122223333"),
            (format!("{FILE}{again}"), "blue"),
            (format!("{FILE}broker_regions: [Ohio]"), "in broker_regions"),
        ] {
            let refusal = read(&text).unwrap_err();
            assert!(refusal.contains(cause) && refusal.contains("accounts.yml"), "{refusal}");
        }
    }
}
