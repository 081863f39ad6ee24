use serde_json::{Value, json};

use super::*;

const URL: &str = "https://feed.test/list?page=1";

/// What comes after the page: `end`, a cursor, a URL or an error.
fn next(mut poll: Value, links: &[&str], mut page: Value) -> String {
    poll["url"] = URL.into();
    page.as_object_mut().unwrap().entry("data").or_insert(json!([{"id": "a"}, {"id": "z"}]));
    let links = links.iter().map(ToString::to_string).collect();
    let fetched = Fetched { url: URL.parse().unwrap(), links, body: page.to_string().into() };
    match serde_json::from_value::<Poll>(poll).unwrap().read(&fetched).unwrap().next {
        Ok(Next::End) => "end".into(),
        Ok(Next::Cursor(cursor)) => cursor,
        Ok(Next::Link(url)) => url.into(),
        Err(why) => format!("error: {why}"),
    }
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
        (json!({}), json!({"data": [{"id": "a", "next": "b", "has_more": true}], "more_info": "text"}), "end"),
        (json!({}), json!({"next": null, "has_more": false}), "end"),
    ] {
        let found = next(poll, &[], page.clone());
        assert!(found.starts_with(expected), "{page}: {found}");
    }
}
