//! Each service's resources that carry the deployment's tags.

use aws_sdk_ec2::types::VolumeState;
use aws_sdk_efs::types::LifeCycleState;
use aws_sdk_kms::types::KeyState;

use super::{Found, ResourceKind as Kind, Search, is_cluster_name};
use crate::aws::iam_role;
use crate::components::control_plane::log_group;
use crate::components::control_plane::retained_logs::Fate;
use crate::components::network::security_group;
use crate::scope::aws_errors::Optional;
use crate::scope::error::StepError;
use crate::scope::tags::{DEPLOYMENT, filter};

type Listing = Result<Vec<Found>, StepError>;

impl Search<'_> {
    pub(super) async fn tagged(self) -> Listing {
        let listings: [_; 8] = tokio::try_join!(
            self.in_ec2(),
            self.file_systems(),
            self.certificates(),
            self.keys(&self.aws.read.kms),
            self.keys(&self.aws.read.dnssec_kms),
            self.roles(),
            self.oidc_providers(),
            self.log_groups(),
        )?
        .into();
        Ok(listings.into_iter().flatten().collect())
    }

    async fn in_ec2(self) -> Listing {
        let (ec2, mut found) = (&self.aws.read.ec2, Vec::new());
        let ours = || filter(&format!("tag:{DEPLOYMENT}"), [self.deployment]);

        let pages = ec2.describe_vpcs().filters(ours()).into_paginator();
        for vpc in pages.items().send().try_collect().await? {
            found.extend(self.ours(Kind::Vpc, vpc.vpc_id(), vpc.tags()));
        }
        let own_vpcs: Vec<_> = found.iter().map(|f| f.resource.id.clone()).collect();
        found.extend(self.in_others_vpcs(&own_vpcs).await?);
        let listed = ec2.describe_addresses().filters(ours()).send().await?;
        for address in listed.addresses() {
            found.extend(self.ours(Kind::ElasticIp, address.allocation_id(), address.tags()));
        }
        let request = ec2.describe_internet_gateways().filters(ours());
        for gateway in request
            .into_paginator()
            .items()
            .send()
            .try_collect()
            .await?
        {
            let id = gateway.internet_gateway_id();
            found.extend(self.ours(Kind::InternetGateway, id, gateway.tags()));
        }
        let request = ec2.describe_launch_templates().filters(ours());
        for template in request
            .into_paginator()
            .items()
            .send()
            .try_collect()
            .await?
        {
            let id = template.launch_template_id();
            found.extend(self.ours(Kind::LaunchTemplate, id, template.tags()));
        }
        let pages = ec2.describe_volumes().filters(ours()).into_paginator();
        for volume in pages.items().send().try_collect().await? {
            if volume.state != Some(VolumeState::Deleted) {
                found.extend(self.ours(Kind::Volume, volume.volume_id(), volume.tags()));
            }
        }
        Ok(found)
    }

    /// The cluster's interfaces there are in its security groups, and go before those.
    async fn in_others_vpcs(self, own: &[String]) -> Listing {
        let is_outside = |vpc_id: Option<&str>| !own.iter().any(|id| Some(&**id) == vpc_id);
        let ours = filter(&format!("tag:{DEPLOYMENT}"), [self.deployment]);
        let groups = security_group::find(self.aws, Some(vec![ours])).await?;
        let mut found: Vec<_> = (groups.iter().filter(|group| is_outside(group.vpc_id())))
            .filter_map(|group| self.ours(Kind::SecurityGroup, group.group_id(), group.tags()))
            .collect();

        let elb = &self.aws.read.elb;
        let pages = elb.describe_load_balancers().into_paginator();
        let balancers = pages.items().send().try_collect().await?.into_iter();
        let balancers = balancers.map(|b| (Kind::LoadBalancer, b.load_balancer_arn, b.vpc_id));
        let pages = elb.describe_target_groups().into_paginator();
        let targets = pages.items().send().try_collect().await?.into_iter();
        let targets = targets.map(|t| (Kind::TargetGroup, t.target_group_arn, t.vpc_id));
        for (kind, arn, vpc_id) in balancers.chain(targets).collect::<Vec<_>>() {
            if let Some(arn) = arn.filter(|arn| arn.contains("/k8s-"))
                && is_outside(vpc_id.as_deref())
                && let request = elb.describe_tags().resource_arns(&arn)
                && let Some(tagged) = request.send().await.optional()?
                && let Some(described) = tagged.tag_descriptions().first()
            {
                found.extend(self.ours(kind, Some(&arn), described.tags()));
            }
        }
        Ok(found)
    }

    async fn file_systems(self) -> Listing {
        let pages = self.aws.read.efs.describe_file_systems().into_paginator();
        let systems = pages.items().send().try_collect().await?;
        Ok((systems.iter())
            .filter(|system| system.life_cycle_state != LifeCycleState::Deleted)
            .filter_map(|s| self.ours(Kind::FileSystem, Some(&s.file_system_id), s.tags()))
            .collect())
    }

    async fn certificates(self) -> Listing {
        let (acm, mut found) = (&self.aws.read.acm, Vec::new());
        let under_parent = format!(".{}", self.parent_zone);
        let pages = acm.list_certificates().into_paginator();
        for summary in pages.items().send().try_collect().await? {
            if (summary.domain_name()).is_some_and(|domain| domain.ends_with(&under_parent))
                && let Some(arn) = summary.certificate_arn()
                && let request = acm.list_tags_for_certificate().certificate_arn(arn)
                && let Some(tagged) = request.send().await.optional()?
            {
                found.extend(self.ours(Kind::Certificate, Some(arn), tagged.tags()));
            }
        }
        Ok(found)
    }

    /// Reads every key's tags, since one may have no alias yet.
    async fn keys(self, kms: &aws_sdk_kms::Client) -> Listing {
        let mut found = Vec::new();
        let pages = kms.list_keys().limit(1000).into_paginator();
        for key in pages.items().send().try_collect().await? {
            let Some(id) = key.key_id() else { continue };
            let tags = kms.list_resource_tags().key_id(id).into_paginator();
            if let Some(tags) = tags.items().send().try_collect().await.unless_hidden()?
                && let Some(ours) = self.ours(Kind::Key, key.key_arn(), &*tags)
                && let Some(described) = kms.describe_key().key_id(id).send().await.optional()?
                // No more can be done for a key than to schedule its deletion.
                && (described.key_metadata)
                    .is_some_and(|key| key.key_state != Some(KeyState::PendingDeletion))
            {
                found.push(ours);
            }
        }
        Ok(found)
    }

    async fn roles(self) -> Listing {
        let mut found = Vec::new();
        for role in iam_role::named_like(self.aws, |name| name.starts_with("k8s-")).await? {
            found.extend(self.ours(Kind::Role, Some(&role.role_name), role.tags()));
        }
        Ok(found)
    }

    async fn oidc_providers(self) -> Listing {
        let (iam, mut found) = (&self.aws.read.iam, Vec::new());
        let listed = iam.list_open_id_connect_providers().send().await?;
        for provider in listed.open_id_connect_provider_list() {
            if let Some(arn) = provider.arn().filter(|arn| arn.contains("eks."))
                && let request = iam.get_open_id_connect_provider()
                && let request = request.open_id_connect_provider_arn(arn)
                && let Some(provider) = request.send().await.optional()?
            {
                found.extend(self.ours(Kind::OidcProvider, Some(arn), provider.tags()));
            }
        }
        Ok(found)
    }

    async fn log_groups(self) -> Listing {
        let (logs, mut found) = (&self.aws.read.logs, Vec::new());
        let request = logs
            .describe_log_groups()
            .log_group_name_prefix("/aws/eks/k8s-");
        for group in request
            .into_paginator()
            .items()
            .send()
            .try_collect()
            .await?
        {
            // The broker's policy lets it read the tags of no others.
            if let Some(name) = group.log_group_name()
                && name.split('/').nth(3).is_some_and(is_cluster_name)
                && let request = logs.list_tags_for_resource()
                && let request = request.resource_arn(log_group::arn(&group)?)
                && let Some(tagged) = request.send().await.optional()?
            {
                let kind = match Fate::of(tagged.tags()) {
                    Fate::GoesWithInstance => Kind::LogGroup,
                    Fate::Undecided | Fate::ToBeRetained | Fate::Retained(_) => {
                        Kind::RetainedLogGroup
                    }
                };
                found.extend(self.ours(kind, Some(name), tagged.tags()));
            }
        }
        Ok(found)
    }
}
