//! The call trees that the flame graph draws, packed for the page.

use super::super::stacks::{Call, FunctionId, Stacks};
use super::super::view::View;
use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, write::GzEncoder};
use foldhash::HashMap;
use serde::Serialize;
use std::io::Write;

/// The trees are pruned until they have no more than this, so that any page opens quickly.
const MOST_NODES: usize = 4_000_000;
const MOST_PACKED_BYTES: usize = 4_500_000;

/// What `flames.js` reads.
#[derive(Serialize)]
struct Graph {
    is_bytes: bool,
    /// Each function's name, its file, and whether it is the program's own.
    functions: Vec<(String, String, bool)>,
    trees: Vec<Columns>,
}

/// A tree's nodes in preorder, in runs that each go straight down. The first run starts with the
/// root. Lists of like numbers compress best.
#[derive(Default, Serialize)]
struct Columns {
    title: String,
    /// Says what was pruned, if anything was.
    folded: Option<String>,
    /// How many levels each run starts above a child of the node before it.
    rises: Vec<usize>,
    lengths: Vec<usize>,
    /// What each run's last node has apart from its children. No other node has anything.
    values: Vec<i128>,
    /// For each node under the root, which of its caller's callees it is. A function calls few
    /// others, so this takes a bit or two where the function's number would take a dozen.
    choices: Vec<usize>,
    /// The function of each node that is its caller's first call of it.
    new_callees: Vec<usize>,
}

#[derive(Default)]
struct Node {
    function: FunctionId,
    depth: usize,
    /// With its children's.
    total: i128,
}

/// The views' trees, as JSON, gzipped and in base64.
pub(super) fn packed(stacks: &Stacks, views: &[View]) -> Result<String> {
    let sample = views[0].sample_type;
    let trees: Vec<_> = views.iter().map(|view| nodes(stacks, view)).collect();
    let mut totals: Vec<_> = trees.iter().flatten().map(|node| node.total).collect();
    let mut most_nodes = MOST_NODES.min(totals.len());
    loop {
        // Only nodes with more than this are kept.
        let pruned_total = match totals.len() - most_nodes {
            0 => 0,
            excess => *totals.select_nth_unstable(excess - 1).1,
        };
        let mut places = HashMap::default();
        let trees = trees.iter().zip(views).map(|(nodes, view)| Columns {
            title: title(view, nodes[0].total),
            folded: nodes[1..].iter().any(|node| node.total <= pruned_total).then(|| {
                let size = sample.show(pruned_total);
                format!("Frames of up to {size} count towards their callers, and cannot be found.")
            }),
            ..columns(nodes, pruned_total, &mut places)
        });
        let trees = trees.collect();
        let mut functions = vec![Default::default(); places.len()];
        for (function, place) in places {
            let file = stacks.place(Call { function, line: 0 });
            functions[place] = (stacks.name(function), file, stacks.is_own(function));
        }
        let mut gzip = GzEncoder::new(Vec::new(), Compression::new(4));
        gzip.write_all(&serde_json::to_vec(&Graph {
            is_bytes: sample.is_bytes(),
            functions,
            trees,
        })?)?;
        let packed = BASE64_STANDARD.encode(gzip.finish()?);
        if packed.len() <= MOST_PACKED_BYTES {
            return Ok(packed);
        }
        most_nodes =
            (0.9 * most_nodes as f64 * MOST_PACKED_BYTES as f64 / packed.len() as f64) as usize;
    }
}

fn title(view: &View, total: i128) -> String {
    match view.base_total {
        Some(_) => format!("Flame graph of the stacks that grew: {}", view.show(total)),
        None => format!("Flame graph: {} {}", view.show(total), view.label),
    }
}

/// A view's tree in preorder, from its root. Only a positive value has a width, so against a base
/// it has the stacks that grew.
fn nodes(stacks: &Stacks, view: &View) -> Vec<Node> {
    let path = |sample| stacks.calls(sample).iter().rev().map(|call| call.function).collect();
    let mut paths: Vec<(Vec<_>, _)> =
        view.weighted.iter().map(|&(sample, value)| (path(sample), value)).collect();
    paths.sort_unstable();
    let mut nodes = vec![Node::default()];
    // The places of the nodes from the root to the latest one.
    let mut open = vec![0];
    for same in paths.chunk_by(|a, b| a.0 == b.0) {
        let (path, value) = (&same[0].0, same.iter().map(|(_, value)| value).sum::<i128>());
        if value > 0 {
            let shared =
                open[1..].iter().zip(path).take_while(|&(&at, &id)| nodes[at].function == id);
            open.truncate(1 + shared.count());
            for &function in &path[open.len() - 1..] {
                nodes.push(Node { function, depth: open.len(), total: 0 });
                open.push(nodes.len() - 1);
            }
            open.iter().for_each(|&at| nodes[at].total += value);
        }
    }
    nodes
}

/// `places` numbers the functions that the kept nodes have.
fn columns(nodes: &[Node], pruned_total: i128, places: &mut HashMap<FunctionId, usize>) -> Columns {
    let mut columns = Columns::default();
    // Each caller's callees, numbered as they first come. The root is no function.
    let mut callees = HashMap::<Option<FunctionId>, HashMap<FunctionId, usize>>::default();
    // Each kept node's rise, and what it has apart from its children.
    let mut kept = vec![(0, nodes[0].total)];
    let mut open = vec![(0, None)];
    for &Node { function, depth, total } in nodes[1..].iter().filter(|one| one.total > pruned_total)
    {
        let (parent, caller) = open[depth - 1];
        kept[parent].1 -= total;
        kept.push((open.len() - depth, total));
        open.truncate(depth);
        open.push((kept.len() - 1, Some(function)));
        let callees = callees.entry(caller).or_default();
        let (next_choice, next_place) = (callees.len(), places.len());
        columns.choices.push(*callees.entry(function).or_insert_with(|| {
            columns.new_callees.push(*places.entry(function).or_insert(next_place));
            next_choice
        }));
    }
    for run in kept.chunk_by(|&(_, value), &(rise, _)| value == 0 && rise == 0) {
        columns.rises.push(run[0].0);
        columns.lengths.push(run.len());
        columns.values.push(run[run.len() - 1].1);
    }
    columns
}
