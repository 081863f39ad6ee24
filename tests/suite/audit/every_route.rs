//! Every route and form that changes something or shows a secret leaves exactly one entry, with the right actor.
//!
//! A new route fails here until it is called below, or is listed in [`WITHOUT_ENTRY`].

use surehook_tests::*;

use super::tour::{Holder, Tour};

/// The routes that leave no entry although they are no `GET`, each with the reason.
const WITHOUT_ENTRY: [(&str, &str); 11] = [
    ("POST /v1/events", "publishing"),
    ("POST /v1/events/batch", "publishing"),
    ("POST /api/v1/app/{app}/msg", "publishing"),
    ("POST /api/v1/admin/redrive-dlq", "it does nothing"),
    ("POST /api/v1/stats/usage/app", "it only counts"),
    ("POST /operator/recalls", "it only counts"),
    ("POST /operator/replays", "it only counts"),
    ("POST /in/{source}", "receiving"),
    ("POST //in/{source}", "receiving"),
    ("POST /v1/sources/{source}/search", "it only reads"),
    ("GET /bodies/{token}", "the receiving stack has no audit log"),
];

const TYPE: &str = "order.paid";
const SINCE: &str = "2020-01-01T00:00:00Z";
const HEADER_VALUE: &str = "a-header-that-is-secret";

/// A subscription with one delivery that waits for its retry. Returns the delivery's id, and its event's.
async fn waiting_delivery(world: &World) -> (Hook, String, String) {
    let hook = world.subscribe(500).await;
    let event = world.publish(TYPE).await;
    let delivery = text(&hook.newest().await["id"]).to_owned();
    (hook, delivery, event)
}

/// A subscription that has missed an event.
async fn with_missing_event(world: &World) -> Hook {
    let hook = world.subscribe(200).await;
    hook.set_active(false).await;
    world.publish(TYPE).await;
    hook.set_active(true).await;
    hook
}

async fn delete_subscriptions(world: &World) {
    for subscription in world.list("/v1/webhooks").await {
        world.delete(&format!("/v1/webhooks/{}", text(&subscription["id"]))).await.expect(204);
    }
}

/// The routes under `/v1` that an account's key may call.
async fn accounts_routes(tour: &Tour, by: &Holder) {
    let world = &tour.world;
    let expect = async |action, request: &str, body| tour.expect(action, by, request, body).await.json;
    let none = || json!({});

    expect("webhook.created", "POST /v1/webhooks", json!({"id": "a", "url": "http://127.0.0.1:9/"})).await;
    expect("webhook.updated", "PATCH /v1/webhooks/a", json!({"description": "d"})).await;
    expect("secret.read", "GET /v1/webhooks/a/secret", none()).await;
    expect("secret.rotated", "POST /v1/webhooks/a/rotate-secret", none()).await;
    expect("secret.dropped", "POST /v1/webhooks/a/drop-old-secret", none()).await;
    expect("webhook.deleted", "DELETE /v1/webhooks/a", none()).await;

    for is_under_subscription in [false, true] {
        let (hook, delivery, event) = waiting_delivery(world).await;
        let path = format!("{}/deliveries/{delivery}", if is_under_subscription { &hook.path } else { "/v1" });
        expect("delivery.retried", &format!("POST {path}/retry"), none()).await;
        world.settle().await;
        expect("delivery.canceled", &format!("POST {path}/cancel"), none()).await;
        expect("event.replayed", &format!("POST {path}/redeliver"), none()).await;
        expect("event.replayed", &format!("POST /v1/webhooks/events/{event}/replay"), none()).await;
    }

    let hook = with_missing_event(world).await;
    expect("missing.dismissed", &format!("DELETE {}/missing", hook.path), none()).await;
    expect("webhook.pinged", &format!("POST {}/ping", hook.path), none()).await;
    expect("recovery.started", &format!("POST {}/recover", hook.path), none()).await;
    let replay = expect("replay.started", &format!("POST {}/replay", hook.path), json!({"since": SINCE})).await;
    expect("job.canceled", &format!("POST /v1/jobs/{}/cancel", text(&replay["id"])), none()).await;
    delete_subscriptions(world).await;
}

