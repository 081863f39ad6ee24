use serde_json::{Value, json};

use super::*;
use crate::inbound::feed_page::items::{ItemVersion, VersionComparison};
use crate::value::time::Time;

const URL: &str = "https://feed.test/list?page=1";

fn poll(mut fields: Value) -> Poll {
    fields.as_object_mut().unwrap().entry("url").or_insert(URL.into());
    serde_json::from_value(fields).unwrap()
}

/// What comes after a run's first page: `end`, a cursor, a URL, a number or an error.
fn after(fields: Value, headers: &[(&'static str, &str)], body: &str) -> String {
    let poll = poll(fields);
    let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
    let fetched = FetchedPage { url: URL.parse().unwrap(), headers, body: body.into() };
    let checkpoint = Checkpoint::first(&"shop".parse().unwrap(), &poll, Time::MIN);
    match poll.read_page(&fetched, &checkpoint).and_then(|page| page.next) {
        Ok(NextPage::End) => "end".into(),
        Ok(NextPage::Cursor(cursor)) => cursor,
        Ok(NextPage::Link(url)) => url.into(),
        Ok(NextPage::Number { number, .. }) => number.to_string(),
        Err(why) => format!("error: {why}"),
    }
}

/// The page has two items unless it says otherwise.
fn next(fields: Value, links: &[&str], mut page: Value) -> String {
    page.as_object_mut().unwrap().entry("data").or_insert(json!([{"id": "a"}, {"id": "z"}]));
    after(fields, &Vec::from_iter(links.iter().map(|link| ("link", *link))), &page.to_string())
}

#[test]
fn a_link_is_followed_in_any_spelling_but_only_on_its_own_origin() {
    for (links, expected) in [
        (&[r#"<https://feed.test/list?a=1,2>; rel="next""#][..], "https://feed.test/list?a=1,2"),
        (&[r#"</p0>; rel="prev"; title="a, next; b", <?page=2>; REL=Next"#], "https://feed.test/list?page=2"),
        (&[r#"</next>; rel="self""#, r#"</p9>;rel="last next""#], "https://feed.test/p9"),
        (&[r#"</next>; rel="prev""#, "junk"], "end"),
        (&["</p2>; rel='next'"], "https://feed.test/p2"),
        (&["/p2; rel=next"], "error: the page's Link header"),
        (&["<https://other.test/?key=1>; rel=next"], "error: the next page is at https://other.test, and"),
        (&["<http://feed.test/>; rel=next"], "error: the next page is at"),
        (&["<https://feed.test:8443/>; rel=next"], "error: the next page is at"),
        (&["<blob:https://feed.test/>; rel=next"], "error: the next page is at"),
    ] {
        let found = next(json!({}), links, json!({}));
        assert!(found.starts_with(expected), "{links:?}: {found}");
    }
    assert_eq!(next(json!({}), &["<?page=1>; rel=next"], json!({"data": []})), "end");
}

#[test]
fn a_sign_of_more_is_followed_or_refused_and_never_taken_for_the_end() {
    for (poll, page, expected) in [
        (json!({"preset": "stripe"}), json!({"has_more": true}), "z"),
        (json!({"preset": "stripe"}), json!({"has_more": false}), "end"),
        (json!({"preset": "stripe"}), json!({"has_more": true, "data": []}), "error: the page says that there is more"),
        (json!({"hasMore": "/m"}), json!({"m": true, "nextCursor": "c"}), "c"),
        (json!({"hasMore": "/m"}), json!({"m": false, "nextCursor": "c"}), "end"),
        (json!({"hasMore": "/typo"}), json!({"has_more": true}), "error: the page says at /has_more"),
        (json!({"nextUrl": "/links/next"}), json!({"links": {"next": "/p2"}}), "https://feed.test/p2"),
        (
            json!({"nextUrl": "/links/next"}),
            json!({"links": {"next": {"href": "/p2"}}}),
            "error: the page says at /links/next",
        ),
        (json!({}), json!({"has_more": true, "nextCursor": null}), "error: the page says at /has_more"),
        (json!({}), json!({"nextPageToken": "t"}), "error: the page says at /nextPageToken"),
        (json!({}), json!({"next": "something else", "nextCursor": null}), "end"),
        (json!({"hasMore": "/m"}), json!({"m": null, "nextCursor": "c"}), "c"),
        (json!({}), json!({"pageInfo": {"hasNextPage": true}}), "error: the page says at /pageInfo/hasNextPage"),
        (json!({}), json!({"_links": {"next": {"href": "/p2"}}}), "error: the page says at /_links/next"),
        (json!({}), json!({"meta": {"paging": {"next_page_url": "/p2"}}}), "error: the page says at /meta/paging/"),
        (json!({}), json!({"has_more": false, "next_cursor": "c"}), "end"),
        (
            json!({"onePage": true}),
            json!({"data": [{"id": "a", "next": "b", "has_more": true}], "more_info": "text"}),
            "end",
        ),
        (json!({}), json!({"next": null, "has_more": false}), "end"),
    ] {
        let found = next(poll, &[], page.clone());
        assert!(found.starts_with(expected), "{page}: {found}");
    }
}

#[test]
fn a_walk_ends_only_on_evidence() {
    const UNKNOWN: &str = "error: the page does not show whether it is the last";
    for (poll, page, expected) in [
        (json!({}), json!({}), UNKNOWN),
        (json!({}), json!({"resume": "x", "count": 2, "amount_total": 2}), UNKNOWN),
        (json!({}), json!({"cursor": null, "total": 0}), UNKNOWN),
        (json!({}), json!({"data": []}), "end"),
        (json!({}), json!({"data": [], "cursor": "c"}), "error: the page says at /cursor"),
        (json!({}), json!({"total": 2}), "end"),
        (json!({}), json!({"meta": {"total_pages": 1}}), "end"),
        (json!({}), json!({"isLast": true}), "end"),
        (json!({}), json!({"done": true}), "end"),
        (json!({}), json!({"done": true, "nextPageToken": "t"}), "error: the page says at /nextPageToken"),
        (json!({}), json!({"next": null, "total_count": 9}), "error: the page says at /total_count"),
        (json!({}), json!({"end_of_stream": false}), "error: the page says at /end_of_stream"),
        (json!({"onePage": true}), json!({"nextSyncToken": "s", "prev_cursor": "p"}), "end"),
        (json!({"onePage": true}), json!({"total": 9}), "error: the page says at /total"),
        (json!({"onePage": true}), json!({"list": {"after": "x"}}), "error: the page says at /list/after"),
        (json!({"nextCursor": "/cursor"}), json!({}), "end"),
        (json!({"nextCursor": "/typo"}), json!({"cursor": "c"}), "error: the page says at /cursor"),
        (json!({"nextCursor": "/typo"}), json!({"resume": "z"}), "error: the page says at /resume"),
        (json!({"nextCursor": "/resume"}), json!({"meta": {"Resume": 7}}), "error: the page says at /meta/Resume"),
        (json!({"nextCursor": "/it"}), json!({"it": "c", "done": true}), "c"),
        (json!({"nextCursor": "/it"}), json!({"it": "c", "done": true, "data": []}), "end"),
        (json!({"nextLink": true}), json!({}), "end"),
        (json!({"pageParam": "p"}), json!({"total": 2}), "1"),
        (json!({"pageParam": "page"}), json!({}), "2"),
        (json!({"pageParam": "page"}), json!({"total_pages": 1}), "end"),
        (json!({"pageParam": "page"}), json!({"total_pages": 2, "data": []}), "2"),
        (json!({"offsetParam": "from"}), json!({}), "2"),
        (json!({"offsetParam": "from"}), json!({"isLast": true}), "end"),
        (json!({"offsetParam": "from"}), json!({"has_more": true, "data": []}), "error: the page is empty, but"),
    ] {
        let found = next(poll.clone(), &[], page.clone());
        assert!(found.starts_with(expected), "{poll} {page}: {found}");
    }
    for (poll, header, expected) in [
        (json!({}), ("x-next-page", "2"), "error: the page says at the header x-next-page"),
        (json!({}), ("x-next-page", ""), "end"),
        (json!({}), ("x-wp-totalpages", "3"), "error: the page says at the header x-wp-totalpages"),
        (json!({}), ("x-total-count", "1"), "end"),
        (json!({}), ("link", "</about>; rel=deprecation"), UNKNOWN),
        (json!({"onePage": true}), ("x-nextjs-cache", "HIT"), "end"),
        (json!({"nextCursorHeader": "X-Resume"}), ("x-resume", "c"), "c"),
    ] {
        let found = after(poll, &[header], r#"[{"id": "a"}]"#);
        assert!(found.starts_with(expected), "{header:?}: {found}");
    }
}

#[test]
fn a_list_that_is_left_out_is_empty_unless_the_page_is_something_else() {
    for (body, expected) in [
        ("", "end"),
        ("null", "end"),
        ("\u{feff} {}\n", "end"),
        (r#"{"data": null, "errors": []}"#, "end"),
        (r#"{"data": {}, "meta": {"result_count": 0}, "links": [{"rel": "self"}]}"#, "end"),
        (r#"{"data": [], "message": "OK"}"#, "end"),
        (r#"{"result": {"rows": [{"key": 1}]}}"#, r#"but seems to have items at "/result/rows"; set poll.items"#),
        (r#"{"rows": {"a": {"id": "a"}}}"#, r#"but seems to have items at "/rows/a""#),
        (r#"{"data": "later"}"#, r#"no list at "/data"; set poll.items. It is: {"data": "later"}"#),
        (r#""Unauthorized""#, "Unauthorized"),
        (r#"{"ok": false, "error": "invalid_auth"}"#, "invalid_auth"),
        (r#"{"data": [], "errors": [{"code": "throttled"}]}"#, "throttled"),
        (r#"{"errors": [{"code": "throttled"}]}"#, "throttled"),
        (r#"{"message": "Slow down"}"#, "Slow down"),
        ("<html><h1>Sign\nin</h1></html>", "): Sign in"),
    ] {
        let found = after(json!({}), &[], body);
        assert!(found.contains(expected) && (expected == "end") == (found == "end"), "{body}: {found}");
    }
}

#[test]
fn a_quote_is_short_and_holds_no_credential() {
    let poll = poll(json!({
        "url": "https://feed.test/?limit=500&key=in-the-query", "token": "t0ken", "headers": {"X-Key": "in-a-header"},
    }));
    let quote =
        poll.quote(format!("t0ken, in-the-query, in-a-header:\r\n500 is too many{}", "!".repeat(900)).as_bytes());
    assert!(quote.starts_with("*, *, *: 500 is too many!") && quote.len() == 500, "{quote}");
}

#[test]
fn an_items_version_is_its_update_time_or_else_its_content() {
    let version = |fields: Value, item: &str| poll(fields).version_of(serde_json::from_str(item).unwrap());
    let at = |text: &str| ItemVersion::UpdatedAt(text.into());
    assert_eq!(version(json!({}), r#"{"updated_at": 7, "n": 1}"#), Some(at("7")));
    assert_eq!(version(json!({}), r#"{"a": 1, "b": 2}"#), version(json!({}), r#"{"b":2,"a":1}"#));
    assert_ne!(version(json!({}), r#"{"a": 1}"#), version(json!({}), r#"{"a": 2}"#));
    assert_eq!(version(json!({"preset": "stripe"}), r#"{"pending_webhooks": 1}"#), None);

    let noon: Time = "2026-01-01T12:00:00Z".parse().unwrap();
    for (polled, first, expected) in [
        ("2026-01-01T00:00:00Z", Some("1767225600"), VersionComparison::Same),
        ("2026-01-01T00:00:01Z", Some("1767225600"), VersionComparison::Updated),
        ("8", Some("7"), VersionComparison::Updated),
        ("2026-01-01T12:00:01Z", None, VersionComparison::Updated),
        ("2026-01-01T11:59:59Z", None, VersionComparison::Unversioned),
    ] {
        assert_eq!(at(polled).compare(first.map(at).as_ref(), noon), expected, "{polled}");
    }
}
