//! The commands of `docs/on-call.md`, against `surehook dev` in real time.

use surehook_tests::*;

use crate::running::{Finished, Running, against};

struct Stack {
    api: Client,
    _running: Running,
    _data: tempfile::TempDir,
}

impl Stack {
    async fn new() -> Self {
        let data = tempfile::TempDir::new().unwrap();
        let (running, api) = Running::dev(data.path(), &[]).await;
        api.put("/v1/accounts/acme", json!({"policy": {"retryDelays": [3600]}})).await.expect(201);
        Self { api, _running: running, _data: data }
    }

    async fn answering(&self, line: &str, typed: &str) -> Finished {
        Finished::of(against(&self.api.url, line), typed.as_bytes()).await
    }

    async fn run(&self, line: &str) -> Finished {
        self.answering(line, "").await
    }

    async fn json_of(&self, line: &str) -> Value {
        let finished = self.run(&format!("{line} --json")).await;
        finished.says(0, "");
        serde_json::from_str(&finished.out).unwrap()
    }
}

#[tokio::test]
async fn an_outage_is_over() {
    let stack = Stack::new().await;
    let hook = stack.api.subscribe(503).await;
    let ids = stack.api.publish_many(ACCOUNT, "e", 4).await;
    stack.run("clock").await.says(0, "now");
    stack.run("failing").await.says(0, "answered 503");
    assert_eq!(stack.json_of("failing --off").await, json!([]));
    assert_eq!(stack.json_of(&format!("webhooks stats {} --since 1d", hook.id)).await["pending"], 4);

    hook.answer(200);
    hook.take();
    let rows = hook.log().await;
    assert_eq!(stack.json_of(&format!("cancel {}", text(&rows[0]["id"]))).await["canceled"], true);
    stack.run(&format!("retry {}", text(&rows[0]["id"]))).await.says(1, "finished");
    stack.run(&format!("retry {}", text(&rows[1]["id"]))).await.says(0, "pending");
    stack.run("clock").await.says(0, "now");
    let replay = "replay --since 1d --include failed,missed,pending";
    assert_eq!(stack.json_of(&format!("{replay} {} --dry-run", hook.id)).await["matched"], 2);
    stack.run(replay).await.says(2, "--all-accounts");
    stack.answering(&format!("{replay} --all-accounts"), "n\n").await.says(1, "This will send 2 deliveries");
    assert_eq!(hook.count(), 1);
    assert_eq!(stack.json_of(&format!("{replay} --all-accounts --yes")).await["retried"], 2);
    stack.run("clock").await.says(0, "now");
    assert_eq!(hook.take_ids(), ids[..3]);

    let jobs = stack.json_of("jobs list --operator").await;
    assert_eq!(
        (jobs.as_array().unwrap().len(), stack.json_of("jobs list").await[0]["dryRun"].take()),
        (3, json!(true))
    );
    stack.run(&format!("jobs watch {}", text(&jobs[0]["id"]))).await.says(0, "done");
    stack.run(&format!("jobs cancel {}", text(&jobs[0]["id"]))).await.says(1, "over");
}

#[tokio::test]
async fn wrong_events_are_held_and_recalled_only_after_a_yes() {
    let stack = Stack::new().await;
    let hook = stack.api.subscribe(200).await;
    stack.run("holds create --account=").await.says(2, "--all-accounts");
    let hold = stack.json_of("holds create --all-accounts --type order.*").await;
    assert!(hold["account"].is_null());
    stack.run("clock 5s").await.says(0, "now");
    stack.api.publish_many(ACCOUNT, "wrong", 3).await;
    stack.run("publish order.sent --id good").await.says(0, "published");

    let recall = "recall --all-accounts --since 2020-01-01 --type order.paid";
    assert_eq!(stack.json_of(&format!("{recall} --dry-run")).await["matched"], 3);
    stack.run(recall).await.says(2, "add --yes");
    for line in [format!("{recall} --yes --account acme"), format!("-a acme {recall} --yes")] {
        stack.run(&line).await.says(2, "leave out --all-accounts");
    }
    stack.api.get("/v1/events/wrong-00000").await.expect(200);
    stack.answering(recall, "y\r\n").await.says(0, "This will recall 3 events of all accounts for good");
    stack.run(recall).await.says(0, "nothing matches");
    stack.run("holds list").await.says(0, "order.*");
    stack.run(&format!("holds lift {}", text(&hold["id"]))).await.says(0, "still on: 0");
    stack.run("clock 3m").await.says(0, "now");
    assert_eq!(hook.take_ids(), ["good"]);
}

#[tokio::test]
async fn an_invoice_is_found_a_person_is_erased_and_a_secret_is_dropped() {
    let stack = Stack::new().await;
    let hook = stack.api.subscribe(200).await;
    for id in ["one", "two"] {
        stack.run(&format!("publish invoice.paid --id {id} --tag invoice:4711 --tag user:42")).await.says(0, id);
    }
    stack.run("clock").await.says(0, "now");
    assert_eq!(
        each(stack.json_of("deliveries --tag invoice:4711").await.as_array().unwrap(), "eventId"),
        ["two", "one"]
    );
    stack.run("erase --event-id one").await.says(2, "erase 1 event of acme");
    stack.run("erase --event-id one --yes").await.says(0, "erased one");
    assert_eq!(stack.json_of("erase --event-id unknown --yes --no-wait").await["status"], "running");
    assert_eq!(stack.json_of("erase --all-accounts --tag user:42 --yes").await["matched"], 1);
    stack.run("deliveries --tag invoice:4711").await.says(0, "no event");

    stack.run(&format!("webhooks rotate {}", hook.id)).await.says(0, "whsec_");
    stack.run(&format!("webhooks drop-old-secret {}", hook.id)).await.says(0, "only the newest");
    assert!(hook.fetch().await["oldSecretUntil"].is_null());
    let key = stack.json_of("operator-keys create --scope read").await;
    let failing = format!("failing --key {}", text(&key["key"]));
    stack.run(&failing).await.says(0, "account");
    stack.run("operator-keys list").await.says(0, text(&key["id"]));
    stack.run(&format!("operator-keys revoke {}", text(&key["id"]))).await.says(0, "deleted");
    stack.run(&failing).await.says(3, "revoked");
}

#[tokio::test]
async fn a_customer_is_told_what_is_missing_and_gets_it_or_dismisses_it() {
    let stack = Stack::new().await;
    let hook = stack.api.subscribe(503).await;
    let [missing, recover] = ["missing", "recover"].map(|verb| format!("webhooks {verb} {}", hook.id));
    hook.set_active(false).await;
    stack.api.publish_many(ACCOUNT, "unwanted", 2).await;
    stack.run(&missing).await.says(0, "missing");
    assert_eq!(stack.json_of(&format!("{missing} --dismiss")).await["missing"], 0);
    let mut ids = stack.api.publish_many(ACCOUNT, "missed", 3).await;
    stack.run(&recover).await.says(1, "is off");

    hook.set_active(true).await;
    ids.extend(stack.api.publish_many(ACCOUNT, "waiting", 1).await);
    stack.run("clock").await.says(0, "now");
    assert_eq!(stack.json_of(&missing).await, json!({"missing": 3, "waiting": 1, "complete": true}));
    hook.answer(200);
    hook.take();
    let job = stack.json_of(&recover).await;
    stack.run("clock").await.says(0, "now");
    assert_eq!((&job["queued"], &job["retried"], hook.take_ids()), (&json!(3), &json!(1), ids));
}
