//! Bringing the database level with what one cluster says of itself.
//!
//! Each function writes its mends and says what they were. The caller commits, or only shows them.

use std::time::Duration;

use eks_broker_catalog::{ChangedValue, quoted};
use eks_broker_plans::{
    Attempt, BindingRecord, Cluster, ClusterRecord, Recorded, Token, TokenName,
};
use serde::Serialize;

use super::{Caller, living_instance};
use crate::model::labels;
use crate::model::{
    BindingAttributes, Grantee, Instance, InstanceAttributes, Kind, Labels, Phase, State, Task,
};
use crate::runner::adopt_spec;
use crate::store::{Keeper, NewOperation, StoreError, Writer};

type Result<T> = std::result::Result<T, StoreError>;

/// Commands print these names, which makes them a promise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Gap {
    MissingInstance,
    StaleInstance,
    DeletedInstance,
    MissingBinding,
    DeletedBinding,
    /// The rest need the operator.
    UnknownToken,
    NoRecord,
    Conflict,
    Unreadable,
}

impl Gap {
    pub(crate) fn is_mendable(self) -> bool {
        !matches!(
            self,
            Self::UnknownToken | Self::NoRecord | Self::Conflict | Self::Unreadable
        )
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct Finding {
    pub kind: Gap,
    pub cluster: String,
    pub instance_id: Option<String>,
    pub binding_id: Option<String>,
    pub detail: String,
    pub changed_values: Vec<ChangedValue>,
}

pub(crate) struct Recovery<'a> {
    pub cluster: &'a Cluster,
    /// From the tags of its resources.
    pub labels: &'a Labels,
    pub caller: &'a Caller,
}

impl Recovery<'_> {
    pub(crate) fn finding(&self, kind: Gap, instance_id: Option<&str>, detail: String) -> Finding {
        Finding {
            kind,
            cluster: self.cluster.name.clone(),
            instance_id: instance_id.map(str::to_owned),
            binding_id: None,
            detail,
            changed_values: Vec::new(),
        }
    }

