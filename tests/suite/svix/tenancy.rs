//! Every route under `/api/v1` against every kind of key, and the end of a token.

use surehook_tests::*;

fn may_call(method: &str, template: &str) -> Vec<&'static str> {
    if template == "/auth/logout" {
        return vec!["reading token", "token"];
    }
    let is_create = (method, template) == ("POST", "/app/{app}/msg");
    let reads_types = method == "GET" && template.starts_with("/event-type");
    let is_operators = is_create
        || !template.starts_with("/app/")
        || (template == "/app/{app}" && method != "GET")
        || template.contains("expunge")
        || template.ends_with("/content");
    let (is_applications, only_reads) =
        (!is_operators || reads_types, method == "GET" && !template.ends_with("/secret"));
    let kinds = [
        ("publish", is_create || reads_types),
        ("operator read", only_reads),
        ("account", is_applications),
        ("reading token", is_applications && only_reads),
        ("token", is_applications),
        ("admin", true),
    ];
    kinds.into_iter().filter(|(_, may)| *may).map(|(kind, _)| kind).collect()
}

/// An application with one of everything, and the paths to those.
async fn furnished(world: &World, uid: &str) -> (App, SvixEndpoint, impl Fn(&str) -> String + use<>) {
    let app = world.new_app(uid).await;
    let endpoint = app.endpoint(200, json!({"description": "private"})).await;
    let message = app.message(json!({"payload": {"a": "private"}})).await;
    world.settle().await;
    let attempt = text(&app.walk(&format!("/attempt/msg/{message}")).await[0]["id"]).to_owned();
    let names = [("{app}", app.id.clone()), ("{ep}", endpoint.id.clone()), ("{msg}", message), ("{attempt}", attempt)];
    let path_of = move |template: &str| {
        names
            .iter()
            .fold(template.replace("{id}", "none").replace("{name}", "none"), |path, (name, id)| path.replace(name, id))
    };
    (app, endpoint, path_of)
}

#[tokio::test]
async fn a_token_reaches_no_other_application_by_any_route() {
    let world = World::new().await;
    let (victim, endpoint, path_of) = furnished(&world, "victim").await;
    let own = world.new_app("own").await;
    let state = async || (victim.get("").await.json, victim.walk("/endpoint").await, victim.walk("/msg").await);
    let (before, all) = (state().await, svix_routes());
    assert!(all.len() >= 51, "{all:?}");
    let body = json!({
        "name": "a", "url": endpoint.url(), "headers": {}, "since": world.now().to_string(), "eventType": "svix.ping", "payload": {},
    });
    let link = world.sign_in(&victim.id, json!({})).await.link;
    for (method, template) in all.into_iter().filter(|(_, template)| template != "/auth/logout") {
        let send = async |client: &Client, path: &str| client.svix().send(&method, path, body.to_string()).await;
        for unknown in [Client::new(&world.url), world.with_key(link.rsplit('=').next().unwrap())] {
            send(&unknown, &path_of(&template)).await.fails(401, "authentication_failed");
        }
        let strangers = [world.app_token(&own.id, json!({})).await, world.key(&own.id, json!({})).await];
        // The victim by its id and by its uid, and its things under the stranger's own application.
        let mut paths = vec![path_of(&template), path_of(&template.replace("{app}", "victim"))];
        let puts_anew = method == "PUT" && template.ends_with("{ep}");
        if template.matches('{').count() > 1 && !puts_anew {
            paths.push(path_of(&template.replace("{app}", &own.id)));
        }
        for (stranger, path) in strangers.iter().flat_map(|stranger| paths.iter().map(move |path| (stranger, path))) {
            let reply = send(&stranger.for_account(&victim.id), path).await;
            let is_refused =
                matches!(reply.status, 403 | 404) || (method.as_str(), path.as_str()) == ("GET", "/event-type");
            assert!(is_refused && !reply.text.contains("private"), "{method} {path}: {}", reply.text);
        }
    }
    world.advance(minutes(2)).await;
    assert_eq!((state().await, endpoint.count()), (before, 1));
    world.app_token(&victim.id, json!({})).await.get("/v1/me").await.refused(401, "unknown");
}

#[tokio::test]
async fn every_route_takes_exactly_the_kinds_of_key_that_it_should() {
    let world = World::new().await;
    let scoped = async |scope| {
        world.with_key(text(&world.post("/v1/admin/keys", json!({"scope": scope})).await.expect(201)["key"]))
    };
    let (portal, reader) = (scoped("portal").await, scoped("read").await);
    for (number, (method, template)) in svix_routes().into_iter().enumerate() {
        let (app, _endpoint, path_of) = furnished(&world, &format!("a{number}")).await;
        let keys = [
            ("publish", world.with_key(&world.local.publish_key)),
            ("portal", portal.clone()),
            ("operator read", reader.clone()),
            ("account", world.key(&app.id, json!({})).await),
            ("reading token", world.app_token(&app.id, json!({"capabilities": ["ViewBase"]})).await),
            ("token", world.app_token(&app.id, json!({})).await),
            ("admin", world.operator()),
        ];
        let mut let_in = Vec::new();
        for (kind, client) in &keys {
            let status = client.svix().send(&method, &path_of(&template), "{}").await.status;
            assert!(![401, 405].contains(&status) && status < 500, "{kind}: {method} {template}: {status}");
            let_in.extend((status != 403).then_some(*kind));
        }
        assert_eq!(let_in, may_call(&method, &template), "{method} {template}");
    }
}

#[tokio::test]
async fn a_token_ends_by_its_time_by_logging_out_or_by_expire_all() {
    let world = World::new().await;
    let (svix, other) = (world.svix(), world.new_app("other").await);
    let token = async |fields| world.app_token(ACCOUNT, fields).await;
    let all = [
        token(json!({"expiry": 3600})).await,
        token(json!({})).await,
        token(json!({"sessionId": "s"})).await,
        token(json!({})).await,
    ];
    let (browser, elsewhere) =
        (world.sign_in(ACCOUNT, json!({"lifetimeSeconds": 86_400})).await, world.app_token("other", json!({})).await);
    let statuses = async || {
        let replies = futures::future::join_all(all.iter().map(async |one| one.app(ACCOUNT).get("").await.status));
        [replies.await, vec![browser.get("/portal").await.status]].concat()
    };
    world.advance(hours(1)).await;
    all[1].svix().post("/auth/logout", json!({})).await.expect(204);
    assert_eq!(statuses().await, [401, 401, 200, 200, 200]);
    svix.post("/auth/app/acme/expire-all", json!({"sessionIds": ["s"]})).await.expect(204);
    svix.post("/auth/app/acme/expire-all", json!({"expiry": 60})).await.expect(204);
    assert_eq!(statuses().await, [401, 401, 401, 200, 200]);
    world.advance(minutes(1)).await;
    assert_eq!(statuses().await, [401; 5]);
    elsewhere.app(&other.id).get("").await.expect(200);
    token(json!({})).await.app(ACCOUNT).get("").await.expect(200);

    let access = "/auth/app-portal-access/acme";
    svix.post(access, json!({"capabilities": ["ViewBase", "CreateAttempts"]})).await.fails(422, "capabilities");
    svix.post(access, json!({"expiry": 60})).await.fails(422, "expiry");
}
