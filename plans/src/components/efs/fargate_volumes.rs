//! Fargate cannot provision volumes, so it gets a stock of them in the file system.
//!
//! The stock has numbered places, each filled by an access point and its PersistentVolume. Only
//! the operation that made an access point gives it a volume, and only once. So no directory is
//! offered twice, even if its volume or the broker's database is lost.

use std::collections::BTreeMap;

use aws_sdk_efs::types::LifeCycleState;
use eks_broker_catalog::ClusterSpec;
use eks_broker_engine::{Attempt, ChangeKey, Effect, ErrorKind};
use k8s_openapi::api::core::v1::{
    CSIPersistentVolumeSource, PersistentVolume, PersistentVolumeSpec,
};
use k8s_openapi::api::storage::v1::{CSIDriver, CSIDriverSpec, StorageClass};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::ResourceExt;

use super::efs_driver::{self, CLASS, DRIVER};
use super::file_system::{self, FileSystem};
use crate::components::kube::parts::{named, pairs};
use crate::components::kube::{Kube, Object, in_use, objects};
use crate::scope::{Change, Observed, Seen, StepContext, StepError, strings};

/// The first places have no class, as a claim with `storageClassName: ""` requires.
const CLASSLESS: usize = 4;

pub(crate) fn size(spec: &ClusterSpec) -> usize {
    CLASSLESS + 8 + 2 * spec.namespaces.len()
}

#[derive(Clone, Debug)]
pub(crate) struct Stock {
    points: Vec<Point>,
    /// Only in a preview are some still to be made.
    is_whole: bool,
}

#[derive(Clone, Debug)]
struct Point {
    id: String,
    place: usize,
    /// How many had the place before it.
    round: usize,
    state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// Yet to get its volume.
    New,
    Free,
    Claimed,
    /// Its claim is gone, and its volume shows an administrator whose files these were.
    Released,
    /// Its volume is gone or going.
    Spent,
}

/// It is stored data, as the end of the access point's client token.
fn purpose(place: usize, round: usize) -> String {
    match round {
        0 => format!("volume-{place}"),
        _ => format!("volume-{place}-{round}"),
    }
}

fn place_and_round(token: &str) -> Option<(usize, usize)> {
    let (_, numbers) = token.split_once("-volume-")?;
    let (place, round) = numbers.split_once('-').unwrap_or((numbers, "0"));
    Some((place.parse().ok()?, round.parse().ok()?))
}

fn state_of(volume: &PersistentVolume) -> State {
    match volume.status.as_ref().and_then(|it| it.phase.as_deref()) {
        _ if volume.metadata.deletion_timestamp.is_some() => State::Spent,
        Some("Bound") => State::Claimed,
        Some("Released" | "Failed") => State::Released,
        _ => State::Free,
    }
}

fn title(point: &str) -> String {
    format!("PersistentVolume {point}")
}

fn was_offered(history: &[Attempt], point: &str) -> bool {
    let key = format!("apply {}", title(point));
    history.iter().any(|attempt| attempt.change == key)
}

/// The purposes of the access points that would fill the stock. Deleting a claim is no drift, so
/// a repair replaces released volumes only once no other of their class is free.
fn lacking(points: &[Point], size: usize, is_repair: bool) -> Vec<String> {
    let has_free = |place: usize| {
        let same_class = |point: &Point| (point.place > CLASSLESS) == (place > CLASSLESS);
        points.iter().any(|point| same_class(point) && point.state == State::Free)
    };
    let lacks = |place: usize| {
        let here = || points.iter().filter(|point| point.place == place);
        let serves = |it: &Point| matches!(it.state, State::New | State::Free | State::Claimed);
        let last = here().max_by_key(|point| point.round);
        let can_wait = last.is_some_and(|last| last.state == State::Released) && has_free(place);
        if here().any(serves) || is_repair && can_wait {
            return None;
        }
        let round = last.map_or(0, |last| last.round.saturating_add(1));
        Some(purpose(place, round))
    };
    (1..=size).filter_map(lacks).collect()
}