async fn operators_routes(tour: &Tour, by: &Holder) {
    let world = &tour.world;
    let expect = async |action, request: &str, body| tour.expect(action, by, request, body).await.json;
    let none = || json!({});

    expect("account.created", "PUT /v1/accounts/other", none()).await;
    expect("account.updated", "PUT /v1/accounts/other", json!({"name": "Other"})).await;
    let key = expect("key.created", "POST /v1/accounts/other/keys", none()).await;
    expect("key.revoked", &format!("DELETE /v1/accounts/other/keys/{}", text(&key["id"])), none()).await;
    expect("link.created", "POST /v1/accounts/other/portal", none()).await;
    expect("link.ended", "DELETE /v1/accounts/other/portal", none()).await;
    let rows = json!({"rows": [{"account": "other", "url": "http://127.0.0.1:9/"}]});
    expect("webhook.created", "POST /v1/admin/imports", rows).await;
    expect("account.deleted", "DELETE /v1/accounts/other", none()).await;

    let key = expect("key.created", "POST /v1/admin/keys", json!({"scope": "read"})).await;
    expect("key.revoked", &format!("DELETE /v1/admin/keys/{}", text(&key["id"])), none()).await;
    expect("link.created", "POST /v1/admin/portal", none()).await;
    expect("link.ended", "DELETE /v1/admin/portal", none()).await;
    expect(
        "branding.updated",
        "PUT /v1/admin/branding",
        json!({"name": by.client.url.clone() + &key["id"].to_string()}),
    )
    .await;

    expect("type.created", "PUT /v1/event-types/a", json!({"description": "d"})).await;
    expect("type.updated", "PUT /v1/event-types/a", json!({"description": "e"})).await;
    expect("type.archived", "DELETE /v1/event-types/a", none()).await;
    expect("type.deleted", "DELETE /v1/event-types/a?expunge=true", none()).await;

    let hold = expect("hold.created", "POST /v1/admin/holds", none()).await;
    expect("hold.lifted", &format!("DELETE /v1/admin/holds/{}", text(&hold["id"])), none()).await;
    let job = expect("replay.started", "POST /v1/admin/replays", json!({"since": SINCE})).await;
    expect("job.canceled", &format!("POST /v1/jobs/{}/cancel", text(&job["id"])), none()).await;
    expect("event.recalled", "POST /v1/admin/recalls", json!({"since": SINCE, "type": "none"})).await;
    expect("event.erased", "POST /v1/admin/recalls", json!({"since": SINCE, "tag": "none", "erase": true})).await;
    world.advance(minutes(1)).await;
}

async fn erasing_routes(tour: &Tour, by: &Holder) {
    for id in ["wrong", "batch"] {
        tour.world.post("/v1/events", json!({"account": ACCOUNT, "id": id, "type": TYPE, "data": 1})).await.expect(202);
        assert_eq!(tour.call(by, &format!("GET /v1/events/{id}"), json!({})).await.1, [Value::Null; 0]);
        tour.expect("event.erased", by, &format!("DELETE /v1/events/{id}"), json!({})).await;
    }
}

/// The routes of Svix's API that an application's token may call.
async fn endpoint_routes(tour: &Tour, by: &Holder) {
    let world = &tour.world;
    let expect = async |action, method: &str, path: &str, body| {
        tour.expect(action, by, &format!("{method} /api/v1/app/{ACCOUNT}{path}"), body).await
    };
    let (none, url) = (|| json!({}), "http://127.0.0.1:9/");

    expect("webhook.created", "POST", "/endpoint", json!({"uid": "a", "url": url})).await;
    expect("webhook.updated", "PUT", "/endpoint/a", json!({"uid": "a", "url": format!("{url}b")})).await;
    expect("webhook.updated", "PATCH", "/endpoint/a", json!({"description": "d"})).await;
    expect("webhook.updated", "PUT", "/endpoint/a/headers", json!({"headers": {"X-A": "1"}})).await;
    expect("webhook.updated", "PATCH", "/endpoint/a/headers", json!({"headers": {"X-A": "2"}})).await;
    expect("secret.read", "GET", "/endpoint/a/headers", none()).await;
    expect("secret.read", "GET", "/endpoint/a/secret", none()).await;
    expect("secret.rotated", "POST", "/endpoint/a/secret/rotate", none()).await;
    expect("webhook.deleted", "DELETE", "/endpoint/a", none()).await;

    let (hook, _, event) = waiting_delivery(world).await;
    let endpoint = format!("/endpoint/{}", hook.id);
    expect("event.replayed", "POST", &format!("/msg/{event}{endpoint}/resend"), none()).await;
    expect("webhook.pinged", "POST", &format!("{endpoint}/send-example"), json!({"eventType": TYPE})).await;
    for kind in ["recover", "replay-missing", "bulk-replay"] {
        let since = json!({"since": (world.now() - hours(1)).to_string()});
        expect("replay.started", "POST", &format!("{endpoint}/{kind}"), since).await;
    }
    delete_subscriptions(world).await;
}

