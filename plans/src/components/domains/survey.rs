//! What ACM holds for a team's names: this cluster's certificates, and other clusters' claims.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use aws_sdk_acm::types::{CertificateDetail, CertificateStatus as Status, ResourceRecord, Tag};
use eks_broker_catalog::ClusterSpec;
use eks_broker_dnssec::{LookupError, Wanted};

use crate::components::ingress::certificate;
use crate::scope::tags::{SPACE, tag_value};
use crate::scope::{Present, Result, StepContext, Tagged};

/// On a certificate whose name has been proven. It outlasts the TXT record, so that neither an
/// outage of the team's DNS nor a move to another instance takes a site down. It is stored data.
pub(super) const PROVEN: &str = "eks-broker:proven";
/// After so many that were never issued, only an update asks for another.
const MAX_UNASKED: usize = 3;

pub(crate) struct OwnCertificate {
    pub arn: String,
    pub detail: CertificateDetail,
    pub tags: Vec<Tag>,
}

impl OwnCertificate {
    pub fn is_issued(&self) -> bool {
        self.detail.status == Some(Status::Issued)
    }

    /// It is not issued, and never will be.
    pub fn is_spent(&self) -> bool {
        !self.is_issued() && self.detail.status != Some(Status::PendingValidation)
    }

    pub fn is_proven(&self) -> bool {
        self.tags.tag(PROVEN).is_some()
    }
}

/// Those of one name.
#[derive(Default)]
pub(crate) struct Certificates {
    /// The one to go by comes first.
    ours: Vec<OwnCertificate>,
    /// The space of each other instance that has proven the name.
    claimants: Vec<Option<String>>,
}

impl Certificates {
    pub fn current(&self) -> Option<&OwnCertificate> {
        self.ours.first()
    }

    pub fn is_proven(&self) -> bool {
        self.ours.iter().any(OwnCertificate::is_proven)
    }

    /// It is the same for each certificate of the name.
    pub fn validation_record(&self) -> Option<&ResourceRecord> {
        self.ours.iter().find_map(|it| certificate::validation_record(&it.detail))
    }

    /// Whether the team's DNS has that record. Also true if ACM has named none to ask for.
    pub async fn is_validated(&self, cx: &StepContext) -> Result<bool, LookupError> {
        let Some(record) = self.validation_record() else {
            return Ok(true);
        };
        let aliases = cx.validator.look_up(&record.name, Wanted::Alias).await?;
        Ok(aliases.iter().any(|it| it.eq_ignore_ascii_case(record.value.trim_end_matches('.'))))
    }

    /// Each request counts against the account's quota for a year.
    pub fn may_ask_again_unasked(&self) -> bool {
        self.ours.iter().filter(|it| it.detail.issued_at.is_none()).count() < MAX_UNASKED
    }

    /// Within a space two instances may serve a name, so that it can move with no gap.
    pub fn is_held_by_another_space(&self, cx: &StepContext) -> bool {
        let tagged = || self.current()?.tags.tag(SPACE).map(str::to_owned);
        let ours = cx.labels.get(SPACE).map(|guid| tag_value(guid)).or_else(tagged);
        self.claimants.iter().any(|theirs| theirs.is_none() || *theirs != ours)
    }
}

/// Has each of the spec's names.
pub(crate) async fn take(
    cx: &StepContext,
    spec: &ClusterSpec,
) -> Result<BTreeMap<String, Certificates>> {
    let names = spec.domains.iter().map(|domain| (domain.name.clone(), Certificates::default()));
    let mut all: BTreeMap<_, _> = names.collect();
    for summary in certificate::all(&cx.aws).await? {
        let Some(found) = summary.domain_name().and_then(|name| all.get_mut(name)) else {
            continue;
        };
        let arn = summary.certificate_arn.present("a certificate's ARN")?;
        let Some(tags) = certificate::tags(&cx.aws, &arn).await? else {
            continue;
        };
        if cx.owns(&*tags) {
            let detail = certificate::describe(cx, &arn).await?;
            found.ours.extend(detail.map(|detail| OwnCertificate { arn, detail, tags }));
        } else if tags.tag(PROVEN).is_some() {
            found.claimants.push(tags.tag(SPACE).map(str::to_owned));
        }
    }
    for found in all.values_mut() {
        found.ours.sort_by_key(|it| {
            let is_unused = it.is_spent() || it.detail.in_use_by().is_empty();
            (it.is_spent(), !it.is_issued(), is_unused, Reverse(it.detail.created_at))
        });
    }
    Ok(all)
}
