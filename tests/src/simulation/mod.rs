//! The real handlers and the real store, under faults.
//!
//! A seed picks what users do, and how often each fault strikes. Ids and the order of racing calls
//! are not seeded, so a failing seed may need a few runs to fail again.

mod chaos;
mod duplicates;
mod imports;
mod ledger;
mod on_call;
mod owner;
mod steered;
mod story;
mod svix;
mod verdict;
mod webhooks;

use std::ops::Range;
use std::sync::Mutex;

use story::Story;

/// Runs `seeds` on several threads, and returns those that failed. Each prints why.
pub fn simulate(seeds: Range<u64>) -> Vec<u64> {
    let (seeds, failed) = (Mutex::new(seeds), Mutex::new(Vec::new()));
    let next = || seeds.lock().unwrap().next();
    std::thread::scope(|scope| {
        // More than there are cores, since a run also waits for time-outs.
        for _ in 0..6 {
            scope.spawn(|| {
                while let Some(seed) = next() {
                    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
                    let run = move || runtime().block_on(async { Story::begin(seed).await.tell().await.judge().await });
                    if std::thread::Builder::new().name(format!("seed {seed}")).spawn(run).unwrap().join().is_err() {
                        failed.lock().unwrap().push(seed);
                    }
                }
            });
        }
    });
    failed.into_inner().unwrap()
}