async fn operators_svix_routes(tour: &Tour, by: &Holder) {
    let world = &tour.world;
    let expect = async |action, method: &str, path: &str, body| {
        tour.expect(action, by, &format!("{method} /api/v1{path}"), body).await
    };
    let none = || json!({});

    expect("account.created", "POST", "/app", json!({"name": "a", "uid": "a"})).await;
    expect("account.updated", "PUT", "/app/a", json!({"name": "b", "uid": "a"})).await;
    expect("account.updated", "PATCH", "/app/a", json!({"name": "c"})).await;
    expect("token.created", "POST", "/auth/app-portal-access/a", none()).await;
    expect("token.created", "POST", "/auth/dashboard-access/a", none()).await;
    expect("token.ended", "POST", "/auth/app/a/expire-all", none()).await;

    let app = world.app("a");
    let endpoint = app.endpoint(Answer::body(200, "thanks"), none()).await;
    let messages = [app.message(none()).await, app.message(none()).await, app.message(none()).await];
    world.settle().await;
    let attempt = ids_of(&app.walk(&format!("/attempt/msg/{}", messages[0])).await).remove(0);
    expect("answer.erased", "DELETE", &format!("/app/a/msg/{}/attempt/{attempt}/content", messages[0]), none()).await;
    expect("event.erased", "DELETE", &format!("/app/a/msg/{}/content", messages[0]), none()).await;
    expect("event.erased", "POST", "/app/a/msg/bulk-expunge", json!({"ids": messages[1..]})).await;
    expect("event.erased", "POST", "/app/a/msg/expunge-all-contents", none()).await;
    // The stored headers go along to a new URL, and are not shown.
    app.put(&format!("{}/headers", endpoint.path), json!({"headers": {"X-A": "1"}})).await.expect(204);
    expect("webhook.updated", "PATCH", &format!("/app/a{}", endpoint.path), json!({"url": "http://127.0.0.1:9/"}))
        .await;
    expect("account.deleted", "DELETE", "/app/a", none()).await;

    expect("type.created", "POST", "/event-type", json!({"name": "b", "description": "d"})).await;
    expect("type.updated", "PUT", "/event-type/b", json!({"description": "e"})).await;
    expect("type.updated", "PATCH", "/event-type/b", json!({"description": "f"})).await;
    expect("type.archived", "DELETE", "/event-type/b", none()).await;
    let body = json!({"content": {"application/json": {"schema": {"type": "object"}}}});
    let spec = json!({"openapi": "3.1.0", "webhooks": {"c": {"post": {"description": "d", "requestBody": body}}}});
    expect("type.created", "POST", "/event-type/import/openapi", json!({"spec": spec})).await;
}

/// The forms of an account's pages, which are under `root`.
async fn accounts_forms(tour: &Tour, by: &Holder, root: &str) {
    let world = &tour.world;
    let expect = async |action, path: &str, form| tour.expect(action, by, &format!("POST {root}{path}"), form).await;
    let (none, url) = (|| json!({}), "http://127.0.0.1:9/");

    expect("webhook.created", "/new", json!({"id": "a", "url": url, "events": TYPE})).await;
    expect("webhook.updated", "/webhooks/a/edit", json!({"url": format!("{url}b"), "events": TYPE})).await;
    expect("webhook.updated", "/webhooks/a/pause", none()).await;
    expect("webhook.updated", "/webhooks/a/enable", none()).await;
    expect("secret.read", "/webhooks/a/reveal", none()).await;
    expect("secret.rotated", "/webhooks/a/rotate", none()).await;
    expect("secret.dropped", "/webhooks/a/drop-old-secret", none()).await;
    expect("webhook.deleted", "/webhooks/a/delete", none()).await;

    let (hook, delivery, event) = waiting_delivery(world).await;
    expect("delivery.retried", &format!("/deliveries/{delivery}/retry"), none()).await;
    world.settle().await;
    expect("delivery.canceled", "/cancel", json!({"did": delivery})).await;
    expect("event.replayed", "/resend", json!({"did": delivery})).await;
    world.settle().await;
    expect("delivery.retried", &format!("/events/{event}/resend"), json!({"webhook": hook.id})).await;

    let path = format!("/webhooks/{}", with_missing_event(world).await.id);
    expect("missing.dismissed", &format!("{path}/dismiss"), json!({"at": "f".repeat(28), "epoch": 1})).await;
    expect("webhook.pinged", &format!("{path}/ping"), none()).await;
    expect("recovery.started", &format!("{path}/recover"), none()).await;
    let fields = json!({"since": "2020-01-01", "include": "failed"});
    let started = expect("replay.started", &format!("{path}/replay"), fields).await;
    let replay = &started.header("location")[started.header("location").find("rpl_").unwrap()..][..32];
    expect("job.canceled", &format!("/replays/{replay}/cancel"), none()).await;
    delete_subscriptions(world).await;
}

