//! `surehook dev` beside that of a2d4a27, at full load. They run by turns, so that both meet the same machine.

use crate::cost::{Measured, measure};
use crate::dev::Build;
use crate::load::{Load, Publishing, percentile};

const DELIVERIES: usize = 5000;
const RUNS: usize = 5;

pub(crate) async fn run() {
    println!("| fan-out | | a2d4a27 | today | today to a2d4a27 |\n{}|", "|---".repeat(5));
    for fan_out in [1, 5] {
        let (load, mut runs) = (Load::new(Publishing::Singly, DELIVERIES / fan_out), Vec::new());
        for _ in 0..RUNS {
            let release = measure(Build::Release, load, fan_out, false).await;
            runs.push([release, measure(Build::Today, load, fan_out, false).await]);
        }
        let row = |name: &str, figure: fn(&Measured) -> f64| {
            let median =
                |build: usize| percentile(&mut Vec::from_iter(runs.iter().map(|run| figure(&run[build]))), 0.5);
            let [release, today] = [0, 1].map(median);
            println!("| {fan_out} | {name} | {release:.0} | {today:.0} | {:.2} |", today / release);
        };
        row("deliveries a second", |run| run.arrivals.per_second);
        row("p50 ms", |run| run.arrivals.p50_ms);
        row("MB resident, at most", |run| run.peak_megabytes);
        row("CPU µs", |run| run.used.cpu_seconds * 1e6);
        row("database CPU µs", |run| run.database_cpu_seconds * 1e6);
    }
}
