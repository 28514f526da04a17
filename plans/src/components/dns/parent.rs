//! The operator's hosted zone, which every instance's zone hangs from.

use eks_broker_engine::explained;

use super::signing::SIGNING;
use super::zone;
use crate::scope::{Aws, Observed, Result, Seen, StepContext, StepError};

#[derive(Clone, Debug)]
pub(crate) struct Parent {
    pub id: String,
}

/// Every public zone of the parent's name. Names are not unique in Route 53.
pub(crate) async fn candidates(aws: &Aws, name: &str) -> Result<Vec<Parent>> {
    let zones = zone::named(aws, name).await?;
    Ok(zones.iter().map(|zone| Parent { id: zone::id_of(zone) }).collect())
}

pub(crate) async fn find_signed(cx: StepContext, (): ()) -> Observed<Parent> {
    signed(&cx.parent_aws, &cx.cluster.parent_zone).await.map(Seen::InSync)
}

pub(crate) async fn signed(aws: &Aws, name: &str) -> Result<Parent> {
    let candidates = candidates(aws, name).await?;
    let mut signed = Vec::new();
    let mut ailing = None;
    for parent in &candidates {
        let request = aws.read_route53().await.get_dnssec().hosted_zone_id(&parent.id);
        let status = request.send().await?.status;
        let Some(status) = status else { continue };
        match status.serve_signature() {
            Some(SIGNING) => signed.push(parent.clone()),
            Some(state @ ("ACTION_NEEDED" | "INTERNAL_FAILURE")) => {
                let text = format!("the parent zone {name} is in the state {state}");
                ailing = Some(explained(text, status.status_message().unwrap_or_default()));
            }
            _ => {}
        }
    }
    if let Some(ailing) = ailing.filter(|_| signed.is_empty()) {
        return Err(StepError::needs_operator(format!(
            "{}. Its signatures will run out, and every instance's DNS with them. `eks-broker \
             setup` restores a KMS key that is disabled or scheduled for deletion.",
            ailing.trim_end_matches('.')
        )));
    }
    let problem = match signed.as_slice() {
        [parent] => return Ok(parent.clone()),
        [] if candidates.is_empty() => format!(
            "the broker's AWS account has no public hosted zone {name}. Make it with `eks-broker \
             setup`, or correct AWS_ZONE."
        ),
        [] => format!(
            "the parent zone {name} is not signed. Sign it with `eks-broker setup`, and publish \
             its DS record in the zone above."
        ),
        _ => format!(
            "the broker's AWS account has several signed hosted zones named {name}. Delete those \
             that nothing delegates to, which destroys their records."
        ),
    };
    Err(StepError::needs_operator(problem))
}