async fn operators_forms(tour: &Tour, by: &Holder) {
    let world = &tour.world;
    let expect = async |action, path: &str, form| tour.expect(action, by, &format!("POST /operator{path}"), form).await;
    let none = || json!({});
    let job_in = |reply: Reply| format!("/jobs/{}", reply.header("location").rsplit_once("/jobs/").unwrap().1);

    expect("type.created", "/new-type", json!({"name": "d", "description": "d"})).await;
    expect("type.updated", "/types/d/edit", json!({"description": "e"})).await;
    expect("type.archived", "/types/d/archive", none()).await;
    expect("key.revoked", &format!("/keys/{}/revoke", world.named_key("read", "gone").await.1), none()).await;
    expect("event.erased", &format!("/accounts/{ACCOUNT}/events/{}/erase", world.publish(TYPE).await), none()).await;

    expect("hold.created", "/holds", json!({"everyAccount": "on"})).await;
    let hold = ids_of(&world.list("/v1/admin/holds").await).remove(0);
    expect("hold.lifted", &format!("/holds/{hold}/lift"), none()).await;
    world.advance(seconds(5)).await;

    let _gone = world.subscribe(410).await;
    world.publish(TYPE).await;
    expect("webhook.updated", "/turn-on", none()).await;
    world.publish(TYPE).await;

    let fields = json!({"everyAccount": "on", "since": "2020-01-01", "include": "failed"});
    let (counting, entries) = tour.call(by, "POST /operator/replays", fields).await;
    assert_eq!(entries, [Value::Null; 0]);
    let dry_run = job_in(counting);
    world.settle().await;
    expect("webhook.updated", &format!("{dry_run}/turn-on"), none()).await;
    let job = job_in(expect("replay.started", &format!("{dry_run}/confirm"), none()).await);
    expect("job.canceled", &format!("{job}/cancel"), none()).await;
    delete_subscriptions(world).await;
}

async fn receiving_routes(tour: &Tour, by: &Holder, pages: &Holder) {
    let none = || json!({});
    for id in ["r1", "r2", "r3"] {
        tour.world.deliver("upstream", SECRET, id, "{}").await.expect(200);
    }
    tour.expect("sources.updated", by, "PUT /v1/sources", sources()).await;
    tour.expect("source.tested", by, "POST /v1/sources/upstream/test", none()).await;
    tour.expect("received.replayed", by, "POST /v1/sources/upstream/events/r1/replay", none()).await;
    tour.expect("received.erased", by, "DELETE /v1/sources/upstream/events/r1", none()).await;

    let found = json!({"eventId": "r3"}).to_string();
    for (action, form, fields) in [
        ("source.tested", "test", none()),
        ("received.replayed", "replay", json!({"eventId": "r2"})),
        ("received.erased", "erase", json!({"eventId": "r2"})),
        ("received.erased", "search", json!({"containing": "nobody", "erase": found})),
    ] {
        tour.expect(action, pages, &format!("POST /operator/sources/upstream/{form}"), fields).await;
    }
}

fn sources() -> Value {
    json!({"upstream": {"scheme": "standard", "secrets": [SECRET]}})
}

