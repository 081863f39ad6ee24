//! The program behind `tests/simulate`.

use std::process::ExitCode;

use surehook_tests::simulation::{self, Simulation};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    simulation::main(Simulation::IN_MEMORY, std::env::args().skip(1))
}
