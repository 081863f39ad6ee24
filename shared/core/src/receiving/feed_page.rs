//! Reads a page of a source's feed: its items, and what comes after it.

use nom_rfc8288::complete::{LinkData, link_lenient};
use serde_json::value::RawValue;
use url::Url;

use crate::Invalid;
use crate::document::Document;
use crate::poll::{JsonPointer, Poll};
use crate::work::{MAX_BODY_BYTES, ReceivedId, event_name, text_at};

const MAX_CURSOR_BYTES: usize = 8192;
/// Where feeds commonly say that there is more. One that says so where we were not told to look is refused.
const FLAGS: [&str; 7] =
    ["/has_more", "/hasMore", "/more", "/has_next", "/hasNextPage", "/meta/has_more", "/meta/pagination/has_more"];
const CURSORS: [&str; 13] = [
    "/next",
    "/next_cursor",
    "/next_page",
    "/next_page_token",
    "/nextPageToken",
    "/nextToken",
    "/NextToken",
    "/@odata.nextLink",
    "/links/next",
    "/meta/next_cursor",
    "/paging/next",
    "/pagination/next",
    "/response_metadata/next_cursor",
];

/// A source's answer.
pub struct Fetched {
    /// What was asked for.
    pub url: Url,
    /// The values of its `Link` headers.
    pub links: Vec<String>,
    pub body: Vec<u8>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Next {
    End,
    Cursor(String),
    Link(Url),
}

pub struct FeedPage<'a> {
    pub items: Vec<&'a RawValue>,
    pub truncated: bool,
    /// An error if there is a sign of more pages that cannot be followed.
    pub(crate) next: Result<Next, Invalid>,
    pub(crate) high_water_mark: Option<String>,
}

fn or<'a>(pointer: &'a Option<JsonPointer>, default: &'a str) -> &'a str {
    pointer.as_ref().map_or(default, JsonPointer::as_str)
}

