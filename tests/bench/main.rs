//! The figures in the docs. Start it with `tests/bench/run`.

mod alone;
mod audit;
mod catalog;
mod cost;
mod counts;
mod dev;
mod engine;
mod forwarding;
mod growth;
mod lambda;
mod load;
mod moving;
mod neighbours;
mod on_call;
mod ordinary;
mod outages;
mod pages;
mod prices;
mod receiving;
mod release;
mod runtime;
mod svix;
mod units;

use std::process::ExitCode;

// As in `surehook dev`, or the database alone would be measured at a disadvantage.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const PERFORMANCE: [&str; 21] = [
    "ordinary",
    "units",
    "partitions",
    "release",
    "start",
    "cost",
    "alone",
    "growth",
    "lambda",
    "large",
    "filters",
    "trim",
    "receive",
    "forward",
    "verify",
    "import",
    "audit",
    "lists",
    "schemas",
    "pages",
    "counts",
];
const GUARANTEES: [&str; 8] = ["kill", "hang", "backlog", "rate", "turns", "feeds", "slow", "steer"];

fn main() -> ExitCode {
    let named: Vec<String> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    let parts = match named.first().map(String::as_str) {
        None => PERFORMANCE.to_vec(),
        Some("guarantees") => GUARANTEES.to_vec(),
        Some(_) => named.iter().map(String::as_str).collect(),
    };
    // One thread, so that the load takes at most one core from what it measures.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    for part in parts {
        println!("\n## {part}\n");
        match part {
            "ordinary" => runtime.block_on(ordinary::run()),
            "counts" => runtime.block_on(counts::run()),
            "units" => runtime.block_on(units::units()),
            "partitions" => runtime.block_on(units::partitions()),
            "release" => runtime.block_on(release::run()),
            "start" => runtime.block_on(lambda::cold_start()),
            "cost" => runtime.block_on(cost::run()),
            "alone" => runtime.block_on(alone::run()),
            "growth" => runtime.block_on(growth::run()),
            "lambda" => runtime.block_on(lambda::run()),
            "large" => runtime.block_on(lambda::largest_batch()),
            "filters" => runtime.block_on(neighbours::filters()),
            "trim" => runtime.block_on(neighbours::trim()),
            "turns" => runtime.block_on(neighbours::turns()),
            "import" => runtime.block_on(moving::run()),
            "audit" => runtime.block_on(audit::run()),
            "lists" => runtime.block_on(svix::lists()),
            "pages" => runtime.block_on(pages::run()),
            "schemas" => catalog::schemas(),
            "steer" => runtime.block_on(on_call::run()),
            "slow" => runtime.block_on(outages::slow()),
            "forward" => runtime.block_on(forwarding::run()),
            "receive" => runtime.block_on(receiving::cost()),
            "verify" => receiving::verifying(),
            "feeds" => runtime.block_on(receiving::feeds()),
            "kill" => runtime.block_on(outages::kill()),
            "hang" => runtime.block_on(outages::hang()),
            "backlog" => runtime.block_on(outages::backlog()),
            "rate" => runtime.block_on(outages::rate()),
            _ => {
                eprintln!("there is no part {part}; pick from {PERFORMANCE:?} and {GUARANTEES:?}");
                return ExitCode::FAILURE;
            }
        }
    }
    ExitCode::SUCCESS
}
