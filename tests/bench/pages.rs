//! What each page of the dashboard reads and takes, beside few deliveries and beside many.

use std::time::Instant;

use surehook_tests::*;

use crate::dev::Dev;
use crate::load::percentile;

const COUNTS: [usize; 2] = [50, 50_000];
const RUNS: usize = 21;

struct Stack {
    dev: Dev,
    browser: Client,
    /// Each with its name.
    pages: Vec<(&'static str, String)>,
}

/// One subscription has `count` deliveries, which a recovery made. Another was off while their events came, and a
/// third got them at once.
async fn stack(count: usize) -> Stack {
    let (dev, endpoint) = (Dev::start().await, Endpoint::answering(200).await);
    let api = &dev.api;
    api.put("/v1/accounts/acme", json!({})).await;
    api.put("/v1/event-types/order.paid", json!({"description": "Paid", "examples": [{}]})).await.expect(201);
    let (api, hook) = (api.for_account(ACCOUNT), |id| json!({"id": id, "url": endpoint.url(), "active": false}));
    for id in ["shop", "lacking"] {
        api.post("/v1/webhooks", hook(id)).await.expect(201);
    }
    api.post("/v1/webhooks", json!({"id": "well", "url": endpoint.url()})).await.expect(201);
    api.publish_like(json!({"account": ACCOUNT, "type": "order.paid", "tags": ["all"]}), "e", count).await;
    for id in ["shop", "lacking"] {
        api.patch(&format!("/v1/webhooks/{id}"), json!({"active": true})).await.expect(200);
    }
    let replay = api.post("/v1/webhooks/shop/recover", json!({})).await.expect(202);
    eventually("all arrive", async || endpoint.count() >= 2 * count).await;
    api.advance(minutes(15)).await;
    let hold = api.post("/v1/admin/holds", json!({"type": "none"})).await.expect(201);
    let job =
        api.post("/v1/admin/recalls", json!({"since": "2020-01-01", "tag": "none", "dryRun": true})).await.expect(202);
    api.advance(seconds(0)).await;

    let rows = api.get("/v1/deliveries?limit=50").await.expect(200);
    let rows = each(rows["data"].as_array().unwrap(), "id");
    let mut cookies = Vec::new();
    for route in ["/v1/accounts/acme/portal", "/v1/admin/portal"] {
        let entered = Client::new(text(&api.post(route, json!({})).await.expect(201)["url"])).get("").await;
        cookies.push(entered.header("set-cookie").split(';').next().unwrap().to_owned());
    }
    let fixed = [
        ("subscriptions", "/portal"),
        ("a subscription", "/portal/webhooks/shop"),
        ("one that lacks them all", "/portal/webhooks/lacking"),
        ("the missing events", "/portal/deliveries?status=missing"),
        ("API: missing, when all is well", "/v1/webhooks/well/missing"),
        ("API: missing, after all were recovered", "/v1/webhooks/shop/missing"),
        ("API: missing, when all are", "/v1/webhooks/lacking/missing"),
        ("its form", "/portal/webhooks/shop/edit"),
        ("test event", "/portal/webhooks/shop/test"),
        ("pause", "/portal/webhooks/shop/pause"),
        ("delete", "/portal/webhooks/shop/delete"),
        ("the count before a resend", "/portal/webhooks/shop/replay"),
        ("deliveries", "/portal/deliveries"),
        ("deliveries, finding nothing", "/portal/deliveries?status=failed"),
        ("events", "/portal/events"),
        ("events by a tag", "/portal/events?q=all"),
        ("an event", "/portal/events/e-00007"),
        ("resends", "/portal/replays"),
        ("charts", "/portal/metrics"),
        ("catalog", "/portal/types"),
        ("an event type", "/portal/types/order.paid"),
        ("who is failing", "/operator"),
        ("search", "/operator/search?q=e-00007"),
        ("holds", "/operator/holds"),
        ("jobs", "/operator/jobs"),
        ("recall", "/operator/recalls"),
    ];
    let mut pages = Vec::from(fixed.map(|(name, path)| (name, path.to_owned())));
    pages.extend([
        ("a delivery", format!("/portal/deliveries/{}", rows[0])),
        ("a selection of 50", format!("/portal/selection?all={}", rows.join(","))),
        ("a resend's progress", format!("/portal/replays?id={}", text(&replay["id"]))),
        ("lift", format!("/operator/holds/{}/lift", text(&hold["id"]))),
        ("a job", format!("/operator/jobs/{}", text(&job["id"]))),
    ]);
    Stack { browser: api.with("cookie", &cookies.join("; ")), dev, pages }
}

impl Stack {
    /// Its read units and its milliseconds.
    async fn load(&self, page: usize) -> (f64, f64) {
        let reads = async || self.dev.api.get("/dev/usage").await.expect(200)["readUnits"].as_f64().unwrap();
        let (before, began) = (reads().await, Instant::now());
        let reply = self.browser.get(&self.pages[page].1).await;
        let ms = began.elapsed().as_secs_f64() * 1000.0;
        assert_eq!(reply.status, 200, "{}: {}", self.pages[page].0, reply.words());
        (reads().await - before, ms)
    }
}

pub(crate) async fn run() {
    let stacks = [stack(COUNTS[0]).await, stack(COUNTS[1]).await];
    println!(
        "| page | read units beside {0} | beside {1} | ms beside {0} | beside {1} | ratio |\n{2}|",
        COUNTS[0],
        COUNTS[1],
        "|---".repeat(6)
    );
    for (page, (name, _)) in stacks[0].pages.iter().enumerate() {
        let mut runs = [(); 2].map(|()| (Vec::new(), Vec::new()));
        // By turns, so that the machine's moods strike both alike.
        for _ in 0..RUNS {
            for (stack, measured) in stacks.iter().zip(&mut runs) {
                measured.extend([stack.load(page).await]);
            }
        }
        let [(few_units, few_ms), (units, ms)] =
            runs.map(|(mut units, mut ms)| (percentile(&mut units, 0.5), percentile(&mut ms, 0.5)));
        println!("| {name} | {few_units:.0} | {units:.0} | {few_ms:.1} | {ms:.1} | {:.2} |", ms / few_ms);
    }
}
