//! Tokens that a cluster has and the database does not know, as after a restore from a backup.

use std::time::Duration;

use eks_broker_catalog::quoted;
use eks_broker_plans::{AccessError, Problem, ProblemKind, Token, TokenName};
use itertools::Itertools;

use super::access::PATIENCE;
use super::{Outcome, Runner};
use crate::model::{ClusterId, StoredCluster, steps};
use crate::text;

pub(crate) const NONE_UNKNOWN: &str = "The cluster has no token that the database does not know.";
/// An API that does not answer shows in the rest of the check.
const CHECK_PATIENCE: Duration = Duration::from_secs(3);

impl Runner {
    /// The database is read before and after, since a binding may come or go meanwhile.
    async fn unknown_tokens(
        &self,
        cluster_id: &ClusterId,
        cluster: &StoredCluster,
        may_repair: bool,
    ) -> Result<Vec<Token>, AccessError> {
        let before = self.binding_records(cluster_id).await?;
        let patience = if may_repair { PATIENCE } else { CHECK_PATIENCE };
        let mut tokens = self.cloud.tokens(&cluster.identity, may_repair, patience).await?;
        let after = self.binding_records(cluster_id).await?;
        let known = before.into_iter().chain(after);
        let known = known.map(|it| TokenName::of_binding(&it.id)).collect_vec();
        tokens.retain(|token| !known.contains(&token.name));
        Ok(tokens)
    }

    pub(super) async fn unknown_tokens_problem(
        &self,
        cluster_id: &ClusterId,
        cluster: &StoredCluster,
    ) -> Option<Problem> {
        let unknown = self.unknown_tokens(cluster_id, cluster, false).await.ok()?;
        (!unknown.is_empty()).then(|| Problem {
            step: steps::UNKNOWN_TOKENS.to_owned(),
            kind: ProblemKind::Refused,
            message: format!(
                "the cluster has tokens that the broker's database does not know: {}. Its operator \
                 can take them back with `eks-broker recover`, or end every token with \
                 `eks-broker revoke {} --all`.",
                named(&unknown),
                cluster.identity.name
            ),
        })
    }

    pub(super) async fn revoke_unknown(
        &self,
        cluster_id: &ClusterId,
        cluster: &StoredCluster,
    ) -> Outcome {
        let revoked = async {
            let unknown = self.unknown_tokens(cluster_id, cluster, true).await?;
            if unknown.is_empty() {
                return Ok(NONE_UNKNOWN.to_owned());
            }
            let names = unknown.iter().map(|it| it.name.clone()).collect_vec();
            self.cloud.revoke(&cluster.identity, &names, PATIENCE).await?;
            Ok::<_, AccessError>(format!("These are revoked: {}.", named(&unknown)))
        };
        match revoked.await {
            Ok(message) => Outcome::Succeeded(message),
            Err(error) => Outcome::Later(format!("The revocation is pending: {error}")),
        }
    }
}

fn named(tokens: &[Token]) -> String {
    let name = |token: &Token| match &token.binding {
        Some(binding) => format!("binding {}", quoted(&binding.id)),
        None => token.name.to_string(),
    };
    text::short_list(tokens.iter().map(name))
}
