//! `surehook import --from-svix`, with a second Surehook as the source.

use std::sync::atomic::{AtomicUsize, Ordering};

use futures::{StreamExt, stream};
use surehook_local::tap::Fault;
use surehook_tests::*;

use crate::running::{Finished, Running, against};

fn command(from: &str, to: &World, flags: &str) -> tokio::process::Command {
    let mut command = against(&to.url, format!("import --from-svix {from} {flags}").trim());
    command.env("SVIX_AUTH_TOKEN", ADMIN_KEY);
    command
}

async fn import(from: &str, to: &World, flags: &str) -> Finished {
    Finished::of(command(from, to, flags), b"").await
}

fn without_times(mut items: Vec<Value>) -> Vec<Value> {
    items.iter_mut().for_each(|item| item.as_object_mut().unwrap().retain(|name, _| !name.ends_with("At")));
    items
}

#[tokio::test(flavor = "multi_thread")]
async fn five_hundred_applications_move_with_their_ids_and_secrets_though_the_first_run_is_killed() {
    let (source, target, listener) = (World::new().await, World::new().await, Endpoint::answering(200).await);
    source.delete("/v1/accounts/acme").await.expect(204);
    target.delete("/v1/accounts/acme").await.expect(204);
    let kind =
        json!({"name": "order.paid", "description": "d", "schemas": {"1": {"type": "object"}}, "featureFlag": "f"});
    source.svix().post("/event-type", kind).await.expect(201);
    source.svix().post("/event-type", json!({"name": "old", "description": "", "archived": true})).await.expect(201);
    let furnish = async |number: usize| {
        let app = source.new_app(&format!("customer.{number}")).await;
        let fields = json!({
            "url": listener.url(), "uid": "main", "filterTypes": ["order.paid"], "channels": ["c"], "rateLimit": 9,
            "metadata": {"n": number.to_string()}, "headers": {"X-Number": number.to_string()},
        });
        app.post("/endpoint", fields).await.expect(201);
        text(&app.get("/endpoint/main/secret").await.expect(200)["key"]).to_owned()
    };
    let secrets: Vec<String> = stream::iter(0..500).map(furnish).buffered(8).collect().await;

    let writes = std::sync::Arc::new(AtomicUsize::new(0));
    let counted = writes.clone();
    target.faults.set(move |call| {
        let count = (call.operation == "TransactWriteItems").then(|| counted.fetch_add(1, Ordering::Relaxed));
        count.filter(|count| count % 97 == 0).map(|_| Fault::After)
    });
    let first = Running::start(command(&source.url, &target, ""));
    eventually("some are copied", async || writes.load(Ordering::Relaxed) > 200).await;
    first.kill().await;
    import(&source.url, &target, "").await.says(0, "0 refused");
    target.faults.clear();

    for path in ["/app?limit=250", "/event-type?include_archived=true&with_content=true", "/app/customer.7/endpoint"] {
        assert_eq!(without_times(target.svix().walk(path).await), without_times(source.svix().walk(path).await));
    }
    let send = async |number| drop(target.app(&format!("customer.{number}")).message(json!({"channels": ["c"]})).await);
    stream::iter(0..500).for_each_concurrent(8, send).await;
    target.settle().await;
    let secret_for = |request: &Received| &secrets[request.header("x-number").parse::<usize>().unwrap()];
    let verified = listener.received().iter().filter(|request| request.verifies_with(secret_for(request))).count();
    assert_eq!((verified, listener.count()), (500, 500));
}

#[tokio::test]
async fn it_names_what_it_cannot_copy_and_overwrites_nothing() {
    let (source, target) = (World::new().await, World::new().await);
    let app = source.new_app("shop").await;
    let with_token =
        app.endpoint(200, json!({"uid": "token", "headers": {"Authorization": "a"}, "throttleRate": 5000})).await;
    let longest = format!("whsec_{}", "A".repeat(100));
    app.post("/endpoint", json!({"uid": "later", "url": "https://later.test/", "secret": longest})).await.expect(201);
    source.for_account(&app.id).hook_with(json!({"id": "pair", "keyType": "ed25519"})).await;
    source.new_app("taken").await.endpoint(200, json!({})).await;
    target.other_account("taken").await;

    import(&source.url, &target, "--dry-run").await.says(1, "endpoints: 3 would be copied (2 in part)");
    assert_eq!(target.list("/v1/accounts").await.len(), 2);
    let first = import(&format!("{}/api/v1/", source.url), &target, "").await;
    for words in [
        "withholds the value of Authorization",
        "lowered to 1000",
        "private key",
        "its uid names the account taken",
        "its application was refused",
    ] {
        first.says(1, words);
    }
    assert!(!first.err.contains(&with_token.secret));
    let copy = target.app("shop");
    let disabled = Vec::from_iter(copy.walk("/endpoint").await.iter().map(|one| one["disabled"] == true));
    assert_eq!(disabled, [true, false, true]);

    copy.patch("/endpoint/token", json!({"disabled": false})).await.expect(200);
    let second = import(&source.url, &target, "").await;
    for words in ["3 there already", "it differs in active", "private key"] {
        second.says(1, words);
    }
    assert_eq!(copy.get("/endpoint/token").await.expect(200)["disabled"], false);
}

#[tokio::test]
async fn it_reads_what_only_svix_itself_would_answer() {
    let target = Setup::new(&[("SUREHOOK_EVENT_TYPES", "known")]).start().await;
    let svix = Endpoint::answering(404).await;
    let mut calls = 0;
    svix.script(move |request| {
        calls += 1;
        let page = |item: Value| json!({"data": [item], "iterator": "last", "done": true});
        let answer = match request.path.split('?').next().unwrap().rsplit('/').next().unwrap() {
            _ if calls == 2 => return 429.into(),
            "event-type" => {
                page(json!({"name": "tree", "description": "", "schemas": {"1": {"items": {"$ref": "#"}}}}))
            }
            "app" => page(json!({"id": "app_1", "name": "n".repeat(300), "metadata": {}, "uid": null})),
            "endpoint" => {
                page(json!({"id": "ep_1", "url": "http://127.0.0.1:9/", "description": "", "filterTypes": ["tree"]}))
            }
            "secret" => json!({"key": SECRET}),
            "headers" => json!({"headers": {}, "sensitive": []}),
            _ => json!({"enabled": true, "code": "function handler(w) { return w }"}),
        };
        Answer::body(200, &answer.to_string())
    });
    import(svix.url().trim_end_matches("/hook"), &target, "--dry-run").await.says(0, "endpoints: 1 would be copied");
    let finished = import(svix.url().trim_end_matches("/hook"), &target, "").await;
    for words in ["tree: its schemas are left out", "name is cut to 256", "cannot run its transformation"] {
        finished.says(0, words);
    }
    assert_eq!(target.app("app_1").get("/endpoint/ep_1").await.expect(200)["eventTypes"], json!(["tree"]));

    import(&target.url, &target, "--svix-token wrong").await.says(3, "Svix did not give");
    import(&format!("{}/elsewhere", target.url), &target, "").await.says(1, "check the address");
    import("svix.test", &target, "").await.says(2, "--from-svix must be");
}
