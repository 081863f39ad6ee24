//! `surehook event-types`.

use surehook_tests::*;

use crate::running::{Finished, against};

const FILE: &str = "openapi: 3.1.0
webhooks:
  invoice.paid:
    post:
      description: Une facture a été payée
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Invoice'}
            example: {amount: 4200}
  user.created:
    post: {summary: A user signed up}
components:
  schemas:
    Invoice: {type: object, required: [amount]}
";

async fn run(world: &World, line: &str, input: impl AsRef<[u8]>) -> Finished {
    Finished::of(against(&world.url, &format!("event-types {line}")), input.as_ref()).await
}

#[tokio::test]
async fn a_catalog_is_imported_exported_and_imported_again_unchanged() {
    let world = World::new().await;
    run(&world, "import - --dry-run", FILE).await.says(0, "2 would be registered");
    run(&world, "import -", FILE).await.says(0, "2 registered");
    let from_windows = format!("\u{feff}{}", FILE.replace('\n', "\r\n"));
    let utf_16: Vec<u8> = from_windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for file in [from_windows.into_bytes(), utf_16, run(&world, "export", "").await.out.into_bytes()] {
        run(&world, "import -", file).await.says(0, "0 replaced, 2 unchanged");
    }
    let changed =
        run(&world, "import -", FILE.replace("signed up", "joined").replace("type: object", "type: thing")).await;
    changed.says(0, "2 replaced, 0 unchanged, 0 refused");
    changed.says(0, "invoice.paid: a `type` in #/components/schemas/Invoice is malformed, and is left out");
    let unnamed = run(&world, "import -", FILE.replace("user.created", "A new user")).await;
    unnamed.says(1, "1 replaced, 0 unchanged, 1 refused");
    unnamed.says(1, "A new user: its name must be");
    run(&world, "import -", "paths: {}").await.says(1, "has no `webhooks`");
    run(&world, "import -", "{\"webhooks\": ").await.says(1, "is not JSON");
}

#[tokio::test]
async fn a_type_is_put_tested_and_archived() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    let put = r#"put a.b --description Words --schema - --example {"n":1}"#;
    run(&world, put, "type: string").await.says(1, "example 1 does not fit");
    run(&world, put, "type: object").await.says(0, "Words");
    Finished::of(against(&world.url, &format!("webhooks ping {} --type a.b", hook.id)), b"").await.says(0, "a.b");
    world.settle().await;
    assert_eq!(hook.take()[0].json()["data"], json!({"n": 1}));
    run(&world, "archive a.b", "").await.says(0, "archived a.b");
    run(&world, "list --archived", "").await.says(0, "a.b");
    run(&world, "archive a.b --expunge", "").await.says(0, "expunged");
    run(&world, "get a.b", "").await.says(4, "no event type");
}

#[tokio::test]
async fn a_type_is_known_by_the_name_that_is_sent_when_its_file_is_imported_again() {
    let world = World::new().await;
    let file = FILE
        .replace("invoice.paid:", "onInvoicePaid:")
        .replace("required: [amount]", "properties: {type: {const: invoice.paid}}");
    run(&world, "import -", &file).await.says(0, "onInvoicePaid: it is registered as invoice.paid");
    let again = run(&world, "import -", &file).await;
    again.says(0, "0 registered, 0 replaced, 2 unchanged");
    assert!(!again.err.contains("not in the file"), "{}", again.err);
    assert_eq!(each(&world.list("/v1/event-types").await, "name"), ["invoice.paid", "user.created"]);
}

#[tokio::test]
async fn an_example_is_kept_as_written_by_every_command() {
    let world = World::new().await;
    let example = r#"{"total":19.90,"amount":12345678901234567890123}"#;
    let is_kept = |printed: Finished| printed.out.replace(char::is_whitespace, "").contains(example);
    let in_yaml = FILE.replace("{amount: 4200}", "{total: 19.90, amount: 12345678901234567890123}");
    run(&world, "import -", &in_yaml).await.says(0, "2 registered");
    for line in ["get invoice.paid", "get invoice.paid --json", "list --json", "export"] {
        assert!(is_kept(run(&world, line, "").await), "{line}");
    }
    run(&world, "import -", run(&world, "export", "").await.out).await.says(0, "2 unchanged");

    let copy = World::new().await;
    let from_svix = format!("import --from-svix {} --svix-token {ADMIN_KEY}", world.url);
    Finished::of(against(&copy.url, &from_svix), b"").await.says(0, "event types: 2 copied");
    assert!(is_kept(run(&copy, "get invoice.paid", "").await));

    run(&world, "import -", in_yaml.replace("19.90", "19.9")).await.says(0, "1 replaced");
    assert!(is_kept(run(&world, &format!("put a --description A --example {example}"), "").await));
}
