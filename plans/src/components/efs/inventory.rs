//! A deployment's file systems.

use aws_sdk_efs::types::LifeCycleState;

use crate::aws::ResourceKind;
use crate::aws::inventory::{Listing, Search};
use crate::scope::list_all;

pub(crate) async fn list(search: Search<'_>) -> Listing {
    let systems = list_all!(search.aws.read.efs.describe_file_systems()).await?;
    Ok(systems
        .iter()
        .filter(|system| system.life_cycle_state != LifeCycleState::Deleted)
        .filter_map(|s| {
            search.ours(ResourceKind::Data("file-system"), Some(&s.file_system_id), s.tags())
        })
        .collect())
}
