//! Which nodes a node's gateways probe as a whole.

use std::collections::BTreeSet;

use kafila_model::{Node, NodeId, Snapshot};

use crate::Probes;

/// Enough that one of them is likely to answer, unless the gateway itself is cut off.
const WITNESSES: usize = 3;

/// The nodes that the live gateways on `node` cannot reach.
pub fn lost_nodes(snapshot: &Snapshot, node: NodeId) -> impl Iterator<Item = NodeId> {
    let live = snapshot.allocations_on(node).filter(|it| !snapshot.has_ended(it.id));
    let reports = live.filter_map(|allocation| snapshot.report(allocation.id));
    reports.flat_map(|report| report.unreachable_since.keys().copied())
}

/// Nothing, while every path is good.
pub fn probes(snapshot: &Snapshot, node: NodeId) -> Probes {
    let lost = BTreeSet::from_iter(lost_nodes(snapshot, node));
    let at_tunnel = |node: &Node| Some((node.info.id, node.info.tunnel?));
    let mut probes = Probes::from_iter(lost.iter().filter_map(|id| at_tunnel(snapshot.node(*id)?)));
    if probes.is_empty() {
        return probes;
    }
    // A witness that fails is lost too, and is not replaced: a gateway that is cut off would
    // otherwise work through the whole cluster.
    let others = snapshot.nodes().filter(|other| other.is_ready() && other.info.id != node);
    probes.extend(others.filter_map(|other| at_tunnel(other)).take(WITNESSES));
    probes
}
