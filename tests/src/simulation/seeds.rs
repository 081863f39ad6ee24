//! Runs many seeds on all cores, for `tests/simulate` and for the tests.

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::RangeInclusive;
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::channel;
use std::time::Instant;

use crate::simulation::mix::Backend;
use crate::simulation::run::{Outcome, Simulation};

const USAGE: &str = "usage: tests/simulate [--real] [--first-failure] [--timeline] SEEDS...

SEEDS are whole numbers from 0 to 18446744073709551615: one, as in 7, or a range, as in 0..100 or 0..=99.

  --real           run on the AWS SDK, the embedded database and HTTP; such a run does not repeat exactly
  --first-failure  start no further seed once one has failed
  --timeline       print each seed's whole timeline";

impl Simulation {
    /// Hands the outcome of each of `seeds` to `report`, in their order, until that returns false.
    fn run_all(
        self,
        seeds: impl Iterator<Item = u64> + Send,
        run: fn(Self, u64) -> Outcome,
        mut report: impl FnMut(Outcome) -> bool,
    ) {
        let seeds = Mutex::new(seeds.zip(0u64..));
        let is_stopped = AtomicBool::new(false);
        let next = || seeds.lock().unwrap().next().filter(|_| !is_stopped.load(Ordering::Relaxed));
        let (sender, outcomes) = channel();
        std::thread::scope(|scope| {
            for sender in vec![sender; std::thread::available_parallelism().unwrap().get()] {
                // Without optimization, the story's future takes more than a thread's usual stack.
                let thread = std::thread::Builder::new().stack_size(16 << 20);
                let work = move || {
                    while let Some((seed, place)) = next() {
                        sender.send((place, run(self, seed))).unwrap();
                    }
                };
                thread.spawn_scoped(scope, work).unwrap();
            }

            let mut early = BTreeMap::new();
            let mut reported = 0;
            for (place, outcome) in outcomes {
                early.insert(place, outcome);
                while let Some(outcome) = early.remove(&reported) {
                    reported += 1;
                    is_stopped.fetch_or(!report(outcome), Ordering::Relaxed);
                }
            }
        });
    }

    /// Runs `seeds`, and returns their hashes. It panics at the first that fails, with what led to that.
    pub fn expect_to_pass(self, seeds: impl IntoIterator<Item = u64, IntoIter: Send>) -> Vec<u64> {
        let mut hashes = Vec::new();
        let mut failures = String::new();
        self.run_all(seeds.into_iter(), Self::run, |outcome| {
            hashes.push(outcome.hash);
            if outcome.failure.is_some() {
                failures += &report(&outcome);
            }
            failures.is_empty()
        });
        assert!(failures.is_empty(), "{failures}");
        hashes
    }
}

/// A line for a seed that has passed. For one that has failed, also the lines that led there.
fn report(outcome: &Outcome) -> String {
    let Outcome { seed, hash, failure, .. } = outcome;
    let Some(failure) = failure else { return format!("seed {seed} ok {hash:016x}\n") };
    let file = tempfile::Builder::new().prefix(&format!("seed-{seed}-")).suffix(".txt").tempfile().unwrap();
    std::fs::write(&file, outcome.whole_timeline().unwrap_or_default()).unwrap();
    let explanation = outcome.explanation().unwrap_or_default();
    let path = file.keep().unwrap().1;
    format!("seed {seed} FAILED {hash:016x}: {failure}\n{explanation}The whole timeline is in {}\n\n", path.display())
}

/// `None` if `text` is neither a seed nor a range that holds one.
fn parse_seeds(text: &str) -> Option<RangeInclusive<u64>> {
    let (first, last) = match text.split_once("..") {
        None => (text, text.parse().ok()?),
        Some((first, end)) => match end.strip_prefix('=') {
            Some(last) => (first, last.parse().ok()?),
            None => (first, u64::try_from(end.parse::<u128>().ok()?.checked_sub(1)?).ok()?),
        },
    };
    Some(first.parse().ok()?..=last).filter(|seeds| !seeds.is_empty())
}

/// Runs the seeds that `arguments` name, and prints what came of each.
pub fn main(mut simulation: Simulation, arguments: impl Iterator<Item = String>) -> ExitCode {
    let mut ranges = Vec::new();
    let mut stops_at_failure = false;
    let mut prints_timelines = false;
    for argument in arguments {
        match (argument.as_str(), parse_seeds(&argument)) {
            ("--real", _) => simulation.backend = Backend::Real,
            ("--first-failure", _) => stops_at_failure = true,
            ("--timeline", _) => prints_timelines = true,
            (_, Some(seeds)) => ranges.push(seeds),
            (_, None) => {
                return refuse(&format!(
                    "{argument:?} is neither an option, nor a seed, nor a range with a seed in it"
                ));
            }
        }
    }
    if ranges.is_empty() {
        return refuse("name the seeds to run");
    }

    let began = Instant::now();
    let (mut count, mut calls, mut failed) = (0, 0, Vec::new());
    let run = if prints_timelines { Simulation::run_with_timeline } else { Simulation::run };
    simulation.run_all(ranges.into_iter().flatten(), run, |outcome| {
        count += 1;
        calls += outcome.calls;
        failed.extend(outcome.failure.as_ref().map(|_| outcome.seed));
        let timeline = if prints_timelines { outcome.whole_timeline().unwrap_or_default() } else { String::new() };
        let is_read = write!(std::io::stdout(), "{timeline}{}", report(&outcome)).is_ok();
        is_read && (failed.is_empty() || !stops_at_failure)
    });
    eprintln!("{count} seeds in {:.1?}, with {} calls each; failed: {failed:?}", began.elapsed(), calls / count);
    if failed.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn refuse(why: &str) -> ExitCode {
    eprintln!("error: {why}\n\n{USAGE}");
    ExitCode::from(2)
}
