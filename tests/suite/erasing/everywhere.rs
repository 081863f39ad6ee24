//! After an erasure, the person is in no item, no answer of either API, no page and no file.

use std::collections::BTreeSet;

use surehook_tests::*;

/// It is in the data, the channels and the tags, and endpoints repeat it in bodies and in a redirect.
const PERSON: &str = "ana-lopez";

#[derive(Default)]
struct Ids {
    app: String,
    webhooks: Vec<String>,
    events: Vec<String>,
    deliveries: Vec<String>,
    jobs: Vec<String>,
}

/// The addresses whose answers hold the person.
#[derive(Debug, Default, PartialEq)]
struct Findings {
    v1: Vec<String>,
    svix: Vec<String>,
    pages: Vec<String>,
}

/// Every `GET` of the OpenAPI description, with every id in every place.
async fn v1_paths(world: &World, ids: &Ids) -> Vec<String> {
    let all = [&ids.webhooks[..], &ids.events, &ids.deliveries, &ids.jobs, std::slice::from_ref(&ids.app)].concat();
    let description = world.get("/openapi.json").await.expect(200);
    let routes = description["paths"].as_object().unwrap().iter().filter(|(_, route)| route["get"].is_object());
    let mut paths = Vec::from_iter(routes.map(|(path, _)| path.replace("{tag}", &format!("user:{PERSON}"))));
    while let Some(index) = paths.iter().position(|path| path.contains('{')) {
        let path = paths.swap_remove(index);
        let (start, rest) = path.split_once('{').unwrap();
        let (end, has_more) = (rest.split_once('}').unwrap().1, rest.contains('{'));
        let fitting = if has_more { &ids.webhooks } else { &all };
        paths.extend(fitting.iter().map(|id| format!("{start}{id}{end}")));
    }
    paths.push("/v1/admin/webhooks?health=failing".into());
    paths
}

async fn svix_paths(app: &App, ids: &Ids) -> Vec<String> {
    let mut paths = vec!["".to_owned(), "/msg".into(), "/endpoint".into()];
    for endpoint in &ids.webhooks {
        paths.extend(["", "/msg", "/stats"].map(|end| format!("/endpoint/{endpoint}{end}")));
        paths.push(format!("/attempt/endpoint/{endpoint}?with_msg=true"));
        let attempts = app.walk(&format!("/attempt/endpoint/{endpoint}")).await;
        paths.extend(attempts.iter().map(|one| format!("/msg/{}/attempt/{}", text(&one["msgId"]), text(&one["id"]))));
    }
    for message in &ids.events {
        paths.extend(["", "/endpoint"].map(|end| format!("/msg/{message}{end}")));
        paths.push(format!("/attempt/msg/{message}"));
    }
    paths
}

/// Follows every link, from the pages in `left` on.
async fn pages_with_the_person(browser: &Browser, mut left: Vec<String>) -> Vec<String> {
    let (mut seen, mut found) = (BTreeSet::new(), Vec::new());
    while let Some(path) = left.pop() {
        if seen.insert(path.clone()) {
            let page = browser.get(&path).await.text;
            found.extend(page.contains(PERSON).then_some(path));
            let links = page.split("href=\"/").skip(1).map(|rest| format!("/{}", rest.split('"').next().unwrap()));
            // A list with a filter shows part of the list without it.
            left.extend(links.map(|link| link.split(['?', '#']).next().unwrap().to_owned()));
        }
    }
    assert!(seen.len() > 5, "{seen:?}");
    found
}

