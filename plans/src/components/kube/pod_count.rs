//! How many pods a part of the cluster runs.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct PodCount {
    pub on_each_node: u32,
    pub in_each_cluster: u32,
}

impl PodCount {
    /// None unless the part `is_installed`.
    pub fn of(is_installed: bool, on_each_node: u32, in_each_cluster: u32) -> Self {
        if is_installed { Self { on_each_node, in_each_cluster } } else { Self::default() }
    }

    pub fn sum(parts: &[Self]) -> Self {
        Self {
            on_each_node: parts.iter().map(|part| part.on_each_node).sum(),
            in_each_cluster: parts.iter().map(|part| part.in_each_cluster).sum(),
        }
    }
}
