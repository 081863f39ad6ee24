//! Whatever was accepted or stored can be read, changed, deleted and erased.

use proptest::collection::{btree_map, vec};
use proptest::option::of;
use proptest::prelude::*;
use surehook_local::tap::Fault;
use surehook_store::clock::Deadline;
use surehook_tests::*;

/// JSON text, so that numbers stay as they are spelt.
fn any_json() -> impl Strategy<Value = String> {
    let scalar = prop_oneof![
        4 => r"-?[1-9](\.[0-9]{1,20})?(e-?[0-9]{1,3})?",
        1 => "[1-9][0-9]{15,30}",
        1 => "null|true|false",
        2 => "(?s).{0,12}".prop_map(|text| json!(text).to_string()),
    ];
    scalar.prop_recursive(3, 12, 3, |inner| {
        let object = btree_map("(?s).{0,4}", inner.clone(), 0..3).prop_map(|fields| {
            let fields = fields.iter().map(|(name, value)| format!("{}:{value}", json!(name)));
            format!("{{{}}}", fields.collect::<Vec<_>>().join(","))
        });
        prop_oneof![vec(inner, 0..3).prop_map(|items| format!("[{}]", items.join(","))), object]
    })
}

/// Half of them are padded to within a few bytes of the limit, on either side.
fn any_filter() -> impl Strategy<Value = (String, String)> {
    (any_json(), of(4080..4100usize)).prop_map(|(value, size)| {
        let padding = size.map_or(0, |size| size.saturating_sub(value.len() + 12));
        (format!(r#"{{"/a":[{value},"{}"]}}"#, "x".repeat(padding)), value)
    })
}

fn any_account() -> impl Strategy<Value = Value> {
    let policy = (vec(1..3_000_000u64, 0..52), of(0..10_100u64), of(1..50_100u64))
        .prop_map(|(delays, keep, most)| json!({"retryDelays": delays, "keepFinished": keep, "maxWaiting": most}));
    (of(r"\PC{1,260}"), vec("[a-z!#+]{1,240}@[a-z.]{1,14}", 0..4), of(policy))
        .prop_map(|(name, emails, policy)| json!({"name": name, "adminEmails": emails, "policy": policy}))
}

fn any_subscription() -> impl Strategy<Value = Value> {
    let headers = btree_map("[A-Za-z!#$-]{1,20}", "[ -~]{0,700}", 0..22);
    (of("(?s).{0,1010}"), vec(r"[a-z_]{1,126}(\.\*)?", 0..202), headers, of(1..1010u32)).prop_map(
        |(description, mut events, headers, limit)| {
            events.push("t".into());
            json!({"id": "odd", "description": description, "events": events, "headers": headers, "rateLimit": limit})
        },
    )
}

#[tokio::test]
async fn whatever_is_accepted_is_stored_read_changed_sent_and_erased() {
    let (world, endpoint) = (World::new().await, Endpoint::answering(200).await);
    let (api, items, mut accepted) = (world.for_account("a"), world.erasable_items().len(), 0);
    for (account, mut fields, (filter, value)) in cases(120, (any_account(), any_subscription(), any_filter())) {
        let made = api.put("/v1/accounts/a", account.clone()).await;
        if made.status == 422 {
            continue;
        }
        assert_eq!(api.put("/v1/accounts/a", json!({})).await.expect(200), made.expect(201));
        fields["url"] = endpoint.url().into();
        let body = format!(r#"{{"filter":{filter},{}"#, &fields.to_string()[1..]);
        let mut created = api.send("POST", "/v1/webhooks", body).await;
        if created.status != 422 {
            created.json.as_object_mut().unwrap().remove("secret");
            let created = created.expect(201);
            let same = ["description", "events", "filter", "rateLimit"].map(|name| (name, &created[name]));
            for change in [Value::from_iter(same.map(|(name, value)| (name, value.clone()))), json!({}), json!({})] {
                assert_eq!(api.patch("/v1/webhooks/odd", change).await.expect(200), created, "{filter}");
            }
            assert_eq!(api.list("/v1/webhooks").await, [created]);

            let event = format!(r#"{{"account":"a","type":"t","data":{{"a":{value}}}}}"#);
            api.send("POST", "/v1/events", event).await.expect(202);
            eventually("it is sent", async || api.list("/v1/deliveries?status=pending").await.is_empty()).await;
            assert!(endpoint.take().pop().is_some_and(|got| got.body.ends_with(&format!("{value}}}}}"))), "{filter}");
            api.delete("/v1/webhooks/odd").await.expect(204);
            accepted += 1;
        }
        api.delete("/v1/accounts/a").await.expect(204);
    }
    assert!((40..115).contains(&accepted), "{accepted}");
    world.advance(days(2)).await;
    assert_eq!(world.erasable_items().len(), items);
}

#[tokio::test]
async fn what_is_stored_past_todays_limits_is_still_read() {
    let world = World::with_policy(json!({"jitter": 1})).await;
    let hook = world.subscribe(200).await;
    let filter = json!({"/a": [5.1200000000000015e-22, "x".repeat(5000)]});
    world.rewrite_items("credentials", |item| {
        item["filter"] = json!({"S": filter.to_string()});
        item["description"] = json!({"S": "d".repeat(2000)});
        item["events"] = json!({"L": vec![json!({"S": "a"}); 300]});
        item["rateLimit"] = json!({"N": "5000"});
    });
    world.rewrite_items("adminEmails", |item| {
        item["name"] = json!({"S": "n".repeat(300)});
        item["policy"]["M"]["jitter"] = json!({"N": "9999"});
    });

    world.publish_data("a", json!({"a": 5.12e-22})).await;
    assert_eq!((hook.count(), &hook.fetch().await["filter"]), (1, &filter));
    assert_eq!(world.get("/v1/accounts/acme").await.expect(200)["effectivePolicy"]["jitter"], 9999);
    assert!(world.patch(&hook.path, json!({"filter": null})).await.expect(200)["filter"].is_null());
}

#[tokio::test]
async fn what_cannot_be_read_at_all_is_still_deleted_and_erased() {
    let world = World::new().await;
    let hooks = [world.subscribe(200).await, world.subscribe(200).await];
    let key = world.post("/v1/accounts/acme/keys", json!({})).await.expect(201);
    world.publish("a").await;
    for attribute in ["credentials", "hash", "position", "wake", "targets"] {
        world.rewrite_items(attribute, |item| item["v"] = json!({"N": "99"}));
    }
    world.get("/v1/webhooks").await.refused(503, "try");
    world.delete(&hooks[0].path).await.expect(204);
    world.delete(&format!("/v1/accounts/acme/keys/{}", text(&key["id"]))).await.expect(204);

    world.rewrite_items("adminEmails", |item| item["v"] = json!({"N": "99"}));
    world.delete("/v1/accounts/acme").await.expect(204);
    world.advance(hours(1)).await;
    assert_eq!(world.erasable_items().len(), World::new().await.erasable_items().len() - 1);
}

#[tokio::test]
async fn a_rewrite_keeps_the_fields_that_a_later_version_added() {
    // One row is written alone, and two in a batch.
    for count in [1, 2] {
        let world = World::with_policy(json!({"maxWaiting": 9})).await;
        let hook = world.subscribe(500).await;
        world.pause_sender(true);
        world.publish_many(ACCOUNT, "e", count).await;
        for attribute in ["adminEmails", "credentials", "wake"] {
            world.rewrite_items(attribute, |item| item["later"] = json!({"S": "kept"}));
        }
        world.rewrite_items("adminEmails", |item| item["policy"]["M"]["timeout"] = json!({"N": "20"}));

        world.advance(minutes(3)).await;
        world.pause_sender(false);
        world.advance(hours(1)).await;
        hook.set_active(false).await;
        world.put("/v1/accounts/acme", json!({"name": "Acme"})).await.expect(200);
        world.settle().await;
        assert_eq!((hook.count(), world.items_with("later").len()), (4 * count, 2 + count));
        assert_eq!(world.items_with("adminEmails")[0]["policy"]["M"]["timeout"], json!({"N": "20"}));
    }
}

#[tokio::test]
async fn a_write_that_meets_a_transaction_is_made_again() {
    let world = World::new().await;
    let (hook, user, mut writes) = (world.subscribe(200).await, world.key(ACCOUNT, json!({})).await, 0);
    world.faults.set(move |call| {
        let is_write = ["PutItem", "UpdateItem", "DeleteItem"].contains(&call.operation);
        writes += u32::from(is_write);
        (is_write && writes % 2 == 1).then_some(Fault::Conflict)
    });
    assert_eq!(world.put("/v1/accounts/acme", json!({"name": "Acme"})).await.expect(200)["name"], "Acme");
    assert_eq!(user.patch(&hook.path, json!({"active": false})).await.expect(200)["active"], false);
}

#[tokio::test]
async fn a_damaged_count_holds_up_no_other_account_and_an_erasure_for_three_days_at_most() {
    let world = World::new().await;
    let globex = world.other_account("globex").await;
    let _hooks = (world.subscribe(200).await, globex.subscribe(200).await);
    world.publish("a").await;
    world.advance(hours(2)).await;
    world.rewrite_items("usage", |item| item["v"] = json!({"N": "99"}));

    world.publish_data("a", "Erika".into()).await;
    world.publish_many("globex", "e", 1).await;
    world.advance(minutes(58)).await;
    // One sweep finds both hours due.
    world.another_sweeper(20 * 60).sweep(Deadline::after(minutes(1))).await;
    assert_eq!(world.items_with("usage").len(), 2);

    world.delete("/v1/accounts/acme").await.expect(204);
    world.another_sweeper(3600).sweep(Deadline::after(minutes(1))).await;
    assert!(world.table_holds("Erika"));
    world.another_sweeper(4 * 86_400).sweep(Deadline::after(minutes(1))).await;
    assert!(!world.table_holds("Erika"));
}
