//! The short run of the simulation, and that its seeds repeat. `tests/simulate` is the long run.

mod memory_db;

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use surehook_tests::simulation::{Backend, Simulation};

#[test]
fn under_faults_nothing_accepted_is_lost() {
    Simulation::IN_MEMORY.expect_to_pass(0..20);
}

/// These runs do not repeat, so each is a new chance to meet a known limit (see docs/guarantees.md).
/// The two seeds have every kind of fault, but few of the deaths that those limits mostly begin with.
#[test]
fn the_same_holds_on_the_sdk_the_embedded_database_and_http() {
    Simulation { backend: Backend::Real, release: None }.expect_to_pass([0, 2]);
}

/// Set in the new process that the next test starts, which is to run that test again.
const PRINTS_ONLY: &str = "SUREHOOK_PRINT_HASHES";

#[test]
fn a_seed_gives_the_same_hash_again_in_a_new_process_and_on_a_loaded_machine() {
    let hashes = || Simulation::IN_MEMORY.expect_to_pass([100, u64::MAX]);
    let first = hashes();
    if std::env::var(PRINTS_ONLY).is_ok() {
        return println!("{first:?}");
    }
    assert_ne!(first[0], first[1]);
    assert_eq!(hashes(), first);

    let is_over = AtomicBool::new(false);
    let printed = std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while !is_over.load(Ordering::Relaxed) {
                    std::hint::spin_loop();
                }
            });
        }
        let mut again = Command::new(std::env::current_exe().unwrap());
        let output = again.args(["a_seed_gives_the_same_hash", "--nocapture"]).env(PRINTS_ONLY, "true").output();
        is_over.store(true, Ordering::Relaxed);
        String::from_utf8(output.unwrap().stdout).unwrap()
    });
    assert!(printed.contains(&format!("{first:?}")), "{first:?} is not in {printed}");
}
