//! Whether CAA records let ACM issue an instance's certificate (RFC 8659).

use hickory_proto::rr::rdata::CAA;
use hickory_proto::rr::{RecordData, RecordType};

use crate::{Unanswered, Validator, parse_name, plain};

/// ACM takes any of these for itself.
const AMAZON: [&str; 4] = ["amazon.com", "amazonaws.com", "amazontrust.com", "awstrust.com"];

#[derive(Debug, thiserror::Error)]
#[error("no answer came for the CAA records of {name} ({source})")]
pub struct CaaUnanswered {
    name: String,
    source: Unanswered,
}

impl Validator {
    /// The name whose records keep Amazon from issuing for a new name below `zone`, or for its
    /// wildcard. They are not validated: ACM decides in the end, and this only warns early.
    pub async fn caa_against_amazon(&self, zone: &str) -> Result<Option<String>, CaaUnanswered> {
        let mut session = self.resolvers.session();
        let mut name = parse_name(zone).unwrap_or_default();
        while !name.is_root() {
            let reply = session.ask(&name, RecordType::CAA).await;
            let reply = reply.map_err(|source| CaaUnanswered { name: plain(&name), source })?;
            let records = reply.answers.iter();
            let records: Vec<_> = records.filter_map(|it| CAA::try_borrow(&it.data)).collect();
            // The nearest name that has any decides.
            if !records.is_empty() {
                return Ok((!allow_amazon(&records)).then(|| plain(&name)));
            }
            name = name.base_name();
        }
        Ok(None)
    }
}

/// For a wildcard `issuewild` overrides `issue`, and the certificate needs both kinds of name.
fn allow_amazon(records: &[&CAA]) -> bool {
    ["issue", "issuewild"].into_iter().all(|tag| {
        let tagged = records.iter().filter(|it| it.tag.eq_ignore_ascii_case(tag));
        let mut values = tagged.map(|it| String::from_utf8_lossy(&it.value)).peekable();
        values.peek().is_none()
            || values.any(|value| {
                let issuer = value.split(';').next().unwrap_or_default().trim();
                AMAZON.iter().any(|name| issuer.eq_ignore_ascii_case(name))
            })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amazon_must_be_allowed_for_names_and_for_wildcards() {
        for (records, is_allowed) in [
            (&[("iodef", "mailto:a@example.gov")][..], true),
            (&[("issue", "letsencrypt.org")], false),
            (&[("issue", "letsencrypt.org"), ("ISSUE", " Amazon.com; a=b")], true),
            (&[("issue", "amazon.com"), ("issuewild", ";")], false),
            (&[("issue", "letsencrypt.org"), ("issuewild", "amazon.com")], false),
            (&[("issuewild", "awstrust.com")], true),
        ] {
            let record = |(tag, value): &(&str, &str)| {
                let mut record = CAA::new_issue(false, None, Vec::new());
                (record.tag, record.value) = (tag.to_string(), value.as_bytes().into());
                record
            };
            let records: Vec<_> = records.iter().map(record).collect();
            assert_eq!(allow_amazon(&Vec::from_iter(&records)), is_allowed, "{records:?}");
        }
    }
}
