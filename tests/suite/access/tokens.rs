//! One OAuth2 token for all senders, and when it is renewed.

use futures::future::join_all;
use surehook_local::tap::Fault;
use surehook_tests::*;

use super::{authorizations, oauth2, token_server};

/// It numbers its tokens from 1, and does not say how long they last.
async fn silent_token_server() -> Endpoint {
    let server = Endpoint::answering(200).await;
    let mut count = 0;
    server.script(move |_| {
        count += 1;
        Answer::body(200, &json!({"access_token": format!("token-{count}")}).to_string())
    });
    server
}

/// Publishes `count` events, and has a new instance send each at the same time. Returns how many met a fault.
async fn send_by_new_senders(world: &World, prefix: &str, count: usize) -> usize {
    world.pause_sender(true);
    world.publish_many(ACCOUNT, prefix, count).await;
    let send = async |message: String| failed_ids(world.another_sender(0).handle(sqs_event(&[message])).await).len();
    let faults = join_all(world.purge_queues().into_iter().map(send)).await;
    world.pause_sender(false);
    faults.into_iter().sum()
}

#[tokio::test]
async fn a_burst_of_senders_shares_one_sealed_token() {
    let world = World::new().await;
    let slowly = Answer::body(200, r#"{"access_token":"the-one-token","expires_in":3600}"#).after(seconds(1) / 4);
    let tokens = Endpoint::answering(slowly).await;
    let hook = world.hook_with(json!({"auth": oauth2(&tokens.url())})).await;
    assert_eq!(send_by_new_senders(&world, "burst", 30).await, 0);
    assert_eq!((hook.count(), tokens.count()), (30, 1));

    // Neither a cold start nor another change of the subscription costs a token.
    let world = world.restart().await;
    world.patch(&hook.path, json!({"description": "renamed"})).await.expect(200);
    world.publish("order.paid").await;
    assert_eq!((authorizations(&hook), tokens.count()), (vec!["Bearer the-one-token".to_owned()], 1));
    assert!(!world.table_holds("the-one-token"));
}

#[tokio::test]
async fn senders_that_wait_for_a_token_share_its_failure() {
    let world = World::new().await;
    let gate = Gate::default();
    let tokens = Endpoint::answering(gate.holding(503)).await;
    let hook = world.hook_with(json!({"auth": oauth2(&tokens.url())})).await;
    let looks = world.faults.count(|call| call.operation == "GetItem" && call.body.contains(r#""token""#));
    let open_once_all_wait = async {
        eventually("the others have looked again and again", async || looks() >= 25).await;
        gate.open();
    };
    let (faults, ()) = tokio::join!(send_by_new_senders(&world, "e", 5), open_once_all_wait);
    assert_eq!((faults, tokens.count()), (0, 1));
    assert!(each(&hook.log().await, "error").iter().all(|error| error.contains("it answered 503")));
}

#[tokio::test]
async fn a_sender_that_dies_with_the_lease_costs_no_delivery_an_attempt() {
    let world = Setup::new(&[]).impatient().start().await;
    let tokens = token_server(3600).await;
    let hook = world.hook_with(json!({"auth": oauth2(&tokens.url())})).await;
    world.faults.kill("sender", 0, Fault::After);
    assert_eq!(send_by_new_senders(&world, "died", 1).await, 1);
    world.faults.clear();
    assert_eq!(send_by_new_senders(&world, "waited", 1).await, 1);

    world.advance(minutes(80)).await;
    let log = hook.log_of("delivered").await;
    assert!(log.len() == 2 && log.iter().all(|row| row["attempts"] == 1), "{log:?}");
}

#[tokio::test]
async fn a_retry_has_a_new_token_however_the_endpoint_refused_the_old_one() {
    for status in [401, 403, 400, 302, 500] {
        let world = World::new().await;
        let tokens = silent_token_server().await;
        let hook = world.hook_with(json!({"auth": oauth2(&tokens.url())})).await;
        world.publish("order.paid").await;
        hook.script(move |sent| if sent.header("authorization") == "Bearer token-1" { status } else { 200 }.into());
        // Another sender than the one that makes the retry, which has seen the token work.
        send_by_new_senders(&world, "e", 1).await;
        world.advance(minutes(2)).await;
        let row = hook.newest().await;
        assert_eq!((text(&row["status"]), &row["attempts"], tokens.count()), ("delivered", &json!(2), 2), "{status}");
    }
}

#[tokio::test]
async fn an_endpoint_that_refuses_every_token_does_not_use_up_the_quota() {
    let world = World::with_policy(json!({"retryDelays": []})).await;
    let tokens = token_server(86_400).await;
    let hook = world.subscribe_with(Endpoint::answering(403).await, json!({"auth": oauth2(&tokens.url())})).await;
    for _ in 0..20 {
        world.publish("order.paid").await;
    }
    assert_eq!((hook.count(), tokens.count()), (20, 11));
    world.advance(hours(1)).await;
    world.publish("order.paid").await;
    assert_eq!(tokens.count(), 12);
}

#[tokio::test]
async fn a_token_server_that_does_not_decode_basic_works_and_is_remembered() {
    let world = World::new().await;
    let tokens = Endpoint::answering(200).await;
    // Of `shop 1:s3cret+/=`.
    tokens.script(|request| match request.header("authorization") {
        "Basic c2hvcCAxOnMzY3JldCsvPQ==" => Answer::body(200, r#"{"access_token":"t","expires_in":60}"#),
        _ => Answer::body(401, r#"{"error":"invalid_client"}"#),
    });
    let hook = world.hook_with(json!({"auth": oauth2(&tokens.url())})).await;
    world.publish("order.paid").await;
    assert_eq!((authorizations(&hook), tokens.take().len()), (vec!["Bearer t".to_owned()], 2));

    world.advance(hours(1)).await;
    send_by_new_senders(&world, "e", 1).await;
    assert_eq!((hook.count(), tokens.count()), (1, 1));
}

#[tokio::test]
async fn a_token_goes_with_its_subscription_and_with_its_account() {
    let world = World::new().await;
    let tokens = token_server(3600).await;
    let fields = json!({"auth": oauth2(&tokens.url())});
    let hooks = [world.hook_with(fields.clone()).await, world.hook_with(fields).await];
    world.publish("order.paid").await;
    assert!(world.items_with("login").iter().all(|item| item["tenant"].is_object()));
    for (path, left) in [(hooks[0].path.as_str(), 1), ("/v1/accounts/acme", 0)] {
        world.delete(path).await.expect(204);
        world.advance(minutes(5)).await;
        assert_eq!(world.items_with("login").len(), left, "{path}");
    }
}

#[tokio::test]
async fn params_are_further_fields_of_the_request_for_a_token() {
    let world = World::new().await;
    let tokens = token_server(3600).await;
    let with = |params: Value| {
        let mut auth = oauth2(&tokens.url());
        auth["params"] = params;
        json!({"auth": auth})
    };
    let hook = world.hook_with(with(json!({"resource": "https://api.test/?a=b", "tenant": "hidden-tenant"}))).await;
    world.publish("order.paid").await;
    let expected = "scope=a+b&resource=https%3A%2F%2Fapi.test%2F%3Fa%3Db&tenant=hidden-tenant";
    assert_eq!(tokens.take()[0].body, format!("grant_type=client_credentials&{expected}"));
    assert!(!world.table_holds("hidden-tenant") && !hook.fetch().await.to_string().contains("hidden-tenant"));

    let many: Value = (0..21).map(|index| (format!("p{index}"), "v")).collect();
    for (params, words) in [
        (json!({"grant_type": "password"}), "grant_type is in the request"),
        (json!({"scope": "c"}), "scope is in the request"),
        (json!({"": "a"}), "has a name that is empty"),
        (json!({"resource": "a\u{200b}"}), "invisible"),
        (json!({"resource": "a".repeat(9000)}), "8,192"),
        (many, "at most 20"),
    ] {
        world.patch(&hook.path, with(params)).await.refused(422, words);
    }

    let (url, token_url) = (hook.url(), tokens.url());
    let form = [
        ("url", url.as_str()),
        ("auth", "oauth2"),
        ("auth.tokenUrl", &token_url),
        ("auth.clientId", "a"),
        ("auth.clientSecret", "b"),
        ("clearAuth", "on"),
        ("auth.params", "resource = x=y\r\n\r\nrealm=z"),
    ];
    world.sign_in(ACCOUNT, json!({})).await.submit(&format!("/portal/webhooks/{}/edit", hook.id), &form).await;
    world.publish("order.paid").await;
    assert_eq!(tokens.take()[0].body, "grant_type=client_credentials&realm=z&resource=x%3Dy");
}

#[tokio::test]
async fn params_wait_until_no_older_sender_runs() {
    let world = World::new().await.beside_the_release().await;
    let mut auth = oauth2("http://127.0.0.1:9/token");
    let hook = world.hook_with(json!({"auth": auth})).await;
    auth["params"] = json!({"resource": "a"});
    world.patch(&hook.path, json!({"auth": auth})).await.refused(409, "auth.params cannot be used yet");
    world.finish_upgrade().await;
    world.patch(&hook.path, json!({"auth": auth})).await.expect(200);
}
