//! What a page of each of Svix's lists reads, among few messages and among many.

use std::collections::HashSet;
use std::time::Instant;

use surehook_tests::*;

use crate::dev::Dev;

pub(crate) async fn lists() {
    let dev = Dev::start().await;
    let app = dev.api.new_app("shop").await;
    let endpoint = app.endpoint(200, json!({})).await;
    let lists = [
        ("messages", "/msg".to_owned()),
        ("an endpoint's messages", format!("{}/msg", endpoint.path)),
        ("its attempts", format!("/attempt{}", endpoint.path)),
    ];
    let reads = async || dev.api.get("/dev/usage").await.expect(200)["readUnits"].as_f64().unwrap();
    println!(
        "| messages | list | a page of 50: read units | ms | a page that finds nothing: read units | ms |\n{}|",
        "|---".repeat(6)
    );
    let mut stored = 0;
    for count in [5000, 50_000] {
        dev.api.publish_many(&app.id, &format!("e{count}"), count - stored).await;
        eventually("all arrive", async || endpoint.count() >= count).await;
        dev.api.advance(seconds(0)).await;
        stored = count;
        for (name, path) in &lists {
            print!("| {count} | {name} |");
            for query in ["", if path == "/msg" { "?channel=none" } else { "?status=2" }] {
                // The least of three, since a sweep may read meanwhile.
                let (mut units, mut ms) = (f64::MAX, f64::MAX);
                for _ in 0..3 {
                    let (before, began) = (reads().await, Instant::now());
                    app.page(&format!("{path}{query}"), "").await;
                    (ms, units) = (ms.min(began.elapsed().as_secs_f64() * 1000.0), units.min(reads().await - before));
                }
                print!(" {units:.0} | {ms:.0} |");
            }
            println!();
        }
    }
    for (name, path) in &lists {
        let ids = ids_of(&app.walk(&format!("{path}?limit=250")).await);
        assert_eq!((ids.len(), HashSet::<&String>::from_iter(&ids).len()), (stored, stored), "{name}");
    }
    println!("\na walk of each list gave each of the {stored} once");
}