/// Whether something other than a no or a blank stands there, or `None` if nothing does.
fn is_set(json: &Document<'_>, pointer: &str) -> Option<bool> {
    Some(!["null", "false", "0", r#""""#, r#""false""#, "{}", "[]"].contains(&json.at(pointer)?.text().get()))
}

/// The target of `rel="next"`.
fn next_link(headers: &[String]) -> Result<Option<&str>, Invalid> {
    let is_next = |link: &LinkData<'_>| {
        let rel =
            link.params.iter().find(|param| param.key.eq_ignore_ascii_case("rel")).and_then(|rel| rel.val.as_ref());
        rel.is_some_and(|rel| rel.split(' ').any(|name| name.eq_ignore_ascii_case("next")))
    };
    for header in headers.iter().filter(|header| header.to_lowercase().contains("next")) {
        let links = link_lenient::<nom_language::error::VerboseError<&str>>(header.trim());
        let links = links.map_err(|_| Invalid::new("the page's Link header names a next page, but cannot be read"))?;
        if let Some(link) = links.into_iter().flatten().find(is_next) {
            return Ok(Some(link.url));
        }
    }
    Ok(None)
}

impl Poll {
    pub fn read<'a>(&self, fetched: &'a Fetched) -> Result<FeedPage<'a>, Invalid> {
        self.read_parts(&fetched.url, &fetched.links, &fetched.body)
    }

    /// [`read`](Self::read) for a page without `Link` headers.
    pub fn read_page<'a>(&self, bytes: &'a [u8]) -> Result<FeedPage<'a>, Invalid> {
        self.read_parts(&self.url, &[], bytes)
    }

    fn read_parts<'a>(&self, url: &Url, links: &[String], bytes: &'a [u8]) -> Result<FeedPage<'a>, Invalid> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let json: Document<'a> =
            serde_json::from_slice(bytes).map_err(|error| Invalid(format!("the page is not JSON: {error}")))?;
        let pointer = self
            .items
            .as_ref()
            .map_or(if bytes.trim_ascii().starts_with(b"[") { "" } else { "/data" }, JsonPointer::as_str);
        let items = json.at(pointer).and_then(|items| serde_json::from_str(items.text().get()).ok());
        let items: Vec<_> =
            items.ok_or_else(|| Invalid(format!("the page has no list at {pointer:?}; set poll.items")))?;
        let (next, high_water_mark) = (self.next_after(&json, &items, url, links), text_at(&json, "/highWaterMark"));
        let next_bytes = match &next {
            Ok(Next::Cursor(cursor)) => cursor.len(),
            Ok(Next::Link(url)) => url.as_str().len(),
            Ok(Next::End) | Err(_) => 0,
        };
        let fits = next_bytes.max(high_water_mark.as_ref().map_or(0, String::len)) <= MAX_CURSOR_BYTES;
        Invalid::unless(fits, "the page's cursor or mark is over 8 KB")?;
        let truncated = json.at("/truncated").is_some_and(|flag| flag.equals(&true.into()));
        Ok(FeedPage { items, truncated, next, high_water_mark })
    }

    fn next_after(
        &self,
        json: &Document<'_>,
        items: &[&RawValue],
        url: &Url,
        links: &[String],
    ) -> Result<Next, Invalid> {
        let flag = self.has_more.as_ref().map(JsonPointer::as_str).or(self.preset.defaults().has_more);
        let (has_more, cursor_pointer) =
            (flag.and_then(|flag| is_set(json, flag)), or(&self.next_cursor, "/nextCursor"));
        // Some feeds give a cursor on their last page too.
        if has_more == Some(false) {
            return Ok(Next::End);
        }
        if let Some(cursor) = text_at(json, cursor_pointer) {
            return Ok(Next::Cursor(cursor));
        }
        let in_body = self.next_url.as_ref().and_then(|pointer| text_at(json, pointer.as_str()));
        if let Some(target) = in_body.as_deref().map_or_else(|| next_link(links), |target| Ok(Some(target)))? {
            let next =
                url.join(target).map_err(|why| Invalid(format!("the link to the next page is not a URL ({why})")))?;
            let elsewhere = format!(
                "the next page is at {}, and is not asked for; the token is for poll.url's origin alone",
                next.origin().ascii_serialization()
            );
            Invalid::unless(self.may_ask(&next), elsewhere)?;
            // A feed that is made for polling ends with an empty page that links to itself.
            return Ok(if items.is_empty() && next == *url { Next::End } else { Next::Link(next) });
        }
        if has_more == Some(true) {
            let id = items.last().and_then(|item| text_at(&Document::new(item), or(&self.id, "/id")));
            let no_id =
                || Invalid::new("the page says that there is more, but has no last item with an id to go on from");
            return id.map(Next::Cursor).ok_or_else(no_id);
        }
        self.check_is_last(json, cursor_pointer).map(|()| Next::End)
    }

    fn check_is_last(&self, json: &Document<'_>, cursor_pointer: &str) -> Result<(), Invalid> {
        let told: Vec<&str> = self.next_url.iter().map(JsonPointer::as_str).chain([cursor_pointer]).collect();
        // A feed that has the field that we were told of, and leaves it blank, has said that it ends.
        let cursors = if told.iter().any(|pointer| json.at(pointer).is_some()) { &[][..] } else { &CURSORS };
        let sign = told.iter().chain(&FLAGS).chain(cursors).find(|pointer| is_set(json, pointer) == Some(true));
        sign.map_or(Ok(()), |pointer| {
            let fix = "set poll.preset, or poll.nextCursor, poll.nextUrl or poll.hasMore";
            Err(Invalid(format!("the page says at {pointer} that there is more, and that cannot be followed; {fix}")))
        })
    }

    /// The id to dedupe `item` on, or why it cannot be used.
    pub fn id_of(&self, item: &RawValue) -> Result<ReceivedId, Invalid> {
        let document = Document::new(item);
        let field = |pointer: &str| {
            text_at(&document, pointer).ok_or_else(|| Invalid(format!("the item has no string or number at {pointer}")))
        };
        let mut id = field(or(&self.id, "/id"))?;
        if self.versioned {
            let updated_at = match &self.updated_at {
                Some(pointer) => field(pointer.as_str()),
                None => field("/updatedAt").or_else(|_| field("/timestamp")),
            };
            id = format!("{id}@{}", updated_at?);
        }
        Invalid::unless(
            item.get().len() <= MAX_BODY_BYTES,
            format!("the item {id:.100} is over 4 MiB; this is its start"),
        )?;
        Ok(ReceivedId::fitting(id))
    }

    pub fn kind_of(&self, item: &RawValue) -> Option<String> {
        text_at(&Document::new(item), or(&self.kind, "/type")).and_then(event_name)
    }
}

#[cfg(test)]
mod tests;