    /// `bound` are the bindings whose binds had succeeded before the cluster was read.
    pub(crate) async fn level(
        &self,
        writer: &mut Writer,
        found: &Recorded,
        bound: &[String],
    ) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        if let Some((record, receipt)) = &found.record {
            let resources = found.resources.as_ref();
            findings.extend(
                self.restore_instance(writer, record, receipt, resources)
                    .await?,
            );
        }
        match writer.keeper(&self.cluster.name).await? {
            Some(Keeper {
                cluster_id,
                instance_id: Some(id),
                ..
            }) => {
                let bindings = Bindings {
                    of: self,
                    instance_id: &id,
                    cluster_id: &cluster_id,
                };
                findings.extend(bindings.level(writer, &found.tokens, bound).await?);
            }
            None if found.record.is_none() => findings.push(self.unrecorded()),
            _ => {}
        }
        Ok(findings)
    }

    pub(crate) fn unrecorded(&self) -> Finding {
        let name = &self.cluster.name;
        let instance_id = self.labels.get(labels::INSTANCE_ID);
        let advice = match instance_id {
            Some(_) => {
                "It is older than records, or was never ready. Repeat its create with the \
                same id, plan and parameters, or"
            }
            None => "It is an unused cluster of a warm pool. You can",
        };
        let detail =
            format!("{advice} destroy it and its data: eks-broker orphans --delete {name}");
        self.finding(Gap::NoRecord, instance_id.map(String::as_str), detail)
    }

    /// For a cluster of which AWS has nothing left.
    pub(crate) async fn bury(&self, writer: &mut Writer) -> Result<Option<Finding>> {
        let keeper = writer.keeper(&self.cluster.name).await?;
        let Some(id) = keeper.and_then(|keeper| keeper.instance_id) else {
            return Ok(None);
        };
        let instance = writer.existing_instance(&id).await?;
        if !matches!(instance.phase, Phase::Ready | Phase::Updating) {
            return Ok(None);
        }
        let detail = "AWS has nothing of it any more.";
        let operation_id = self
            .done(writer, &instance.cluster_id, &id, Task::Deprovision, detail)
            .await?;
        writer.set_latest_operation(&id, &operation_id).await?;
        writer.mark_cluster_deleted(&instance.cluster_id).await?;
        writer.end_revocations(&self.cluster.name).await?;
        Ok(Some(self.finding(
            Gap::DeletedInstance,
            Some(&id),
            detail.to_owned(),
        )))
    }

    async fn restore_instance(
        &self,
        writer: &mut Writer,
        record: &ClusterRecord,
        receipt: &Attempt,
        resources: Option<&Attempt>,
    ) -> Result<Option<Finding>> {
        let (id, spec) = (&record.instance.id, &record.spec);
        let keeper = writer.keeper(&self.cluster.name).await?;
        let is_pooled = keeper.as_ref().is_some_and(|it| it.pool_name.is_some());
        let stored_id = keeper.map(|it| it.cluster_id);
        let living = living_instance(writer, id).await?;
        let mut before = None;
        if let Some(cluster_id) = &stored_id {
            let attempts = writer.attempts(cluster_id).await?;
            let is_known = (attempts.iter())
                .any(|it| (&it.step, &it.change) == (&receipt.step, &receipt.change));
            let running = writer.running_on(cluster_id).await?;
            let stored = writer.cluster(cluster_id).await?;
            // A deletion that someone asked for goes on, unless it waits on the protection. That of
            // a pool keeps off a cluster in use, and nobody asked for it.
            let is_deleting = running.is_some_and(|it| it.task == Task::Deprovision)
                && stored.identity.account.is_some()
                && !is_pooled;
            if is_known || is_deleting && !spec.deletion_protection {
                return Ok(None);
            }
            before = stored.spec;
        }
        if let Some(other) = living
            .as_ref()
            .filter(|it| Some(&it.cluster_id) != stored_id.as_ref())
        {
            let other_cluster = writer.cluster(&other.cluster_id).await?.identity;
            if other_cluster.account.is_some() || other.phase == Phase::Creating {
                let detail = format!(
                    "The database has this instance on another cluster, {}. Delete the instance, \
                     which destroys that one, and recover again.",
                    other_cluster.name
                );
                return Ok(Some(self.finding(Gap::Conflict, Some(id), detail)));
            }
            writer.mark_cluster_deleted(&other.cluster_id).await?;
        }

        for sweep in writer.running(&self.cluster.name, Kind::Sweep).await? {
            writer
                .stop_operation(&sweep, State::Failed, STOPPED)
                .await?;
        }
        let cluster_id = match stored_id {
            Some(cluster_id) => cluster_id,
            None => writer.add_cluster(self.cluster, &spec.subdomain).await?,
        };
        let notes = Vec::from_iter([receipt].into_iter().chain(resources));
        writer
            .restore_cluster(&cluster_id, self.cluster, &spec.subdomain, &notes)
            .await?;
        adopt_spec(writer, &cluster_id, spec).await?;
        let stale = living.filter(|it| it.cluster_id == cluster_id).and(before);
        let (kind, detail) = match stale {
            Some(_) => (
                Gap::StaleInstance,
                "The cluster has later settings than the database.",
            ),
            None => (Gap::MissingInstance, "The database lacks it."),
        };
        let changed_values = stale.map(|it| it.changes_to(spec)).unwrap_or_default();
        let domain = spec.domain(&self.cluster.parent_zone);
        let description = format!("Recovered from its cluster's record, at {domain}.");
        let operation_id = self
            .done(writer, &cluster_id, id, Task::Recover, &description)
            .await?;
        writer
            .set_changed_values(&operation_id, &changed_values)
            .await?;
        let recorded = record.instance.clone();
        let instance = Instance {
            cluster_id,
            operation_id,
            attributes: InstanceAttributes {
                service_id: recorded.service_id,
                plan_id: recorded.plan_id,
                organization_guid: recorded.organization_guid,
                space_guid: recorded.space_guid,
                parameters: recorded.parameters,
            },
            labels: self.labels.clone(),
            maintenance_version: recorded.maintenance_version,
            phase: Phase::Ready,
        };
        writer.restore_instance(id, &instance).await?;
        Ok(Some(Finding {
            changed_values,
            ..self.finding(kind, Some(id), format!("{detail} It serves {domain}."))
        }))
    }

    /// Stores an operation that has succeeded, in the place of any that runs on the cluster.
    async fn done(
        &self,
        writer: &mut Writer,
        cluster_id: &str,
        instance_id: &str,
        task: Task,
        description: &str,
    ) -> Result<String> {
        if let Some(running) = writer.running_on(cluster_id).await? {
            writer
                .stop_operation(&running.id, State::Failed, STOPPED)
                .await?;
        }
        let operation = NewOperation {
            cluster_id,
            instance_id: Some(instance_id),
            task,
            description,
            requested_by: self.caller.identity.as_deref(),
            delay: Duration::ZERO,
        };
        writer.add_succeeded_operation(operation).await
    }
}

