//! One example's instance, from its provision to its deletion.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use eks_broker_catalog::{Example, Parameters};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{Instant, sleep, timeout};

use super::cluster::Binding;
use super::{Chosen, Report};
use crate::cli::client::api::{Broker, Id, Reply, Resource};
use crate::cli::client::marketplace::{Catalog, PlanIds};
use crate::cli::client::wait::{LONGEST_OUTAGE, LONGEST_PAUSE, Operation, WaitFlag};
use crate::cli::progress::note;

const PROTECTION: &str = "deletion_protection";
/// The organization and the space that the broker is told of.
const OWNER: &str = "run-examples";

pub(super) struct Lifecycle<'a> {
    broker: &'a Broker,
    example: &'a Example,
    parameters: Parameters,
    ids: PlanIds,
    /// New for each run, so that the deletion can reach nobody else's instance.
    instance: Id,
}

impl<'a> Lifecycle<'a> {
    pub(super) fn new(
        broker: &'a Broker,
        offered: &Catalog,
        chosen: &Chosen<'a>,
        more: &Parameters,
    ) -> Result<Self> {
        let ids = offered.service(&chosen.service.id);
        let ids = ids.and_then(|service| service.plan(&chosen.plan.id));
        let mut parameters = chosen.example.provision_params.clone();
        parameters.extend(more.clone());
        Ok(Self {
            broker,
            example: chosen.example,
            parameters,
            ids: ids
                .context("the broker's EKS_BROKER_PAK must be this pak, and the plan not hidden")?,
            instance: Id(format!("example-{:.13}", uuid::Uuid::new_v4().to_string())),
        })
    }

    pub(super) async fn run(
        &self,
        limit: Duration,
        interruptions: &mut Interruptions,
        report: &mut Report<'_>,
    ) {
        if let Err(why) = interruptions.bound(limit, self.exercise()).await {
            note(
                "The example has not passed. Its instance is deleted now; interrupt to stop waiting.",
            );
            report.problems.push(format!("{why:#}"));
        }
        // Bindings go with their instance.
        if let Err(why) = interruptions.bound(limit, self.deprovision()).await {
            report.problems.push(format!("deprovision: {why:#}"));
            report.left_behind = Some(self.instance.to_string());
        }
    }

    async fn exercise(&self) -> Result<()> {
        note(&format!("Creating {}", self.instance));
        let instance = Resource::instance(&self.instance);
        let mut body = self.body(&self.parameters);
        body["organization_guid"] = OWNER.into();
        body["space_guid"] = OWNER.into();
        self.change(Method::PUT, &instance, &body).await.context("provision")?;

        let Some(parameters) = &self.example.bind_params else {
            return Ok(());
        };
        note("Binding");
        let resource = Resource::binding(&self.instance, &Id(format!("{}-key", self.instance)));
        let binding = match self.bind(&resource, parameters).await {
            Err(why) if self.example.bind_can_fail => {
                note(&format!("The bind failed, as the example allows: {why:#}"));
                return Ok(());
            }
            bound => bound.context("bind")?,
        };
        note("Listing pods with the binding's token");
        let cluster = binding.cluster().context("bind")?;
        cluster.answers(StatusCode::OK).await.context("using the credentials")?;

        note("Unbinding");
        let reply = self.ask_to_delete(&resource).await.context("unbind")?;
        self.await_deletion(&resource, &reply).await.context("unbind")?;
        let refused = cluster.answers(StatusCode::UNAUTHORIZED).await;
        refused.context("checking that the unbind revoked the token")
    }

    async fn bind(&self, resource: &Resource, parameters: &Parameters) -> Result<Binding> {
        let body = self.body(parameters);
        let reply = self.change(Method::PUT, resource, &body).await?;
        match reply.status {
            StatusCode::ACCEPTED => self.broker.get(resource).await?.read(),
            _ => reply.read(),
        }
    }

    async fn deprovision(&self) -> Result<()> {
        note(&format!("Deleting {}", self.instance));
        let instance = Resource::instance(&self.instance);
        let mut reply = self.ask_to_delete(&instance).await?;
        if !reply.status.is_success() && reply.failure().to_string().contains(PROTECTION) {
            let body = self.body(&Parameters::from_iter([(PROTECTION.into(), false.into())]));
            self.change(Method::PATCH, &instance, &body).await?;
            reply = self.ask_to_delete(&instance).await?;
        }
        self.await_deletion(&instance, &reply).await
    }

    fn body(&self, parameters: &Parameters) -> Value {
        let ids = &self.ids;
        json!({"service_id": ids.service_id, "plan_id": ids.plan_id, "parameters": parameters})
    }

    /// Gives the first reply, once the operation has succeeded.
    async fn change(&self, method: Method, resource: &Resource, body: &Value) -> Result<Reply> {
        let request = self.broker.change(method, resource).json(body);
        let reply = self.broker.send(request).await?;
        let operation = Operation::change(self.broker, resource, &self.ids);
        let outcome = operation.outcome(&reply, &WaitFlag::default()).await?;
        outcome.check()?;
        Ok(reply)
    }

    /// Waits for a broker that is away, since what is not deleted bills.
    async fn ask_to_delete(&self, resource: &Resource) -> Result<Reply> {
        let deadline = Instant::now() + LONGEST_OUTAGE;
        loop {
            let request = self.broker.change(Method::DELETE, resource);
            let reply = self.broker.send(request.query(&self.ids)).await;
            if reply.as_ref().is_ok_and(|reply| !reply.is_outage()) || Instant::now() > deadline {
                return reply;
            }
            sleep(LONGEST_PAUSE).await;
        }
    }

    async fn await_deletion(&self, resource: &Resource, reply: &Reply) -> Result<()> {
        let operation = Operation::deletion(self.broker, resource, Some(&self.ids));
        operation.outcome(reply, &WaitFlag::default()).await?.check()
    }
}

/// Ctrl-C, a closed terminal, or a CI job's cancellation. Each ends one wait, not the process.
pub(super) struct Interruptions {
    signals: [Signal; 3],
    any: bool,
}

impl Interruptions {
    pub(super) fn listen() -> Result<Self> {
        let signals = [
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
            signal(SignalKind::hangup())?,
        ];
        Ok(Self { signals, any: false })
    }

    pub(super) fn any(&self) -> bool {
        self.any
    }

    async fn bound(
        &mut self,
        limit: Duration,
        work: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let [interrupt, terminate, hangup] = &mut self.signals;
        tokio::select! {
            ended = timeout(limit, work) => {
                return ended.unwrap_or_else(|_| Err(anyhow!("not done within --timeout {limit:?}")));
            }
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
        self.any = true;
        Err(anyhow!("interrupted"))
    }
}
