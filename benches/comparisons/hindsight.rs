//! A floor under the bytes that any rule for the heap limit traces, even one that knows the future.
//!
//! It comes from a model of the run, in which a full collection can come after any step. The model
//! favours the rule: its heap has no holes and no metadata, and a young collection costs no more
//! in a tight heap than in an unlimited one.

use crate::heap::Interval;

/// The least room in which GenImmix runs young collections: a nursery of 2 MiB, and its reserve.
const LEAST_NURSERY_MIB: f64 = 4.0;

/// A short stretch of the program. Sizes are in MiB.
struct Step {
    ms: f64,
    /// What it adds to the old generation.
    growth: f64,
    /// What a young collection at its end traces, or 0 if the plan has none.
    young_work: f64,
    /// What a full collection at its end traces.
    live: f64,
}

pub struct Hindsight {
    /// For each price of memory, the least that `traced + price × mean limit` can be.
    least_costs: Vec<(f64, f64)>,
}

impl Hindsight {
    /// `dense` is a run with as many full collections as possible, which shows the live bytes.
    /// `young_only` is a generational plan's run of the same program, in an unlimited heap.
    pub fn new(dense: &[Interval], young_only: Option<&[Interval]>) -> Self {
        let (steps, nursery) = match young_only {
            Some(intervals) => (young_steps(dense, intervals), LEAST_NURSERY_MIB),
            None => (steps_of_a_mebibyte(dense), 0.0),
        };
        let prices = (-30..30).map(|power| 1.25_f64.powi(power));
        let least_costs = prices.map(|price| (price, least_cost(&steps, price) + price * nursery));
        Self { least_costs: least_costs.collect() }
    }

    /// No schedule with this mean limit traces less, or it would beat the least cost at some price.
    pub fn least_traced_mib(&self, mean_limit_mib: f64) -> f64 {
        let floors = self.least_costs.iter().map(|(price, cost)| cost - price * mean_limit_mib);
        floors.fold(0.0, f64::max)
    }
}

/// The cheapest choice of full collections, by dynamic programming. Each limit is just enough to
/// reach the next collection, and the run ends without one.
fn least_cost(steps: &[Step], price: f64) -> f64 {
    let price_per_ms = price / steps.iter().map(|step| step.ms).sum::<f64>();
    // Place n has the least cost of the first n steps, if a full collection follows them.
    let mut costs = vec![f64::INFINITY; steps.len() + 1];
    costs[0] = 0.0;
    for start in 0..steps.len() {
        let mut limit = if start == 0 { 0.0 } else { steps[start - 1].live };
        let (mut ms, mut work) = (0.0, costs[start]);
        for (place, step) in steps.iter().enumerate().skip(start) {
            (limit, ms) = (limit + step.growth, ms + step.ms);
            let last_work = if place + 1 == steps.len() { 0.0 } else { step.live };
            costs[place + 1] = costs[place + 1].min(work + last_work + price_per_ms * limit * ms);
            work += step.young_work;
        }
    }
    costs[steps.len()]
}

fn steps_of_a_mebibyte(dense: &[Interval]) -> Vec<Step> {
    let mut steps = Vec::new();
    for (place, interval) in dense.iter().enumerate() {
        let count = interval.allocated_mib.ceil();
        let (ms, growth) = (interval.mutator_ms / count, interval.allocated_mib / count);
        let step = |_| Step { ms, growth, young_work: 0.0, live: live_during(dense, place) };
        steps.extend((0..count as usize).map(step));
    }
    steps
}

fn young_steps(dense: &[Interval], young_only: &[Interval]) -> Vec<Step> {
    let ends = |intervals: &[Interval]| -> Vec<f64> {
        let add = |sum: &mut f64, interval: &Interval| {
            *sum += interval.allocated_mib;
            Some(*sum)
        };
        intervals.iter().scan(0.0, add).collect()
    };
    let dense_ends = ends(dense);
    let step = |(interval, end): (&Interval, f64)| {
        let place = dense_ends.partition_point(|&dense_end| dense_end < end).min(dense.len() - 1);
        let (ms, young_work) = (interval.mutator_ms, interval.traced_mib);
        // GenImmix promotes all that it traces.
        Step { ms, growth: young_work, young_work, live: live_during(dense, place).max(young_work) }
    };
    young_only.iter().zip(ends(young_only)).map(step).collect()
}

/// The lower of the live sizes at an interval's two ends.
fn live_during(dense: &[Interval], place: usize) -> f64 {
    let before = place.checked_sub(1).map_or(0.0, |earlier| dense[earlier].traced_mib);
    before.min(dense[place].traced_mib)
}
