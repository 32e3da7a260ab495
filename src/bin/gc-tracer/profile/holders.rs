//! Who holds the memory, and the way to each holder from the code that its user can change.

use super::stacks::{Call, FunctionId, Stacks};
use foldhash::HashMap;
use gc_tracer::profile::reading::Origin;
use std::cmp::Reverse;
use std::hash::Hash;

const MOST_PATHS: usize = 2;
const MOST_NAMED: usize = 2;
/// A path is left out if it has less than one part in this many of the heaviest one's value.
const LIGHTEST_PART: i128 = 10;

/// A sample's place, and its bytes or objects.
pub(super) type Weighted = (usize, i128);

pub(super) struct Holder {
    /// The function, with the line at which it allocated most, or else called most.
    pub call: Call,
    /// What the function allocated itself.
    pub flat: i128,
    /// That, and what all the functions that it called allocated.
    pub cumulative: i128,
}

/// How a part of a holder's memory came to be allocated.
pub(super) struct Path {
    pub value: i128,
    /// The program's own call that is nearest to the holder.
    pub from: Call,
    /// The library's functions between the two on the heaviest stack, from the outermost in.
    pub through: Vec<FunctionId>,
}

/// Every function that has a value, with the highest `flat` first.
pub(super) fn all(stacks: &Stacks, samples: &[Weighted]) -> Vec<Holder> {
    let holder = |function| Holder { call: Call { function, line: 0 }, flat: 0, cumulative: 0 };
    let mut all: Vec<_> = (0..stacks.functions.len() as FunctionId).map(holder).collect();
    // The last sample that each function was counted in, so that a recursive one counts once.
    let mut counted_in = vec![usize::MAX; all.len()];
    // What each line allocated, and what passed through it.
    let mut lines = HashMap::<Call, [i128; 2]>::default();
    for &(sample, value) in samples {
        for (depth, &call) in stacks.calls(sample).iter().enumerate() {
            let place = call.function as usize;
            if std::mem::replace(&mut counted_in[place], sample) != sample {
                all[place].cumulative += value;
                all[place].flat += if depth == 0 { value } else { 0 };
                if call.line > 0 {
                    lines.entry(call).or_default()[depth.min(1)] += value;
                }
            }
        }
    }
    let mut lines: Vec<_> = lines.into_iter().collect();
    lines.sort_unstable_by_key(|&(call, values)| (values.map(i128::abs), Reverse(call)));
    lines.into_iter().for_each(|(call, _)| all[call.function as usize].call = call);
    all.retain(|holder| holder.flat != 0 || holder.cumulative != 0);
    // What shrank comes after what grew, and before the functions that only call others.
    all.sort_by_key(|one| {
        let function = stacks.function(one.call.function);
        (one.flat == 0, Reverse((one.flat, one.cumulative)), &function.name, &function.file)
    });
    all
}

/// The heaviest ways from the program's own code to where `holder` allocated.
pub(super) fn paths(stacks: &Stacks, samples: &[Weighted], holder: FunctionId) -> Vec<Path> {
    let ways = samples.iter().filter_map(|&(sample, value)| {
        let (_, outer) =
            stacks.calls(sample).split_first().filter(|(one, _)| one.function == holder)?;
        let is_caller = |call: &Call| call.function != holder && stacks.is_own(call.function);
        let depth = outer.iter().position(is_caller)?;
        Some((outer[depth], &outer[..depth], value))
    });
    let callers = heaviest_first(ways.clone().map(|(from, _, value)| (from, value)));
    let least = callers.first().map_or(0, |(_, value)| value.abs() / LIGHTEST_PART);
    let callers = callers.into_iter().take(MOST_PATHS).filter(|(_, value)| value.abs() >= least);
    let path = |(from, value)| {
        let ways = ways.clone().filter(|way| way.0 == from);
        let (between, _) = heaviest_first(ways.map(|(_, between, value)| (between, value)))[0];
        let mut through: Vec<_> = between.iter().rev().map(|call| call.function).collect();
        through.retain(|&id| id != holder && stacks.function(id).origin != Origin::Plumbing);
        through.dedup();
        Path { value, from, through }
    };
    callers.map(path).collect()
}

/// Sums the values of each key, and leaves out those that come to nothing.
fn heaviest_first<K: Copy + Hash + Ord>(values: impl Iterator<Item = (K, i128)>) -> Vec<(K, i128)> {
    let mut sums = HashMap::<K, i128>::default();
    values.for_each(|(key, value)| *sums.entry(key).or_default() += value);
    let mut sums: Vec<_> = sums.into_iter().filter(|&(_, value)| value != 0).collect();
    sums.sort_unstable_by_key(|&(key, value)| (Reverse(value.abs()), key));
    sums
}

impl Path {
    /// Names the first library functions that it leads through, if there are any.
    pub(super) fn describe_through(&self, stacks: &Stacks) -> Option<String> {
        let names: Vec<_> =
            self.through.iter().take(MOST_NAMED).map(|&id| stacks.name(id)).collect();
        let more = match self.through.len() - names.len() {
            0 => String::new(),
            more => format!(" > {more} more"),
        };
        (!names.is_empty()).then(|| format!("through {}{more}", names.join(" > ")))
    }
}
