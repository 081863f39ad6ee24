//! What a delivery costs and how fast it goes, for each way of publishing.

use std::collections::HashSet;

use futures::future::join_all;
use surehook_tests::*;

use crate::dev::{Build, Dev, memory};
use crate::load::{Arrivals, Load, Payload, Publishing};
use crate::prices::{Used, idle, itemized, total};

const DELIVERIES: usize = 3000;

pub(crate) struct Measured {
    pub used: Used,
    pub database_cpu_seconds: f64,
    pub arrivals: Arrivals,
    pub peak_megabytes: f64,
}

/// With `failing`, every tenth delivery fails its first attempt, and its retry is counted too.
pub(crate) async fn measure(build: Build, load: Load, fan_out: usize, failing: bool) -> Measured {
    let dev = Dev::of(build).await;
    let fields = if let Publishing::Svix { .. } = load.publishing { json!({"format": "svix"}) } else { json!({}) };
    let hooks = join_all((0..fan_out).map(|_| dev.api.hook_with(fields.clone()))).await;
    for hook in hooks.iter().filter(|_| failing) {
        let mut seen = HashSet::new();
        hook.script(move |got| {
            if seen.insert(got.header("webhook-id").to_owned()) && seen.len() % 10 == 0 { 500 } else { 200 }.into()
        });
    }
    let usage = async || dev.api.get("/dev/usage").await.expect(200);
    let (before, cpu_before) = (usage().await, dev.cpu());
    let published = load.publish(&dev.api).await;
    let arrivals = published.arrivals(&hooks.iter().map(|hook| &hook.endpoint).collect::<Vec<_>>()).await;
    // Through the retries, and the count of the hour.
    dev.api.advance(minutes(75)).await;
    let (cpu, after, deliveries) = (dev.cpu(), usage().await, (load.events * fan_out) as f64);

    let each = |name: &str| (after[name].as_f64().unwrap() - before[name].as_f64().unwrap()) / deliveries;
    let api_invocations = published.calls as f64 / deliveries;
    // Two reads more to find the application, and a read and a write for the key. An eventId takes one of each.
    let further_rounds = match load.publishing {
        Publishing::Svix { with_event_ids } => 4.0 + 2.0 * f64::from(with_event_ids),
        _ => 0.0,
    };
    let used = Used {
        write_units: each("writeUnits"),
        read_units: each("readUnits"),
        queue_requests: each("queueRequests"),
        api_invocations,
        sender_invocations: each("invocations") - api_invocations,
        // Reading the account, booking the hour or counting the minute's events, the send, and three writes for each 25 events.
        api_rounds: further_rounds + 3.0 + 3.0 * (load.events / published.calls).div_ceil(25) as f64,
        attempts: 1.0 + hooks.iter().map(|hook| hook.count()).sum::<usize>() as f64 / deliveries,
        cpu_seconds: (cpu[0] - cpu_before[0]) / deliveries,
        stored_bytes: each("storedBytes") + 100.0 * each("items"),
    };
    Measured {
        used,
        database_cpu_seconds: (cpu[1] - cpu_before[1]) / deliveries,
        arrivals,
        peak_megabytes: memory(&dev.process, "VmHWM:"),
    }
}

pub(crate) async fn run() {
    println!(
        "| publish | fan-out | payload | failing | write units | read units | queue requests | invocations | $ a million | a second | p50 ms | p99 ms | CPU ms | database CPU ms |"
    );
    println!("{}|", "|---".repeat(14));
    let sizes = [("500 B", Payload::Bytes(500)), ("1 KB", Payload::Bytes(1000)), ("10 KB", Payload::Real)];
    let mut bills = Vec::new();
    for (how, publishing) in [
        ("batched", Publishing::Batched),
        ("singly", Publishing::Singly),
        ("50 a second", Publishing::Paced),
        ("Svix's API", Publishing::Svix { with_event_ids: false }),
        ("the same, with an `eventId`", Publishing::Svix { with_event_ids: true }),
    ] {
        let rows = [1, 5].into_iter().flat_map(|fan_out| {
            sizes.into_iter().flat_map(move |size| [false, true].map(|failing| (fan_out, size, failing)))
        });
        let is_paced = publishing == Publishing::Paced;
        let is_shown = |index: &usize| match publishing {
            Publishing::Paced => [0, 2].contains(index),
            Publishing::Svix { .. } => *index == 0,
            _ => true,
        };
        for (index, (fan_out, (size, payload), failing)) in rows.enumerate().filter(|(index, _)| is_shown(index)) {
            let load = Load { payload, ..Load::new(publishing, if is_paced { 500 } else { DELIVERIES / fan_out }) };
            let Measured { used, database_cpu_seconds, arrivals: Arrivals { per_second, p50_ms, p99_ms }, .. } =
                measure(Build::Today, load, fan_out, failing).await;
            let (Used { write_units, read_units, queue_requests, .. }, bill) = (&used, used.bill());
            println!(
                "| {how} | {fan_out} | {size} | {} | {write_units:.2} | {read_units:.2} | {queue_requests:.2} | {:.2} | {:.2} | {per_second:.0} | {p50_ms:.1} | {p99_ms:.1} | {:.2} | {:.2} |",
                if failing { "a tenth" } else { "none" },
                used.api_invocations + used.sender_invocations,
                total(&bill),
                used.cpu_seconds * 1000.0,
                database_cpu_seconds * 1000.0,
            );
            bills.extend(
                (index == 0).then(|| format!("500 B, {how}: {}; backups {:.2} more", itemized(&bill), used.backups())),
            );
        }
    }
    let world = World::new().await;
    world.settle().await;
    let before = world.usage("readUnits").await;
    world.settle().await;
    println!("\n{}\nidle, a month: {}", bills.join("\n"), itemized(&idle(world.usage("readUnits").await - before)));
}
