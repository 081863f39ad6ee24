//! How `surehook import` reads a file.

mod exporting;
mod repeating;
mod workbooks;

use surehook_tests::*;

use crate::running::{Finished, against};

const CLEAN: &str = "account,url,events,secret,active,rateLimit,description,filter\n\
    007,http://127.0.0.1:9/a,\"order.paid,invoice.*\",00123456,true,10,Café,\"{\"\"/n\"\": [1, 2]}\"\n\
    beta,http://127.0.0.1:9/b,,\"a,b;c \"\"d\"\"\",false,,\"two\nlines\",\n";

/// Its secrets may be plain text.
async fn old_format() -> World {
    Setup::new(&[("SUREHOOK_FORMAT", r#"{"preset": "bare", "signature": "github"}"#)]).start().await
}

async fn import(world: &World, bytes: impl AsRef<[u8]>, flags: &str) -> Finished {
    Finished::of(against(&world.url, format!("import - {flags}").trim()), bytes.as_ref()).await
}

async fn export(world: &World) -> Vec<Value> {
    let exported = Finished::of(against(&world.url, "export"), b"").await;
    exported.says(0, "exported");
    exported.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[tokio::test]
async fn a_file_as_people_save_it_makes_the_same_subscriptions_as_a_clean_one() {
    let world = old_format().await;
    import(&world, CLEAN, "").await.says(0, "2 subscriptions and 2 accounts made, 0 there already, 0 refused");
    let clean = export(&world).await;
    let read = |row: &Value| {
        json!(["account", "events", "secret", "active", "rateLimit", "description", "filter"].map(|name| &row[name]))
    };
    assert_eq!(
        read(&clean[0]),
        json!(["007", ["order.paid", "invoice.*"], "00123456", true, 10, "Café", {"/n": [1, 2]}])
    );
    assert_eq!(read(&clean[1]), json!(["beta", ["*"], "a,b;c \"d\"", false, null, "two\nlines", null]));

    let apart_by = |separator: &str, header: &str| {
        let rows = [
            header,
            r#"="007"¦http://127.0.0.1:9/a¦"order.paid, invoice.*"¦00123456¦WAHR¦"10,00"¦Café¦"{""/n"": [1, 2]}"¦x¦"#,
            "¦¦¦",
            "beta¦http://127.0.0.1:9/b¦NULL¦\"a,b;c \"\"d\"\"\"¦No¦¦\"two\r\nlines\"",
        ];
        rows.join("\r\n").replace('¦', separator) + "\r\n"
    };
    let header = "Account¦URL¦Events¦Secret¦Active¦Rate limit¦Description¦Filter¦Notes¦";
    let utf16 = |text: String| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    let lines: Vec<String> = clean.iter().map(Value::to_string).collect();
    let (before, after) = CLEAN.split_once('é').unwrap();
    for (saved, flags) in [
        (format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).into_bytes(), ""),
        (format!("sep=;\r\nOur \"customers;;\r\n\r\n{}", apart_by(";", header)).into(), ""),
        (apart_by(", ", header).into(), ""),
        (utf16(apart_by("\t", &header.replace("Rate limit", "rate_limit"))), ""),
        (format!("{CLEAN}\n# again\n\u{feff}{CLEAN}").into(), ""),
        ([before.as_bytes(), b"\xe9", after.as_bytes()].concat(), "--encoding windows-1252"),
        (format!("```csv\n{}```\n", CLEAN.replace(",10,", ",1.00E+01,")).into(), ""),
        (format!("```json\n// from the old sender\n{}\n```\n", lines.join("\n# the next\n")).into(), ""),
        (format!("-- exported today\n{:#}", json!(clean)).into(), ""),
        (utf16(lines.join("\r\n\r\n")), ""),
        (format!("{:#}", json!(clean)).into(), ""),
    ] {
        for account in ["007", "beta"] {
            world.delete(&format!("/v1/accounts/{account}")).await.expect(204);
        }
        import(&world, &saved, flags).await.says(0, "2 subscriptions and 2 accounts made");
        assert_eq!(export(&world).await, clean, "{}", String::from_utf8_lossy(&saved));
    }
}

#[tokio::test]
async fn a_refused_row_is_named_by_its_line_and_cause_without_its_secret_and_the_rest_are_made() {
    let world = old_format().await;
    let lines: [&[u8]; 12] = [
        b"account,url,secret,active,format,description",
        b"a,http://127.0.0.1:9/,hunter2-1,,,\"two\rlines\"",
        b"b,https://10.0.0.1/,hunter2-2",
        b"c,http://127.0.0.1:9/,hunter2",
        b"d,http://127.0.0.1:9/,,hunter2-4",
        b"e,http://127.0.0.1:9/,,,hunter2-5",
        b"f,http://127.0.0.1:9/,1.23457E+15",
        b",http://127.0.0.1:9/,hunter2-7",
        b"h,http://127.0.0.1:9/,hunter2-8,,,Caf\xe9",
        b"i,http://127.0.0.1:9/,hunter2-9,,,one,two",
        b"j,http://127.0.0.1:9/,hunter2-10 ",
        b"k,http://127.0.0.1:9/,hunter2-11,,,\"open\rl,http://127.0.0.1:9/,hunter2-12",
    ];
    for (flags, summary) in
        [("--dry-run", "3 accounts would be made"), ("", "3 accounts made"), ("", "3 there already, 9 refused")]
    {
        let finished = import(&world, lines.join(&b'\r'), flags).await;
        for words in [
            summary,
            "line 4: url: the host 10.0.0.1 has an address that is not public",
            "line 5: secret: must be 8 to 256",
            "line 6: active: must be true or false",
            "line 7: format: must be one of `envelope`",
            "line 8: secret: is a number as a spreadsheet shortens it",
            "line 9: account: is missing",
            "line 10: is not UTF-8",
            "line 11: has more cells than there are columns",
            "line 13: has a quote that is not closed",
        ] {
            finished.says(1, words);
        }
        assert!(!(finished.out + &finished.err).contains("hunter2"), "{}", finished.err);
    }
    assert_eq!(each(&export(&world).await, "secret"), ["hunter2-1", "hunter2-10 ", "hunter2-12"]);

    let json =
        "{\"events\":[\"a\"],\"account\":12,\"url\":\"http://127.0.0.1:9/\"}\n{\"secret\":\"hunter2\n\"hunter2\"\n";
    let finished = import(&world, json, "").await;
    for words in
        ["1 subscriptions", "line 2: is not JSON", "line 3: is not a JSON object", "1 of the rows have no secret"]
    {
        finished.says(1, words);
    }
    assert!(!finished.err.contains("hunter2"));
}

#[tokio::test]
async fn numbers_and_lists_are_read_as_a_table_lays_them_out() {
    let world = World::new().await;
    let json =
        r#"{"account": 1001.0, "url": "http://127.0.0.1:9/", "active": 0, "rateLimit": "1000", "events": "a, b"}"#;
    let sheet = "account;url;active;rateLimit;events\n1,001;http://127.0.0.1:9/;f;1000.0;{a,b}";
    for file in [json, sheet] {
        import(&world, file, "").await.says(0, "1 subscriptions");
        let read = ["account", "active", "rateLimit", "events"];
        let row = export(&world).await.remove(0);
        assert_eq!(json!(read.map(|name| &row[name])), json!(["1001", false, 1000, ["a", "b"]]));
        world.delete("/v1/accounts/1001").await.expect(204);
    }
}

#[tokio::test]
async fn credentials_can_have_columns_of_their_own_or_stand_in_the_url() {
    let (world, endpoint) = (World::new().await, Endpoint::answering(200).await);
    let (url, with_password) = (endpoint.url(), endpoint.url().replace("//", "//me:p%40ss@"));
    let file = format!(
        "account,url,Auth.User,auth.PASSWORD,headers.X-Key\nacme,{url}/a,me,p@ss,k\nacme,{with_password}/b,,,k\n"
    );
    import(&world, file, "").await.says(0, "2 subscriptions and 0 accounts made");
    world.publish("order.paid").await;
    let sent = |request: &Received| [request.header("authorization"), request.header("x-key")].join(" ");
    assert_eq!(endpoint.take().iter().map(sent).collect::<Vec<_>>(), ["Basic bWU6cEBzcw== k"; 2]);
}

#[tokio::test]
async fn a_row_that_could_be_misread_is_refused_alone() {
    let world = World::new().await;
    let rows = [
        "ok,URL,a,,active,",
        "b,URL,order.paid,invoice.paid,,,",
        "c,URL,All,,,",
        "d,URL,Order Paid,,,",
        "e,URL,,,trial,",
        "f,URL,order.pa",
    ];
    let file = format!(
        "account,url,events,description,Status,\"Our\nnotes\"\n{}",
        rows.join("\n").replace("URL", "http://127.0.0.1:9/")
    );
    let finished = import(&world, file, "").await;
    for words in [
        "1 subscriptions",
        "line 4: has more cells",
        "line 5: events: would be",
        "line 6: events[0]: must be",
        "line 7: active: ",
        "line 8: seems to be cut off",
    ] {
        finished.says(1, words);
    }
    import(&world, r#"{"account": "f", "url": "http://127.0.0.1:9/", "data": []}"#, "")
        .await
        .says(1, "unknown field `data`");
}

#[tokio::test]
async fn a_file_that_could_be_misread_makes_nothing() {
    let world = old_format().await;
    for (file, words) in [
        (CLEAN.replace("secret", "Signing key"), r#"the column "Signing key" may be meant as secret"#),
        (CLEAN.replace("active", "disabled"), "may be meant as active"),
        (CLEAN.replace("description", "client_secret"), "may be meant as auth"),
        (CLEAN.replace("account", "customer"), "line 1 names no column account"),
        (CLEAN.replace("filter", "deleted_at"), "must not be imported"),
        (CLEAN.replace("events", "evnets"), "may be meant as events"),
        (CLEAN.replace("filter", "URL"), "2 columns for url"),
        (CLEAN.split_once('\n').unwrap().1.into(), "no row names the columns"),
        (String::new(), "it holds no row"),
        ("PK\x03\x04".into(), "save the sheet as CSV"),
        (r#"[{"account": "a", "url": "http://127.0.0.1:9/"}, {"#.into(), "nothing was imported"),
    ] {
        import(&world, file, "").await.says(1, words);
    }
    assert_eq!(export(&world).await.len(), 0);
}

#[tokio::test]
async fn a_column_that_is_not_known_to_be_harmless_stops_the_import_until_it_is_vouched_for() {
    let world = World::new().await;
    let file = |columns: &str, cells: &str| format!("account,url,{columns}\na,http://127.0.0.1:9/,{cells}\n");
    for column in ["subscriptions", "triggers", "state", "revoked_at", "environment", "project_id", "Zustand"] {
        import(&world, file(column, "x"), "").await.says(1, &format!("the column {column:?}"));
    }
    import(&world, file("active,status", "true,failing"), "").await.says(1, r#"the column "status""#);
    import(&world, file(",notes", "disabled,"), "").await.says(1, "line 2: has a cell in a column without a name");
    assert_eq!(export(&world).await.len(), 0);

    let vouched = import(
        &world,
        file("Created At,internal_notes,Plan,id", "x,x,x,a b"),
        "--ignore-column plan --ignore-column id",
    )
    .await;
    vouched.says(0, "these columns are ignored: Created At, internal_notes, Plan, id");
    let json = r#"{"account": "b", "url": "http://127.0.0.1:9/", "plan": "x"}"#;
    import(&world, json, "").await.says(1, "unknown field `plan`");
    import(&world, json, "--ignore-column plan").await.says(0, "1 subscriptions");
    import(&world, ",account,url,alias\n0,c,http://127.0.0.1:9/,main\n", "").await.says(0, "1 subscriptions");
    assert_eq!(export(&world).await[2]["alias"], "main");
}

#[tokio::test]
async fn a_cell_that_is_plainly_not_what_its_column_needs_refuses_its_row() {
    let world = old_format().await;
    for (column, cells) in [
        (
            "events",
            &["true", "7", "1;2", "-", "2026-01-02T10:00:00Z", "N/A", "nan", "{NULL}", "{a:false}", "everything"][..],
        ),
        ("secret", &["********abcd", "[REDACTED]", "undefined", "$2b$12$abcdefgh", "b'abcdefgh'", "[object Object]"]),
        ("id", &["None", "#REF!"]),
    ] {
        let rows: String = cells.iter().map(|cell| format!("a,http://127.0.0.1:9/,{cell}\n")).collect();
        let finished = import(&world, format!("account,url,{column}\n{rows}"), "").await;
        (0..cells.len()).for_each(|index| finished.says(1, &format!("line {}: {column}: ", index + 2)));
    }
    import(&world, "account\turl\tsecret\na\thttp://127.0.0.1:9/\tback\\\\slash\n", "")
        .await
        .says(1, "a text dump's escape");
    let masked = r#"{"account": "a", "url": "http://127.0.0.1:9/", "secret": "********"}"#;
    import(&world, masked, "").await.says(1, "secret: is masked");
    assert_eq!(export(&world).await.len(), 0);
}

#[tokio::test]
async fn text_above_json_is_named_by_its_line() {
    let world = World::new().await;
    let row = r#"{"account": "a", "url": "http://127.0.0.1:9/"}"#;
    import(&world, format!("\nOur webhooks\n[{row}]\n"), "")
        .await
        .says(1, "nothing was imported: expected value at line 2");
    let lines = import(&world, format!("\nOur webhooks\n{row}\n"), "").await;
    lines.says(1, "line 2: is not JSON");
    lines.says(1, "1 subscriptions");
}

#[tokio::test]
async fn a_pasted_url_loses_the_spaces_that_cannot_be_seen() {
    let world = World::new().await;
    let rows = "account,url\na,http://127.0.0.1:9/x\u{200b}\nb,\u{a0}http://127.0.0.1:9/x\u{a0}\n";
    import(&world, rows, "").await.says(0, "2 subscriptions");
    import(&world, json!({"account": "c", "url": "http://127.0.0.1:9/x\u{a0}"}).to_string(), "")
        .await
        .says(0, "1 subscriptions");
    assert_eq!(each(&export(&world).await, "url"), ["http://127.0.0.1:9/x"; 3]);
}

#[tokio::test]
async fn a_token_servers_further_fields_can_have_a_column_each_or_one_for_all() {
    let world = World::new().await;
    let file = |columns: &str, cells: &str| {
        let names = "account,url,auth.tokenUrl,auth.clientId,auth.clientSecret";
        format!("{names},{columns}\na,http://127.0.0.1:9/,http://127.0.0.1:9/token,id,s3cret,{cells}\n")
    };
    import(&world, file("auth.params.resource,auth.params", r#"r,"{""tenant"": ""t""}""#), "")
        .await
        .says(0, "1 subscriptions");
    let apart = "auth.params.tenant,auth.params.resource";
    let same = import(&world, file(apart, "t,r"), "--json").await;
    same.says(0, r#""differing":0"#);
    import(&world, file(apart, "t,other"), "").await.says(0, "differs in auth");
}
