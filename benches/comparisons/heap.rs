//! Collection time against mean heap size, under MMTk's own sizing and under our advice.

use crate::logs;

/// MMTk's rule has no setting but its least size.
const DYNAMIC: [&str; 7] = ["24", "32", "44", "64", "96", "144", "216"];
const ADVICE: [&str; 5] = ["1e-7", "3e-8", "1e-8", "3e-9", "1e-9"];
const REPEATS: usize = 3;

#[derive(Clone, Copy)]
struct Point {
    mean_mebibytes: f64,
    paused_ms: f64,
}

pub fn compare() {
    println!(
        "Each point: the mean heap limit in MiB, and the time paused in ms; the best of {REPEATS} interleaved runs\n"
    );
    println!(
        "| plan | workload | MMTk's sizing | advice, with the change at an equal mean heap | mean change |\n|---|---|---|---|--:|"
    );
    for plan in ["Immix", "GenImmix"] {
        for workload in ["phases", "trees", "cache"] {
            let heaps = DYNAMIC
                .map(|size| format!("dynamic:{size}"))
                .into_iter()
                .chain(ADVICE.map(|cost| format!("advice:{cost}")));
            let run = |heap| measure(&format!("--plan {plan} --workload {workload} --heap {heap}"));
            let rounds: Vec<Vec<_>> =
                (0..REPEATS).map(|_| heaps.clone().map(run).collect()).collect();
            let best = |place: usize| {
                rounds
                    .iter()
                    .map(|round| round[place])
                    .min_by(|a, b| a.paused_ms.total_cmp(&b.paused_ms))
            };
            let points: Vec<_> = (0..rounds[0].len()).filter_map(best).collect();
            let (dynamic, advice) = points.split_at(DYNAMIC.len());

            let show =
                |point: &Point| format!("{:.0}: {:.0}", point.mean_mebibytes, point.paused_ms);
            let ratios: Vec<_> = advice
                .iter()
                .map(|point| Some(point.paused_ms / time_at(dynamic, point.mean_mebibytes)?))
                .collect();
            let change = |ratio: f64| format!("{:+.0}%", 100.0 * (ratio - 1.0));
            let with_change = |(point, ratio): (_, &Option<f64>)| {
                show(point) + &ratio.map_or(String::new(), |ratio| format!(" ({})", change(ratio)))
            };
            let logarithms: Vec<_> = ratios.iter().flatten().map(|ratio| ratio.ln()).collect();
            println!(
                "| {plan} | {workload} | {} | {} | {} |",
                dynamic.iter().map(show).collect::<Vec<_>>().join(", "),
                advice.iter().zip(&ratios).map(with_change).collect::<Vec<_>>().join(", "),
                change((logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp()),
            );
        }
    }
}

/// With one thread of each kind, which keeps the scheduler out of the figures.
fn measure(arguments: &str) -> Point {
    let rows =
        logs::rows(&logs::of_mmtk(&format!("{arguments} --mutators 1 --workers 1 --rounds 120")));
    let sum = |of: &dyn Fn(&logs::Row) -> Option<f64>| rows.iter().filter_map(of).sum::<f64>();
    let byte_ms = sum(&|row| Some(row.get("committed_bytes")? * row.get("mutator_ms")?));
    Point {
        mean_mebibytes: byte_ms / sum(&|row| row.get("mutator_ms")) / f64::from(1 << 20),
        paused_ms: sum(&|row| row.get("pause_ms")),
    }
}

/// Between the two nearest points, on logarithmic axes. Below the curve, its first point stands
/// in, which favours it. Above the curve, `None`.
fn time_at(curve: &[Point], mebibytes: f64) -> Option<f64> {
    if mebibytes < curve[0].mean_mebibytes {
        return Some(curve[0].paused_ms);
    }
    let pair = curve
        .windows(2)
        .find(|pair| (pair[0].mean_mebibytes..pair[1].mean_mebibytes).contains(&mebibytes))?;
    let along =
        (mebibytes / pair[0].mean_mebibytes).log(pair[1].mean_mebibytes / pair[0].mean_mebibytes);
    Some(pair[0].paused_ms * (pair[1].paused_ms / pair[0].paused_ms).powf(along))
}
