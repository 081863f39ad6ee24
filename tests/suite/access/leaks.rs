//! A stored credential is not shown, and goes only where it was given for.

use surehook_tests::*;

use super::{basic, oauth2};

const TOKEN: &str = "only-for-the-first-endpoint";

#[tokio::test]
async fn a_header_or_a_secret_that_an_endpoint_repeats_is_masked() {
    let world = World::new().await;
    let headers = json!({"Authorization": format!("Bearer {TOKEN}"), "X-Api-Key": "k3y/with+marks"});
    let hook = world.hook_with(json!({"headers": headers, "secret": SECRET})).await;
    hook.script(|request| {
        Answer::body(401, &format!("{}, {}, {SECRET}", request.header("authorization"), request.header("x-api-key")))
    });
    world.publish("order.paid").await;
    assert_eq!(hook.attempts().await[0]["responseBody"], "Bearer *, *, whsec_*");

    hook.answer(Answer::header(302, "location", "/login?key=k3y%2Fwith%2Bmarks&next=1"));
    world.publish("order.paid").await;
    assert!(text(&hook.newest().await["error"]).contains("/login?key=*&next=1"));
    assert!([TOKEN, "k3y%2F", "k3y/", SECRET].iter().all(|value| !world.table_holds(value)));
}

#[tokio::test]
async fn an_account_must_give_credentials_again_with_any_new_url() {
    let world = World::with_policy("svix").await;
    let key = world.key(ACCOUNT, json!({})).await;
    let app = world.app_token(ACCOUNT, json!({})).await.app(ACCOUNT);
    let browser = world.sign_in(ACCOUNT, json!({})).await;
    let tls = Authority::named("Bank").client();
    for (field, value) in [("headers", json!({"X-Token": TOKEN})), ("auth", basic()), ("tls", tls)] {
        let hook = world.hook_with(json!({field: value})).await;
        let url = hook.url();
        for new in [format!("{url}/other"), format!("{url}?to=me"), "http://127.0.0.1:9/hook".to_owned()] {
            key.patch(&hook.path, json!({"url": new})).await.refused(422, &format!("{field}: what is stored"));
            app.patch(&format!("/endpoint/{}", hook.id), json!({"url": new})).await.fails(422, "new URL");
            app.put(&format!("/endpoint/{}", hook.id), json!({"url": new})).await.fails(422, "new URL");
            let form = format!("/portal/webhooks/{}/edit", hook.id);
            browser.submit(&form, &[("url", &new)]).await.shows(422, "not sent to a new URL");
            world.post("/v1/admin/imports", json!({"rows": [{"account": ACCOUNT, "id": hook.id, "url": new}]})).await;
            assert_eq!(hook.fetch().await["url"], url);
        }
        key.patch(&hook.path, json!({"url": url, "description": "the same URL"})).await.expect(200);
        world.patch(&hook.path, json!({"url": format!("{url}/by-the-operator")})).await.expect(200);
        key.patch(&hook.path, json!({"url": format!("{url}/again"), field: value})).await.expect(200);
        key.patch(&hook.path, json!({"url": url, field: null})).await.expect(200);
    }
}

#[tokio::test]
async fn an_account_cannot_show_a_stored_certificate_to_a_new_token_server() {
    let world = World::new().await;
    let key = world.key(ACCOUNT, json!({})).await;
    let auth = oauth2("http://127.0.0.1:9/token");
    let hook = world.hook_with(json!({"auth": auth, "tls": Authority::named("Bank").client()})).await;
    key.patch(&hook.path, json!({"auth": oauth2("http://127.0.0.1:9/mine")})).await.refused(422, "tls: ");
    key.patch(&hook.path, json!({"auth": auth})).await.expect(200);
}

#[tokio::test]
async fn through_svixs_api_headers_reach_a_new_host_only_if_given_again_or_readable_by_the_operator() {
    let world = World::with_policy("svix").await;
    world.dns.set("other.test", &["127.0.0.1"]);
    let app = world.app(ACCOUNT);
    let moving = json!({"url": "http://other.test:9/"});
    let readable = app.endpoint(200, json!({"headers": {"X-Plan": "gold"}})).await;
    app.patch(&readable.path, moving.clone()).await.expect(200);
    assert_eq!(app.get(&format!("{}/headers", readable.path)).await.expect(200)["headers"]["X-Plan"], "gold");

    let withheld = app.endpoint(200, json!({"headers": {"Authorization": TOKEN}})).await;
    app.patch(&withheld.path, moving).await.fails(422, "new host");
    app.patch(&withheld.path, json!({"url": "http://127.0.0.1:9/"})).await.expect(200);
    let second = Endpoint::answering(200).await;
    let with_headers = json!({"url": second.url(), "headers": {"Authorization": "new"}});
    world.app_token(ACCOUNT, json!({})).await.app(ACCOUNT).patch(&withheld.path, with_headers).await.expect(200);
    app.delete(&readable.path).await.expect(204);
    world.publish("order.paid").await;
    assert_eq!(second.take()[0].header("authorization"), "new");
}
