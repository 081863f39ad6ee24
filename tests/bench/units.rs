//! What is counted and not timed: a delivery's units, and the load on each partition.

use surehook_tests::costs::{CASES, read_units_beside_others};
use surehook_tests::partitions::{Loads, RATE, READ_UNITS, WRITE_UNITS, loads};

pub(crate) async fn units() {
    println!("| | write units | at most |\n|---|---|---|");
    for case in CASES {
        println!("| {} | {:.2} | {} |", case.name, case.write_units().await, case.most_write_units);
    }
    println!("\nbeside 24 subscriptions that do not match: {:.2} read units", read_units_beside_others().await);
}

pub(crate) async fn partitions() {
    for accounts in [1, 25] {
        let Loads { at_first, once_sharded } = loads(accounts).await;
        println!("{} deliveries a second in all, {RATE} to each subscription:\n", accounts * RATE);
        println!("| partition | write units | before it is sharded | read units | full of writes at | of reads at |");
        println!("{}|", "|---".repeat(6));
        for (kind @ (name, is_shared), peak) in once_sharded {
            let rate = (if is_shared { accounts } else { 1 } * RATE) as f64;
            let before = at_first.get(&kind).map_or(0.0, |peak| peak.writes);
            let (by_writes, by_reads) = (rate * WRITE_UNITS / peak.writes, rate * READ_UNITS / peak.reads);
            println!(
                "| {name} | {:.0} | {before:.0} | {:.0} | {by_writes:.0} | {by_reads:.0} |",
                peak.writes, peak.reads
            );
        }
        println!();
    }
}
