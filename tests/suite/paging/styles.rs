//! A property of feeds in many styles of paging, whether a poll describes them rightly, wrongly or not at all:
//! either every item is queued, or the mark stays and the poll names what to set.

use std::collections::{BTreeMap, HashMap};

use proptest::prelude::*;
use proptest::sample::select;
use surehook_tests::*;

const SINCE: &str = "2026-01-01T00:00:00.000Z";

/// How a request names its page, and how a page names the next.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Way {
    /// At this pointer. It is the last item's id, or else opaque.
    Cursor {
        pointer: &'static str,
        is_id: bool,
    },
    CursorHeader(&'static str),
    Url(&'static str),
    LinkHeader,
    /// The last item's id is the cursor, and only a flag tells that there is more.
    LastId,
    Pages {
        first: usize,
    },
    Offsets {
        first: usize,
    },
}

/// What the last page has in the place of a cursor or a URL.
#[derive(Debug, Clone, Copy, PartialEq)]
enum LastCursor {
    Absent,
    Null,
    Blank,
    /// It leads to an empty page, which repeats it.
    Given,
}

/// What else each page says. A place without a slash is a header.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Extra {
    Nothing,
    HasMore(&'static str),
    IsLast(&'static str),
    TotalItems(&'static str),
    TotalPages(&'static str),
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Empty {
    List,
    Null,
    LeftOut,
    NoContent,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Description {
    Right,
    Missing,
    /// The feed ignores the parameter that the poll sends.
    WrongParam,
    /// The poll looks for the next page one level too deep.
    WrongPlace,
}

#[derive(Debug, Clone)]
struct Feed {
    way: Way,
    last_cursor: LastCursor,
    extra: Extra,
    empty: Empty,
    description: Description,
    count: usize,
    page_size: usize,
}

fn feeds() -> impl Strategy<Value = Feed> {
    let pointers = ["/nextCursor", "/cursor", "/meta/after", "/iterator", "/nextPageToken", "/paging/resume", "/k"];
    let way = prop_oneof![
        3 => (select(pointers.to_vec()), any::<bool>()).prop_map(|(pointer, is_id)| Way::Cursor { pointer, is_id }),
        1 => select(vec!["x-next-cursor", "x-resume"]).prop_map(Way::CursorHeader),
        1 => select(vec!["/next", "/links/next", "/onward"]).prop_map(Way::Url),
        1 => select(vec![Way::LinkHeader, Way::LastId]),
        2 => (0..2usize).prop_map(|first| Way::Pages { first }),
        2 => (0..2usize).prop_map(|first| Way::Offsets { first }),
    ];
    let extra = prop_oneof![
        Just(Extra::Nothing),
        select(vec!["/has_more", "/pageInfo/hasNextPage", "/further"]).prop_map(Extra::HasMore),
        select(vec!["/isLast", "/done", "/end_of_stream", "/fin"]).prop_map(Extra::IsLast),
        select(vec!["/total", "/meta/total_count", "x-total-count", "/n"]).prop_map(Extra::TotalItems),
        select(vec!["/total_pages", "x-wp-totalpages"]).prop_map(Extra::TotalPages),
    ];
    let last_cursor = select(vec![LastCursor::Absent, LastCursor::Null, LastCursor::Blank, LastCursor::Given]);
    let empty = select(vec![Empty::List, Empty::Null, Empty::LeftOut, Empty::NoContent]);
    let description = select(vec![
        Description::Right,
        Description::Right,
        Description::Missing,
        Description::Missing,
        Description::WrongParam,
        Description::WrongPlace,
    ]);
    (way, last_cursor, extra, empty, description, 0..8usize, 1..4usize).prop_map(
        |(way, last_cursor, extra, empty, description, count, page_size)| {
            let extra = if way == Way::LastId { Extra::HasMore("/further") } else { extra };
            Feed { way, last_cursor, extra, empty, description, count, page_size }
        },
    )
}

fn id(index: usize) -> String {
    format!("item{index}")
}

#[derive(Default)]
struct Page {
    body: Value,
    headers: Vec<(&'static str, String)>,
}

impl Page {
    fn set(&mut self, place: &'static str, value: Value) {
        match place.strip_prefix('/') {
            Some(pointer) => *pointer.split('/').fold(&mut self.body, |object, name| &mut object[name]) = value,
            None if value.is_null() => {}
            None => self.headers.push((place, value.as_str().map_or_else(|| value.to_string(), String::from))),
        }
    }
}

impl Feed {
    fn poll(&self, url: &str) -> Value {
        let param = if self.description == Description::WrongParam { "wrong" } else { "at" };
        let mut poll = match self.way {
            _ if self.description == Description::Missing => json!({}),
            Way::Cursor { pointer, .. } => json!({"nextCursor": pointer, "cursorParam": param}),
            Way::CursorHeader(name) => json!({"nextCursorHeader": name, "cursorParam": param}),
            Way::Url(pointer) => json!({"nextUrl": pointer}),
            Way::LinkHeader => json!({"nextLink": true}),
            Way::LastId => json!({"hasMore": "/further", "cursorParam": param}),
            Way::Pages { .. } => json!({"pageParam": param}),
            Way::Offsets { .. } => json!({"offsetParam": param}),
        };
        for field in ["nextCursor", "nextUrl", "hasMore"] {
            if let Some(pointer) = poll.get_mut(field)
                && self.description == Description::WrongPlace
            {
                *pointer = format!("/body{}", text(pointer)).into();
            }
        }
        poll["url"] = url.into();
        poll["since"] = SINCE.into();
        poll
    }

    /// The index of the first item that a request asks for.
    fn start(&self, at: Option<&String>) -> usize {
        let Some(at) = at else { return 0 };
        let number: usize = at.trim_start_matches(char::is_alphabetic).parse().unwrap();
        match self.way {
            Way::Pages { first } => (number - first) * self.page_size,
            Way::Offsets { first } => number - first,
            _ if at.starts_with("item") => number + 1,
            _ => number,
        }
    }

    fn answer(&self, path: &str, query: &HashMap<String, String>) -> Answer {
        let count = if query.get("updated_since").is_some_and(|since| since != SINCE) { 0 } else { self.count };
        let start = self.start(query.get("at")).min(count);
        let end = count.min(start + self.page_size);
        let has_more = end < count;
        let mut page = Page { body: json!({"kind": "list"}), ..Page::default() };
        match self.empty {
            _ if start < end => page.set("/data", (start..end).map(|index| json!({"id": id(index)})).collect()),
            Empty::List => page.set("/data", json!([])),
            Empty::Null => page.set("/data", Value::Null),
            Empty::LeftOut => {}
            Empty::NoContent => return 204.into(),
        }
        let link = format!("{path}?at=c{end}");
        let way_on = match self.way {
            Way::Cursor { pointer, is_id: true } if end > 0 => Some((pointer, id(end - 1))),
            Way::Cursor { pointer: place, .. } | Way::CursorHeader(place) => Some((place, format!("c{end}"))),
            Way::Url(pointer) => Some((pointer, link)),
            Way::LinkHeader => Some(("link", format!("<{link}>; rel=next"))),
            Way::LastId | Way::Pages { .. } | Way::Offsets { .. } => None,
        };
        if let Some((place, next)) = way_on {
            match self.last_cursor {
                _ if has_more => page.set(place, next.into()),
                LastCursor::Given => page.set(place, next.into()),
                LastCursor::Null => page.set(place, Value::Null),
                LastCursor::Blank => page.set(place, "".into()),
                LastCursor::Absent => {}
            }
        }
        match self.extra {
            Extra::Nothing => {}
            Extra::HasMore(place) => page.set(place, has_more.into()),
            Extra::IsLast(place) => page.set(place, (!has_more).into()),
            Extra::TotalItems(place) => page.set(place, count.into()),
            Extra::TotalPages(place) => page.set(place, count.div_ceil(self.page_size).into()),
        }
        Answer::Reply { status: 200, headers: page.headers, body: page.body.to_string() }
    }
}

#[tokio::test]
async fn either_all_items_are_queued_or_the_mark_stays_and_the_poll_names_the_cause() {
    let feeds = cases(300, feeds());
    let (server, served) = (Endpoint::answering(500).await, feeds.clone());
    server.script(move |request| {
        let url = reqwest::Url::parse(&format!("http://feed{}", request.path)).unwrap();
        let index: usize = url.path().rsplit('/').next().unwrap().parse().unwrap();
        served[index].answer(url.path(), &url.query_pairs().into_owned().collect())
    });
    let name = |index: usize| format!("feed{index:03}");
    let source = |index: usize| json!({"keepDays": 0, "poll": feeds[index].poll(&format!("{}/{index}", server.url()))});
    let world = World::receiving(json!({})).await;
    let mut held = 0;
    for batch in Vec::from_iter(0..feeds.len()).chunks(20) {
        world.set_sources(&batch.iter().map(|index| (name(*index), source(*index))).collect());
        // The second poll goes by what the first has learnt of a feed.
        world.settle().await;
        world.advance(minutes(1)).await;
        let mut queued: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for message in world.work().await {
            queued.entry(text(&message["source"]).into()).or_default().push(text(&message["eventId"]).into());
        }
        for (index, status) in batch.iter().zip(world.list("/v1/sources").await) {
            let feed = &feeds[*index];
            let mut ids = queued.remove(&name(*index)).unwrap_or_default();
            ids.sort();
            let seen = format!("{feed:?} queued {ids:?}, and shows {status}");
            if status["error"].is_null() {
                assert!(ids == Vec::from_iter((0..feed.count).map(id)) && status["mark"] != SINCE, "{seen}");
            } else {
                held += 1;
                assert!(feed.description != Description::Right, "{seen}");
                assert!(text(&status["error"]).contains("poll."), "{seen}");
                assert!(ids.len() == feed.count || status["mark"] == SINCE, "{seen}");
                assert!(ids.len() >= feed.count.min(feed.page_size), "the first page is still queued: {seen}");
            }
        }
    }
    assert!((50..150).contains(&held), "{held} of the feeds were held");
}
