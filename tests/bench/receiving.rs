//! What the receiving side costs, and whether a long feed is read whole.

use futures::future::join_all;
use surehook_store::clock::Deadline;
use surehook_tests::feeds::{STYLES, Walked, walk_through_trouble};
use surehook_tests::*;

use crate::load::Payload;
use crate::prices::{idle_receiving, itemized};

pub(crate) async fn cost() {
    let source = |days: u64| json!({"scheme": "standard", "secrets": [SECRET], "keepDays": days});
    let world = World::receiving(json!({"logged": source(7), "plain": source(0)})).await;
    println!("| body | write units, with `keepDays` 0 | with a log |\n|---|---|---|");
    let made = |payload: Payload| (0..50).map(|index| payload.make(index).into_bytes()).collect();
    let sizes: [(&str, Vec<Vec<u8>>); 3] = [
        ("500 B", made(Payload::Bytes(500))),
        ("10 KB", made(Payload::Real)),
        ("4 MiB of random bytes", vec![noise(4 << 20)]),
    ];
    for (size, bodies) in sizes {
        let mut units = Vec::new();
        for source in ["plain", "logged"] {
            let before = world.usage("writeUnits").await;
            for (index, body) in bodies.iter().enumerate() {
                let vendor = world.with("content-type", "application/json");
                vendor.deliver(source, SECRET, &format!("{size}-{index}"), body.clone()).await.expect(200);
            }
            units.push((world.usage("writeUnits").await - before) / bodies.len() as f64);
        }
        println!("| {size} | {:.1} | {:.1} |", units[0], units[1]);
    }
    let before = world.usage("writeUnits").await;
    for _ in 0..10 {
        join_all((0..50).map(|_| world.deliver("logged", "whsec_d3Jvbmc=", "e", "{}"))).await;
    }
    println!("\n500 bad signatures, 50 at a time: {} write units", world.usage("writeUnits").await - before);
    let before = world.usage("readUnits").await;
    world.local.reconciler.poll(Deadline::after(minutes(1))).await.unwrap();
    println!("idle, a month: {}", itemized(&idle_receiving(world.usage("readUnits").await - before)));
}

pub(crate) async fn feeds() {
    for style in STYLES {
        let Walked { listed, crashes, refusals } = walk_through_trouble(style, 10_000).await;
        println!(
            "{style:?}: {listed} items, each queued once, through {crashes} crashes and {refusals} answers of 429"
        );
    }
}