async fn search(world: &World, ids: &Ids) -> Findings {
    let (mut findings, app) = (Findings::default(), world.app(&ids.app));
    let clients = [world.for_account(&ids.app), world.for_account("ops"), world.operator()];
    for path in v1_paths(world, ids).await {
        for client in &clients {
            findings.v1.extend(client.get(&path).await.text.contains(PERSON).then(|| path.clone()));
        }
    }
    for path in svix_paths(&app, ids).await {
        findings.svix.extend(app.get(&path).await.text.contains(PERSON).then_some(path));
    }
    let events = ids.events.iter().map(|id| format!("/portal/events/{id}"));
    let deliveries = ids.deliveries.iter().map(|id| format!("/portal/deliveries/{id}"));
    let start = events.chain(deliveries).chain(["/portal".to_owned()]).collect();
    findings.pages = pages_with_the_person(&world.sign_in(&ids.app, json!({})).await, start).await;
    let operator = world.sign_in_as_operator(json!({})).await;
    findings.pages.extend(pages_with_the_person(&operator, vec!["/operator".into()]).await);
    findings
}

/// The files of the data folder that hold any of `traces`. Another process reads them, since closing a file would
/// drop the locks that this one holds on it.
fn files_with(world: &World, traces: &[String]) -> String {
    let patterns = traces.iter().flat_map(|trace| ["-e", trace]);
    let mut grep = std::process::Command::new("grep");
    String::from_utf8(grep.arg("-rlF").args(patterns).arg(&world.setup.options.data).output().unwrap().stdout).unwrap()
}

#[tokio::test]
async fn nothing_of_an_erased_person_is_in_an_item_an_answer_a_page_or_a_file() {
    let (world, _told) = World::with_notices().await;
    let app = world.new_app("shop").await;
    let account = world.for_account(&app.id);
    world.put(&format!("/v1/accounts/{}", app.id), json!({"policy": {"retryDelays": [5, 5]}})).await.expect(200);
    let long_page = error_page(PERSON);
    let answers = [
        Answer::body(200, PERSON),
        Answer::body(502, &long_page),
        Answer::header(302, "location", &format!("/{}/{PERSON}", "thanks".repeat(30))),
    ];
    let (mut ids, mut endpoints) = (Ids { app: app.id.clone(), ..Ids::default() }, Vec::new());
    for answer in answers {
        endpoints.push(app.endpoint(answer, json!({})).await);
    }

    let (tag, data) = (format!("user:{PERSON}"), json!({"name": PERSON}));
    ids.events.push(app.message(json!({"payload": data, "channels": [PERSON], "tags": [tag], "eventId": "a.1"})).await);
    let batched = json!({"account": app.id, "type": "a", "data": data, "channels": [PERSON], "tags": [tag, "other"]});
    ids.events.extend(world.publish_like(batched, "e", 2).await);
    world.advance(minutes(2)).await;
    let by_tag = json!({"since": "2020-01-01T00:00:00Z", "tag": tag, "channel": PERSON});
    app.post(&format!("{}/bulk-replay", endpoints[0].path), by_tag).await.expect(202);
    world.advance(minutes(2)).await;

    ids.webhooks = endpoints.iter().map(|endpoint| endpoint.id.clone()).collect();
    ids.deliveries = ids_of(&account.list("/v1/deliveries").await);
    ids.jobs = ids_of(&account.list("/v1/jobs").await);
    let events = world.items_with("tags").into_iter().map(|event| text(&event["data"]["B"]).to_owned());
    let traces = Vec::from_iter(events.chain([PERSON.to_owned()]));
    let before = search(&world, &ids).await;
    assert!([before.v1.len(), before.svix.len(), before.pages.len()].iter().all(|found| *found > 5), "{before:?}");
    assert!(world.table_holds(PERSON) && !files_with(&world, &traces).is_empty());

    let job = world.run_job("recalls", json!({"since": "2020-01-01", "tag": tag, "erase": true})).await;
    ids.jobs.push(text(&job["id"]).to_owned());
    assert_eq!((&job["matched"], ids.deliveries.len()), (&json!(3), 12));
    let items = world.items_with("pk");
    assert_eq!(items.iter().find(|item| item.to_string().contains(PERSON) && item["work"].is_null()), None);

    // The job knows its tag until its last look.
    world.advance(minutes(2)).await;
    assert!(!world.table_holds(PERSON));
    assert_eq!(search(&world, &ids).await, Findings::default());
    assert_eq!(files_with(&world, &traces), "");
}