pub(crate) async fn ensure_access_points(
    cx: StepContext,
    (kube, system, size): (Kube, FileSystem, usize),
) -> Observed<Stock> {
    let volumes = efs_driver::volumes(&kube, &system).await?;
    let mut states: BTreeMap<_, _> =
        volumes.iter().map(|volume| (volume.name_any(), state_of(volume))).collect();
    let history = cx.history();
    let mut points = Vec::new();
    let mut is_waiting = false;
    for found in file_system::access_points(&cx, &system.id).await? {
        let token = found.client_token().unwrap_or_default();
        let (Some(id), Some((place, round))) = (found.access_point_id(), place_and_round(token))
        else {
            continue;
        };
        let creation = ChangeKey::create(token);
        let is_new = history.iter().any(|it| it.change == creation.as_str() && cx.is_current(it))
            && !was_offered(&history, id);
        let state = match (states.remove(id), &found.life_cycle_state) {
            (_, Some(LifeCycleState::Deleting | LifeCycleState::Error)) => State::Spent,
            (Some(state), _) => state,
            (None, _) if is_new => State::New,
            (None, _) => State::Spent,
        };
        is_waiting |= found.life_cycle_state == Some(LifeCycleState::Creating);
        cx.check_labels(file_system::TAGGER, Some(id), found.tags());
        points.push(Point { id: id.to_owned(), place, round, state });
    }
    let is_cut_off = |volume: &&PersistentVolume| {
        let name = volume.name_any();
        name.starts_with("fsap-") && states.get(&name) == Some(&State::Claimed)
    };
    if let Some(volume) = volumes.iter().find(is_cut_off) {
        let message = format!(
            "the access point {} of {} is gone, so no pod can mount it. Its files are still in \
             {}. Have the broker's operator copy what you need, then delete the claim.",
            volume.name_any(),
            in_use::claim_of(volume),
            system.id
        );
        return Err(StepError::new(ErrorKind::WouldDestroy, message));
    }
    let is_repair = cx.revision().is_some_and(|by| by.intent.is_repair());
    let changes = lacking(&points, size, is_repair).into_iter();
    let changes = changes.map(|it| file_system::access_point_creation(&cx, &system.id, &it));
    let changes: Vec<_> = changes.collect::<Result<_, _>>()?;
    let is_whole = changes.is_empty();
    if is_whole && is_waiting {
        return Seen::waiting("the file system's access points");
    }
    Seen::after(changes, Stock { points, is_whole })
}

pub(crate) async fn ensure_volumes(
    cx: StepContext,
    (kube, system, stock): (Kube, FileSystem, Stock),
) -> Observed<()> {
    // Without this object a pod waits for ever for its volume to be attached. EKS is not
    // documented to make it in a cluster that starts with no add-ons.
    let driver = Object::new(CSIDriver {
        metadata: named(DRIVER),
        spec: CSIDriverSpec { attach_required: Some(false), ..CSIDriverSpec::default() },
    });
    let class = Object::new(StorageClass {
        metadata: ObjectMeta {
            annotations: pairs([("storageclass.kubernetes.io/is-default-class", "true")]),
            ..named(CLASS)
        },
        provisioner: "kubernetes.io/no-provisioner".to_owned(),
        ..StorageClass::default()
    });
    let live = efs_driver::volumes(&kube, &system).await?;
    let history = cx.history();
    let mut all = vec![driver, class];
    for point in &stock.points {
        match live.iter().find(|volume| volume.name_any() == point.id).map(state_of) {
            Some(State::Spent) => cx.keep_named(&title(&point.id)),
            Some(_) => all.push(volume(&system, point).holding_data(true)),
            None if point.state == State::New && !was_offered(&history, &point.id) => {
                all.push(volume(&system, point));
            }
            None => {}
        }
    }
    let mut changes = objects::changes(&kube, all).await?;
    if !stock.is_whole {
        changes.push(Change::unforeseeable(Effect::Add));
    }
    Seen::after(changes, ())
}

fn volume(system: &FileSystem, point: &Point) -> Object {
    let source = CSIPersistentVolumeSource {
        driver: DRIVER.to_owned(),
        volume_handle: format!("{}::{}", system.id, point.id),
        ..CSIPersistentVolumeSource::default()
    };
    let spec = PersistentVolumeSpec {
        storage_class_name: (point.place > CLASSLESS).then(|| CLASS.to_owned()),
        // EFS has no size. This only has to be more than any claim asks for.
        capacity: Some([("storage".to_owned(), Quantity("1Pi".to_owned()))].into()),
        access_modes: Some(strings(["ReadWriteMany", "ReadWriteOnce", "ReadOnlyMany"])),
        // Kubernetes then binds it to no second claim.
        persistent_volume_reclaim_policy: Some("Retain".to_owned()),
        csi: Some(source),
        ..PersistentVolumeSpec::default()
    };
    Object::new(PersistentVolume { metadata: named(&point.id), spec: Some(spec), status: None })
}

#[cfg(test)]
mod tests {
    use super::State::{Claimed, Free, Released, Spent};
    use super::*;

    /// The classless places are free, and `tokens` are those of the two places after them.
    fn lacking_beside(tokens: &[(&str, State)], is_repair: bool) -> Vec<String> {
        let classless = (1..=CLASSLESS).map(|place| (purpose(place, 0), Free));
        let others = tokens.iter().map(|(end, state)| (end.to_string(), *state));
        let points = classless.chain(others).map(|(end, state)| {
            let (place, round) = place_and_round(&format!("fs-1-{end}")).unwrap();
            Point { id: end, place, round, state }
        });
        lacking(&Vec::from_iter(points), CLASSLESS + 2, is_repair)
    }

    #[test]
    fn a_place_whose_volume_is_gone_gets_an_access_point_that_it_never_had() {
        let spent = [("volume-5", Released), ("volume-5-1", Spent)];
        assert_eq!(lacking_beside(&spent, true), ["volume-5-2", "volume-6"]);
    }

    #[test]
    fn a_released_volume_is_drift_only_once_none_of_its_class_is_free() {
        let beside = |other| [("volume-5", Released), ("volume-6", other)];
        assert_eq!(lacking_beside(&beside(Free), true), [""; 0]);
        assert_eq!(lacking_beside(&beside(Free), false), ["volume-5-1"]);
        assert_eq!(lacking_beside(&beside(Claimed), true), ["volume-5-1"]);
    }
}