const STOPPED: &str = "Stopped, because the instance was recovered from its cluster.";

struct Bindings<'a> {
    of: &'a Recovery<'a>,
    instance_id: &'a str,
    cluster_id: &'a str,
}

impl Bindings<'_> {
    fn finding(&self, kind: Gap, binding_id: Option<&str>, detail: String) -> Finding {
        Finding {
            binding_id: binding_id.map(str::to_owned),
            ..self.of.finding(kind, Some(self.instance_id), detail)
        }
    }

    async fn level(
        &self,
        writer: &mut Writer,
        tokens: &[Token],
        bound: &[String],
    ) -> Result<Vec<Finding>> {
        let (known, mut findings) = (writer.binding_records(self.cluster_id).await?, Vec::new());
        // One that was bound before the cluster was read may have been unbound since.
        let ids = known.iter().map(|it| &it.id).chain(bound);
        let names: Vec<_> = ids.map(|id| TokenName::of_binding(id)).collect();
        for token in tokens.iter().filter(|token| !names.contains(&token.name)) {
            findings.push(match &token.binding {
                Some(record) => self.restore(writer, record, token).await?,
                None => {
                    let detail = format!(
                        "{} has no record, so its binding's id is not known. The platform can still \
                         unbind it. To end every token: eks-broker revoke {} --all",
                        token.name, self.of.cluster.name
                    );
                    self.finding(Gap::UnknownToken, None, detail)
                }
            });
        }
        for id in bound {
            let has_token = tokens.iter().any(|it| it.name == TokenName::of_binding(id));
            let stored = writer.binding(self.cluster_id, id).await?;
            if !has_token && stored.is_some_and(|it| !it.unbound && it.state == State::Succeeded) {
                writer.mark_unbound(self.cluster_id, id).await?;
                let detail = format!("The cluster no longer has the token of {}.", quoted(id));
                findings.push(self.finding(Gap::DeletedBinding, Some(id), detail));
            }
        }
        Ok(findings)
    }

    async fn restore(
        &self,
        writer: &mut Writer,
        record: &BindingRecord,
        token: &Token,
    ) -> Result<Finding> {
        let grantee = Grantee {
            binding_id: record.id.clone(),
            spec: record.spec.clone(),
        };
        let bind = NewOperation {
            cluster_id: self.cluster_id,
            instance_id: Some(self.instance_id),
            task: Task::Bind(grantee.clone()),
            description: "Recovered from the cluster.",
            requested_by: record.requested_by.as_deref(),
            delay: Duration::ZERO,
        };
        let operation_id = writer.add_succeeded_operation(bind).await?;
        let attributes = BindingAttributes {
            service_id: record.service_id.clone(),
            plan_id: record.plan_id.clone(),
            app_guid: record.app_guid.clone(),
            parameters: record.parameters.clone(),
            predecessor_id: record.predecessor_id.clone(),
        };
        writer
            .put_binding(self.cluster_id, &operation_id, &grantee, &attributes)
            .await?;
        if let Some(created_at) = token.created_at {
            writer
                .backdate_binding(self.cluster_id, &record.id, created_at)
                .await?;
        }
        let (id, spec) = (quoted(&record.id), &record.spec);
        let detail = format!(
            "The database lacks {id}, which is {} in {}.",
            spec.role, spec.namespace
        );
        Ok(self.finding(Gap::MissingBinding, Some(&record.id), detail))
    }
}
