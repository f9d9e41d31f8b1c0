//! Builds topologies from descriptions, as an author's binary does.

use gale_topology::{CheckOptions, Description, Draft, DraftComponent, Edge, Grouping, Kind, Role, Topology, check};

use crate::catalogue::Types;

/// A component's id, the ids that it reads (none for a spout), and its description.
pub type Node<'a> = (&'a str, &'a [&'a str], Description);

pub fn draft<'a>(nodes: impl IntoIterator<Item = Node<'a>>) -> Draft {
    let mut draft = Draft::new("test");
    for (id, inputs, description) in nodes {
        let role = if inputs.is_empty() { Role::Spout } else { Role::Bolt };
        draft.components.push(DraftComponent::new(id, role, Kind::Code(description)));
        draft.edges.extend(inputs.iter().map(|&from| {
            Edge { from: from.into(), stream: "default".into(), to: id.into(), grouping: Grouping::Shuffle }.into()
        }));
    }
    draft
}

pub fn checked(draft: Draft) -> Result<Topology, String> {
    let checked = check(draft, &CheckOptions::default(), &Types);
    checked.map(|checked| checked.topology).map_err(|problems| problems.to_string())
}