/// Calls every `GET`. One that shows a secret must leave an entry, and any other must leave none.
async fn reading_routes(tour: &Tour, operator: &Holder, owner_pages: &Holder, operator_pages: &Holder) {
    let world = &tour.world;
    let hook = world.hook_with(json!({"secret": SECRET, "headers": {"X-Token": HEADER_VALUE}})).await;
    let new_event = |id: &str| json!({"account": ACCOUNT, "id": id, "type": TYPE, "data": 1, "tags": ["t"]});
    world.post("/v1/events", new_event("e")).await.expect(202);
    let replay = hook.start_replay(json!({})).await.replace("/v1/replays/", "");
    let job = world.start_job("replays", json!({"since": SINCE})).await.replace("/v1/jobs/", "");
    world.settle().await;
    let hold = world.hold(json!({"type": "none"})).await.replace("/v1/admin/holds/", "");
    let (_, key) = world.named_key("read", "kept").await;
    let delivery = text(&hook.newest().await["id"]).to_owned();
    let attempt = ids_of(&world.app(ACCOUNT).walk("/attempt/msg/e").await).remove(0);
    let range = json!({"since": world.now().to_string()});
    let task = world.app(ACCOUNT).post(&format!("/endpoint/{}/recover", hook.id), range).await.expect(202);
    world.deliver("upstream", SECRET, "e", "{}").await.expect(200);

    let is_listed = |route: &&String| WITHOUT_ENTRY.iter().any(|(listed, _)| listed == route);
    for route in tour.routes.iter().filter(|route| route.starts_with("GET ") && !is_listed(route)) {
        let mut segments = Vec::from_iter(route.split('/'));
        for index in 1..segments.len() {
            if segments[index].starts_with('{') {
                segments[index] = match segments[index - 1] {
                    "app" | "accounts" => ACCOUNT,
                    "webhooks" | "endpoint" => &hook.id,
                    "events" | "msg" | "bodies" => "e",
                    "deliveries" => &delivery,
                    "attempt" => &attempt,
                    "jobs" if route.contains("/operator") => &job,
                    "replays" | "jobs" => &replay,
                    "background-task" => text(&task["id"]),
                    "holds" => &hold,
                    "keys" => &key,
                    "tags" => "t",
                    "sources" => "upstream",
                    _ => TYPE,
                };
            }
        }
        let (by, query) = match segments[1..] {
            ["portal", ..] => (owner_pages, format!("?did={delivery}")),
            ["operator", "sources", ..] => (operator_pages, "?eventId=e".into()),
            ["operator", ..] => (operator_pages, String::new()),
            ["v1", "admin", "webhooks"] => (operator, "?health=off".into()),
            // This event has been read and erased above.
            ["v1", "events", "batch"] => continue,
            _ => (operator, String::new()),
        };

        let (reply, entries) = tour.call(by, &(segments.join("/") + &query), json!({})).await;
        let shows_secret = [SECRET, HEADER_VALUE].iter().any(|secret| reply.text.contains(secret));
        assert_eq!(each(&entries, "action"), Vec::from_iter(shows_secret.then_some("secret.read")), "{route}");
    }
}

#[tokio::test]
async fn every_change_and_every_shown_secret_has_one_entry_with_its_actor() {
    let world = World::receiving(sources()).await;
    world.set_policy(json!({"revealSecrets": true, "retryDelays": [3600, 3600], "disableOnGone": true})).await;
    world.put(&format!("/v1/event-types/{TYPE}"), json!({"description": "", "examples": [{"n": 1}]})).await.expect(201);
    let tour = &Tour::new(world).await;
    let world = &tour.world;

    let (ana, _) = world.named_key("admin", "ana").await;
    let engineer = Holder::new(ana.clone(), "operatorKey", "ana");
    let engineer_for_account = Holder::new(ana.for_account(ACCOUNT), "operatorKey", "ana");
    let root = Holder::new(world.operator(), "root", "root");
    let root_for_account = Holder::new(world.api.clone(), "root", "root");
    for by in [&root, &engineer] {
        operators_routes(tour, by).await;
    }
    erasing_routes(tour, &engineer_for_account).await;
    operators_svix_routes(tour, &engineer).await;

    let account_key = Holder::new(world.key(ACCOUNT, json!({"user": "bo"})).await, "accountKey", "bo");
    for by in [&account_key, &engineer_for_account] {
        accounts_routes(tour, by).await;
    }
    let token = Holder::new(world.app_token(ACCOUNT, json!({})).await, "appToken", "portal");
    for by in [&token, &engineer] {
        endpoint_routes(tour, by).await;
    }
    tour.expect("token.ended", &token, "POST /api/v1/auth/logout", json!({})).await;

    let owner_pages = Holder::of_link(world.sign_in(ACCOUNT, json!({"user": "cy"})).await, "accountLink", "cy");
    let operator_pages = Holder::of_link(ana.sign_in_as_operator(json!({"user": "bo"})).await, "operatorLink", "ana");
    accounts_forms(tour, &owner_pages, "/portal").await;
    accounts_forms(tour, &operator_pages, &format!("/operator/accounts/{ACCOUNT}")).await;
    operators_forms(tour, &operator_pages).await;
    receiving_routes(tour, &engineer, &operator_pages).await;
    reading_routes(tour, &root_for_account, &owner_pages, &operator_pages).await;

    let mut uncalled = Vec::from_iter(tour.routes.difference(&tour.called.borrow()).cloned());
    uncalled.retain(|route| WITHOUT_ENTRY.iter().all(|(listed, _)| listed != route));
    assert_eq!(uncalled, [""; 0], "call each of these above, or say in WITHOUT_ENTRY why it leaves no entry");
    for (listed, _) in WITHOUT_ENTRY {
        assert!(tour.routes.contains(listed), "{listed} is no longer a route");
    }
}
