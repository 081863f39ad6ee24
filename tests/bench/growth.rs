//! Whether time and memory grow with the log, or with the accounts.

use std::time::Instant;

use surehook_tests::*;

use crate::dev::{Dev, memory};
use crate::load::{Load, Publishing, account, percentile};

const STEP: usize = 1000;

pub(crate) async fn run() {
    println!("| stored | accounts | ms a delivery | ms a page of the log | MB resident |\n|---|---|---|---|---|");
    for sizes in [[(5, 1), (50, 1)], [(5, 100), (10, 1000)]] {
        let (dev, endpoint) = (Dev::start().await, Endpoint::answering(200).await);
        let (mut steps_done, mut accounts_made) = (0, 0);
        for (steps, accounts) in sizes {
            for id in (accounts_made..accounts).map(account) {
                dev.api.put(&format!("/v1/accounts/{id}"), json!({})).await;
                dev.api.for_account(&id).post("/v1/webhooks", json!({"url": endpoint.url()})).await.expect(201);
            }
            let mut delivery_ms = Vec::new();
            for _ in steps_done..steps {
                let published = Load { accounts, ..Load::new(Publishing::Batched, STEP) }.publish(&dev.api).await;
                delivery_ms.push(1000.0 / published.arrivals(&[&endpoint]).await.per_second);
            }
            (steps_done, accounts_made) = (steps, accounts);
            dev.api.advance(seconds(0)).await;
            let mut page_ms = Vec::new();
            for _ in 0..101 {
                let began = Instant::now();
                dev.api.get("/v1/deliveries?limit=50").await.expect(200);
                page_ms.push(began.elapsed().as_secs_f64() * 1000.0);
            }
            let (delivery, page) =
                (percentile(delivery_ms.last_chunk_mut::<5>().unwrap(), 0.5), percentile(&mut page_ms, 0.5));
            println!(
                "| {} | {accounts} | {delivery:.2} | {page:.2} | {:.0} |",
                steps * STEP,
                memory(&dev.process, "VmRSS:")
            );
        }
    }
}
