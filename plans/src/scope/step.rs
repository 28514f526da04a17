//! The engine's types, as the steps of a cluster use them.

use eks_broker_engine as engine;
use eks_broker_engine::Phase;
use serde::{Deserialize, Serialize};

use super::error::StepError;

pub(crate) type Change = engine::Change<StepError>;
pub(crate) type Seen<O> = engine::Seen<O, StepError>;
pub(crate) type Observed<O> = engine::Observed<O, StepError>;
pub type Progress = engine::Progress<Stage>;
pub type StepTime = engine::StepTime<Stage>;

/// The part of an operation that users see. Only `Preflight` orders anything: it comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Stage {
    Preflight,
    Aws,
    K8s,
    Verify,
}

impl engine::Stage for Stage {
    fn phase(self) -> Phase {
        match self {
            Self::Preflight => Phase::Check,
            Self::Aws | Self::K8s => Phase::Apply,
            Self::Verify => Phase::Confirm,
        }
    }
}
