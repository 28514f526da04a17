//! Which availability zones and machines the region has for this cluster.

use aws_sdk_ec2::types::{ArchitectureType, InstanceTypeInfo, LocationType};
use eks_broker_catalog::{Architecture, NodePool};
use itertools::Itertools;

use crate::scope::{Observed, Result, Seen, StepContext, StepError, filter, list_all};

/// EKS refuses subnets in these.
pub(crate) const BARRED_ZONE_IDS: [&str; 3] = ["use1-az3", "usw1-az2", "cac1-az3"];

#[derive(Clone, Debug)]
pub(crate) struct Machines {
    /// Those that offer every wanted instance type come first.
    pub zones: Vec<AvailabilityZone>,
    pub pools: Vec<(NodePool, Hardware)>,
}

/// What a pool's instance types come to.
#[derive(Clone, Debug, Default)]
pub(crate) struct Hardware {
    pub architecture: Architecture,
    pub has_nvidia_gpu: bool,
    /// Of the smallest type, since which one EC2 launches is not known.
    pub vcpus: u32,
    /// Of the smallest, with IPv4, where each pod takes one of an interface's addresses.
    pub pods: Option<u32>,
}

impl Hardware {
    fn of(architecture: Architecture, types: &[InstanceTypeInfo]) -> Self {
        let gpus = types.iter().filter_map(InstanceTypeInfo::gpu_info);
        let mut makers = gpus.flat_map(|info| info.gpus()).map(|gpu| gpu.manufacturer());
        let vcpus = types.iter().filter_map(|it| it.v_cpu_info()?.default_v_cpus);
        let pods = types.iter().filter_map(|it| {
            let network = it.network_info()?;
            let addresses = network.ipv4_addresses_per_interface? - 1;
            // Two more, for the pods that are on the host's network.
            u32::try_from(network.maximum_network_interfaces? * addresses + 2).ok()
        });
        Self {
            architecture,
            has_nvidia_gpu: makers.contains(&Some("NVIDIA")),
            vcpus: vcpus.min().unwrap_or_default().unsigned_abs(),
            pods: pods.min(),
        }
    }
}

impl Machines {
    /// Which of a cluster's zones, in their order, a pool's nodes may be placed in.
    pub fn zones_for<'a>(
        &self,
        pool: &NodePool,
        zones: impl IntoIterator<Item = &'a String>,
    ) -> Vec<&'a String> {
        let offered =
            |name: &&String| self.zones.iter().any(|z| z.name == **name && z.offers(pool));
        let most = if pool.single_az { 1 } else { usize::MAX };
        zones.into_iter().filter(offered).take(most).collect()
    }

    pub fn hardware_of(&self, pool: &NodePool) -> Hardware {
        let found = self.pools.iter().find(|(each, _)| each.name == pool.name);
        found.map(|(_, its)| its.clone()).unwrap_or_default()
    }

    /// Fails if a pool could have nodes in none of a cluster's `zones`.
    pub fn check_offered_in<'a>(
        &self,
        zones: impl Iterator<Item = &'a String> + Clone,
    ) -> Result<()> {
        let mut pools = self.pools.iter().map(|(pool, _)| pool);
        match pools.find(|pool| self.zones_for(pool, zones.clone()).is_empty()) {
            Some(pool) => Err(StepError::fatal(format!(
                "none of the cluster's zones ({}) offers all of {}. Choose others.",
                zones.format(", "),
                pool.instance_types_setting()
            ))),
            None => Ok(()),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct AvailabilityZone {
    pub name: String,
    /// Those of the wanted ones that it offers.
    instance_types: Vec<String>,
}

impl AvailabilityZone {
    fn offers(&self, pool: &NodePool) -> bool {
        pool.instance_types.iter().all(|wanted| self.instance_types.contains(wanted))
    }
}

pub(crate) async fn survey(cx: StepContext, pools: Vec<NodePool>) -> Observed<Machines> {
    let ec2 = &cx.aws.read.ec2;
    let listed = ec2
        .describe_availability_zones()
        .filters(filter("zone-type", ["availability-zone"]))
        .filters(filter("state", ["available"]))
        .send()
        .await?;
    let usable = listed.availability_zones().iter();
    let usable = usable.filter(|zone| !BARRED_ZONE_IDS.contains(&zone.zone_id().unwrap_or("")));
    let names: Vec<_> = usable.filter_map(|zone| zone.zone_name()).collect();
    if names.len() < 2 {
        return Err(StepError::needs_operator(format!(
            "EKS needs two availability zones, and {} has {} that it can use. Run the broker in \
             another region.",
            cx.aws.region,
            names.len()
        )));
    }

    let mut hardware = Vec::new();
    let mut offerings = Vec::new();
    for pool in &pools {
        // A filter, unlike the parameter, does not fail on an unknown type.
        let types = || filter("instance-type", &pool.instance_types);
        let known = list_all!(ec2.describe_instance_types().filters(types())).await?;
        let architecture = common_architecture(&cx.aws.region, pool, &known)?;
        hardware.push(Hardware::of(architecture, &known));
        let offered = ec2.describe_instance_type_offerings().filters(types());
        offerings.extend(list_all!(offered.location_type(LocationType::AvailabilityZone)).await?);
    }
    let zones = names.into_iter().map(|name| {
        let here = offerings.iter().filter(|o| o.location() == Some(name));
        let types = here.filter_map(|o| Some(o.instance_type()?.as_str().to_owned()));
        AvailabilityZone { name: name.to_owned(), instance_types: types.collect() }
    });
    let lacking = |zone: &AvailabilityZone| pools.iter().filter(|p| !zone.offers(p)).count();
    let zones: Vec<_> = zones.sorted_by_key(|z| (lacking(z), z.name.clone())).collect();
    if let Some(pool) = pools.iter().find(|pool| !zones.iter().any(|zone| zone.offers(pool))) {
        return Err(StepError::fatal(format!(
            "no availability zone of {} offers all of {} ({}). Choose others.",
            cx.aws.region,
            pool.instance_types_setting(),
            pool.instance_types.join(", ")
        )));
    }
    Ok(Seen::InSync(Machines { zones, pools: pools.into_iter().zip(hardware).collect() }))
}

fn common_architecture(
    region: &str,
    pool: &NodePool,
    known: &[InstanceTypeInfo],
) -> Result<Architecture> {
    let setting = pool.instance_types_setting();
    let architectures = pool.instance_types.iter().map(|name| {
        let is_it =
            |info: &&InstanceTypeInfo| info.instance_type().is_some_and(|t| t.as_str() == name);
        let processor = known.iter().find(is_it).and_then(|info| info.processor_info());
        match processor.map(|processor| processor.supported_architectures()) {
            Some(all) if all.contains(&ArchitectureType::X8664) => Ok(Architecture::Amd64),
            Some(all) if all.contains(&ArchitectureType::Arm64) => Ok(Architecture::Arm64),
            _ => Err(StepError::fatal(format!(
                "{setting} names {name}, which {region} does not offer for Linux nodes. Choose \
                 another, such as m5.large."
            ))),
        }
    });
    let architectures: Vec<_> = architectures.try_collect()?;
    let common = architectures.into_iter().all_equal_value().map_err(|_| {
        StepError::fatal(format!("{setting} mixes x86 and Arm types. Name types of one kind."))
    })?;
    match pool.architecture.filter(|named| *named != common) {
        Some(named) => Err(StepError::fatal(format!(
            "{setting} are {common}, and the pool's architecture is {named}. Make them agree."
        ))),
        None => Ok(common),
    }
}
