//! A graph for people to read.

use std::fmt;

use itertools::Itertools;

use crate::{Effect, Graph, Preview, Scope, StepId};

/// Each step with its edges.
impl<S: Scope> fmt::Display for Graph<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |id: &StepId| &self.nodes[id.0].name;
        for node in &self.nodes {
            writeln!(f, "{} {}", node.stage, node.name)?;
            if !node.inputs.is_empty() {
                let inputs = node.inputs.iter().map(name).unique().join(", ");
                writeln!(f, "    uses {inputs}")?;
            }
            for (reason, edges) in &node.after.iter().chunk_by(|(_, reason)| *reason) {
                let steps = edges.map(|(id, _)| name(id)).join(", ");
                writeln!(f, "    after {steps}: {reason}")?;
            }
            if let Some(source) = &node.head_start_on {
                writeln!(f, "    has a head start on {}", name(source))?;
            }
        }
        Ok(())
    }
}

impl<S: Scope> Graph<S> {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.nodes.iter().map(|node| &*node.name)
    }

    /// A Mermaid flowchart. With a preview, the steps that would act are coloured, and cleanup
    /// is shown only where it would.
    pub fn mermaid(&self, preview: Option<&Preview>) -> String {
        let effect = |name: &str| {
            let changes = preview.iter().flat_map(|preview| &preview.changes);
            changes.filter(|change| change.step == name).map(|change| change.effect).max()
        };
        let shown = |index: usize| {
            let node = &self.nodes[index];
            !node.is_cleanup || effect(&node.name).is_some()
        };
        let mut lines = vec!["flowchart LR".to_owned()];
        for (index, node) in self.nodes.iter().enumerate().filter(|(index, _)| shown(*index)) {
            let class = effect(&node.name).map(|effect| format!(":::{effect}"));
            lines.push(format!("s{index}[\"{}\"]{}", node.name, class.unwrap_or_default()));
            let data = node.inputs.iter().map(|id| (id.0, "-->"));
            let order = node.after.iter().map(|(id, _)| (id.0, "-.->"));
            let edges = data.chain(order).filter(|(source, _)| shown(*source));
            let edges = edges.unique_by(|(source, _)| *source);
            lines.extend(edges.map(|(source, arrow)| format!("s{source} {arrow} s{index}")));
        }
        let colours =
            [(Effect::Add, "#bfe8c8"), (Effect::Change, "#fde9a9"), (Effect::Destroy, "#f9c4c4")];
        lines.extend(
            colours.map(|(effect, fill)| format!("classDef {effect} fill:{fill},color:#000")),
        );
        lines.join("\n    ") + "\n"
    }
}
