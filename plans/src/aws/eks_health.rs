//! What EKS says is wrong with one of its resources.

use aws_sdk_eks::types::{Addon, Cluster, FargateProfile, Nodegroup};
use itertools::Itertools;

pub(crate) trait Issues {
    /// Empty if there are none.
    fn issues(&self) -> String;
}

macro_rules! has_issues {
    ($($resource:ty),*) => {$(
        impl Issues for $resource {
            fn issues(&self) -> String {
                let issues = self.health().into_iter().flat_map(|health| health.issues());
                issues.filter_map(|issue| issue.message()).join(" ")
            }
        }
    )*};
}

has_issues!(Addon, Cluster, FargateProfile, Nodegroup);
