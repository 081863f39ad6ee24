//! The real handlers and the real store, under faults.
//!
//! A seed picks what users do, and how often each fault strikes. Ids and the order of racing calls
//! are not seeded, so a failing seed may need a few runs to fail again.

mod busy;
mod chaos;
mod duplicates;
mod imports;
mod journal;
mod ledger;
mod markers;
mod on_call;
mod owner;
mod stalls;
mod steered;
mod story;
mod svix;
mod upgrade;
mod verdict;
mod webhooks;

use std::ops::Range;
use std::sync::{Arc, Mutex};

use chaos::Chaos;
use story::Story;
pub use upgrade::{Release, StartRelease};

/// Runs `seeds` on several threads, and returns those that failed. Each prints why.
pub fn simulate(seeds: Range<u64>) -> Vec<u64> {
    simulate_after(None, seeds)
}

/// The same, but each run begins with an upgrade from `release`.
pub fn simulate_after(release: Option<StartRelease>, seeds: Range<u64>) -> Vec<u64> {
    let (seeds, failed) = (Mutex::new(seeds), Mutex::new(Vec::new()));
    let is_hurried = std::env::var("UNTIL_ONE_FAILS").is_ok();
    let next = || seeds.lock().unwrap().next().filter(|_| !is_hurried || failed.lock().unwrap().is_empty());
    std::thread::scope(|scope| {
        // More than there are cores, since a run also waits for time-outs.
        for _ in 0..6 {
            scope.spawn(|| {
                while let Some(seed) = next() {
                    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
                    let chaos = Arc::new(Chaos::new(seed));
                    let its_own = chaos.clone();
                    let run = move || {
                        runtime()
                            .block_on(async { Story::begin(seed, its_own, release).await.tell().await.judge().await })
                    };
                    if std::thread::Builder::new().name(format!("seed {seed}")).spawn(run).unwrap().join().is_err() {
                        failed.lock().unwrap().push(seed);
                        eprintln!("the calls of seed {seed} are in {}", chaos.state().journal.save(seed).display());
                    }
                }
            });
        }
    });
    failed.into_inner().unwrap()
}

/// Runs the seeds that `SEEDS` names, or else `usual`.
pub fn simulate_named(release: Option<StartRelease>, usual: &str) {
    let seeds = std::env::var("SEEDS").unwrap_or(usual.into());
    let range = seeds.split_once("..").and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
    let failed = simulate_after(release, range.expect("SEEDS is a range, such as 7..8"));
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    println!("the seeds {seeds} passed");
}
