//! Seeded accounts, subscriptions and event types, of all valid fields. Every page opens, and no form changes anything
//! if it is saved as it was shown.

use std::collections::BTreeSet;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use surehook_tests::*;

/// With what a browser or a careless page would change: line ends, spaces at the ends, markup and control characters.
fn awkward(most: usize) -> impl Strategy<Value = String> {
    let pieces = vec![
        "a",
        "Zoë",
        " ",
        ", ",
        "\n",
        "\r\n",
        "\r",
        "\t",
        "\0",
        "<b>",
        "</textarea>",
        "\"",
        "&amp;",
        "'",
        "\u{a0}",
        "😀",
    ];
    vec(select(pieces), 1..most).prop_map(|pieces| pieces.concat())
}

fn one_of(values: Vec<Value>) -> BoxedStrategy<Value> {
    select(values).boxed()
}

fn texts(strategy: impl Strategy<Value = String> + 'static) -> BoxedStrategy<Value> {
    strategy.prop_map(Value::from).boxed()
}

fn lists(pattern: &'static str) -> BoxedStrategy<Value> {
    proptest::collection::btree_set(pattern, 1..5).prop_map(|items| json!(items)).boxed()
}

/// An object that has each of `fields` or not.
fn some_of(fields: Vec<(&'static str, BoxedStrategy<Value>)>) -> BoxedStrategy<Value> {
    let maybe = |(name, value): (&'static str, BoxedStrategy<Value>)| {
        prop::option::of(value.prop_map(move |value| (name.to_owned(), value)))
    };
    Vec::from_iter(fields.into_iter().map(maybe))
        .prop_map(|fields| Value::Object(fields.into_iter().flatten().collect()))
        .boxed()
}

fn format() -> BoxedStrategy<Value> {
    let own = some_of(vec![
        ("value", one_of(vec![json!("{signature}"), json!(" t={timestamp}, v1={signature} ")])),
        ("content", one_of(vec![json!("{body}"), json!("{id}\n{timestamp}\r\n{url}\t{body} ")])),
        ("algorithm", one_of(vec![json!("sha1"), json!("sha256"), json!("sha512")])),
        ("encoding", one_of(vec![json!("hex"), json!("base64")])),
    ]);
    let own = own.prop_map(|mut signature| {
        (signature["header"], signature["timestampHeader"]) = (json!("X-Sig"), json!("X-Time"));
        signature
    });
    let named = one_of(["github", "shopify", "slack", "stripe"].map(Value::from).into());
    let presets = || one_of(["envelope", "bare", "svix"].map(Value::from).into());
    let fields = some_of(vec![
        ("preset", presets()),
        ("signature", prop_oneof![own, named].boxed()),
        ("idHeader", texts("X-Id[a-z]{0,3}")),
        ("typeHeader", texts("X-Type[a-z]{0,3}")),
        ("userAgent", texts("[ -~]{1,12}")),
    ]);
    prop_oneof![1 => presets(), 4 => fields].boxed()
}

fn metadata() -> BoxedStrategy<Value> {
    btree_map("[a-z]{1,5}", awkward(4), 0..3).prop_map(|fields| json!(fields)).boxed()
}

fn subscription(url: &str) -> BoxedStrategy<Value> {
    let (bank, client) = (Authority::named("Bank").pem(), Authority::named("Client").client());
    let oauth2 =
        json!({"type": "oauth2", "tokenUrl": url, "clientId": "id", "clientSecret": "s", "params": {"a": "b"}});
    some_of(vec![
        ("description", texts(prop_oneof![awkward(8), Just(String::new()), Just("long ".repeat(200))])),
        ("events", lists(r"\*|order\.paid|order\.\*|[a-z]{1,3}(/|::|\.)[A-Z_-]{1,3}")),
        ("channels", lists("[a-z][a-z0-9_.:-]{0,5}")),
        (
            "filter",
            awkward(4)
                .prop_map(|text| json!({"/a~1b": [text, 1.10, null, true], "/n": 12345678901234567890u64}))
                .boxed(),
        ),
        ("rateLimit", (1..=1000).prop_map(Value::from).boxed()),
        ("format", format()),
        ("headers", btree_map("X-Own[a-z]{1,3}", "[!-~]{0,9}", 0..3).prop_map(|headers| json!(headers)).boxed()),
        ("auth", one_of(vec![json!({"type": "basic", "user": "me", "password": " "}), oauth2])),
        (
            "tls",
            one_of(vec![
                json!({"ca": bank}),
                json!({"ca": bank, "certificate": client["certificate"], "key": client["key"]}),
                client,
            ]),
        ),
        ("keyType", one_of(vec![json!("ed25519")])),
        ("metadata", metadata()),
        ("alias", texts("[a-z]{8}[.:][a-z]")),
        ("active", any::<bool>().prop_map(Value::from).boxed()),
    ])
}

fn account() -> BoxedStrategy<Value> {
    some_of(vec![
        ("name", texts(prop_oneof![Just("<i>Ann & Co</i> ".into()), "[ -~]{1,20}"])),
        ("alias", texts("[a-z]{9}")),
        ("metadata", metadata()),
        ("format", format()),
        ("rateLimit", (1..=1000).prop_map(Value::from).boxed()),
        ("adminEmails", one_of(vec![json!(["a@customer.test"])])),
        (
            "policy",
            one_of(vec![
                json!("compact"),
                json!("full"),
                json!("standard"),
                json!("svix"),
                json!({"retryDelays": [], "disableAfter": 1}),
            ]),
        ),
    ])
}

/// Opens every page that a link leads to from `start`. Of deliveries and events it opens the first few.
async fn open_all(browser: &Browser, start: &str) -> usize {
    let (mut seen, mut to_open) = (BTreeSet::new(), vec![start.to_owned()]);
    while let Some(address) = to_open.pop() {
        let page = browser.get(&address).await;
        assert!([200, 303].contains(&page.status), "{address} gave {}: {}", page.status, page.words());
        for link in page.links().into_iter().filter(|link| link.starts_with('/') && link.contains("/in/")) {
            let is_one_of_many =
                |part: &str| link.contains(part) && seen.iter().filter(|one: &&String| one.contains(part)).count() > 2;
            if !is_one_of_many("/deliveries/") && !is_one_of_many("/events/") && seen.insert(link.clone()) {
                to_open.push(link);
            }
        }
    }
    seen.len()
}

#[tokio::test]
async fn every_page_opens_and_saving_a_form_unchanged_changes_nothing() {
    let (world, endpoint) = (World::new().await, Endpoint::answering(503).await);
    let url = endpoint.url();
    for (number, (fields, subscriptions)) in cases(12, (account(), vec(subscription(&url), 5))).into_iter().enumerate()
    {
        let id = format!("c{number}");
        world.put(&format!("/v1/accounts/{id}"), fields).await.expect(201);
        let (api, browser) = (world.for_account(&id), world.sign_in(&id, json!({})).await);
        for mut fields in subscriptions {
            fields["url"] = json!(format!("{url}?a=<b>&c='d'"));
            let made = api.post("/v1/webhooks", fields.clone()).await.expect(201);
            let (path, edit) =
                (format!("/v1/webhooks/{}", text(&made["id"])), format!("/portal/webhooks/{}/edit", text(&made["id"])));
            let stored = || world.items_with("credentials").into_iter().find(|item| item["id"]["S"] == made["id"]);
            let (before, mut shown) = (stored(), api.get(&path).await.expect(200));
            browser.save(&browser.get(&edit).await, &[]).await.says("Nothing was saved");
            assert_eq!(stored(), before, "{fields}");

            // Nor does a change to one field touch another, be it a part of the same format.
            let mut typed = vec![("description", "new")];
            shown["description"] = json!("new");
            if shown["format"]["idHeader"].is_string() {
                typed.push(("format.idHeader", "X-New"));
                (shown["format"]["idHeader"], shown["effectiveFormat"]["idHeader"]) = (json!("X-New"), json!("X-New"));
            }
            browser.save(&browser.get(&edit).await, &typed).await.says("Your changes are saved");
            assert_eq!(api.get(&path).await.expect(200), shown);
        }
        api.publish_like(json!({"account": id, "type": "order.paid", "tags": ["t"]}), "e", 2).await;
        world.advance(minutes(2)).await;
        assert!(open_all(&browser, "/portal").await > 20);
    }
    let operator = world.sign_in_as_operator(json!({})).await;
    for path in ["", "/search", "/accounts/c0", "/holds", "/jobs"] {
        assert_eq!(operator.get(&format!("/operator{path}")).await.status, 200, "{path}");
    }
}

#[tokio::test]
async fn saving_an_event_type_unchanged_changes_nothing() {
    let world = World::new().await;
    let operator = world.sign_in_as_operator(json!({})).await;
    let optional = some_of(vec![
        ("group", texts(prop_oneof![Just(" Billing ".into()), "[ -~]{1,9}"])),
        ("deprecated", any::<bool>().prop_map(Value::from).boxed()),
        (
            "schema",
            awkward(5).prop_map(|title| json!({"title": title, "properties": {"n": {"maximum": 1.50}}})).boxed(),
        ),
        ("examples", awkward(5).prop_map(|text| json!([{"text": text, "n": 1}])).boxed()),
    ]);
    for (number, (description, mut fields)) in cases(40, (awkward(8), optional)).into_iter().enumerate() {
        fields["description"] = json!(description);
        world.put(&format!("/v1/event-types/t{number}"), fields.clone()).await.expect(201);
        let stored = || world.items_with("savedBy").into_iter().find(|item| item["name"]["S"] == format!("t{number}"));
        let before = stored();
        assert_eq!(
            operator.save(&operator.get(&format!("/operator/types/t{number}/edit")).await, &[]).await.status,
            200
        );
        assert_eq!(stored(), before, "{fields}");
    }
}
