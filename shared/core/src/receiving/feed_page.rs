//! Reads a page of a source's feed: its items, and what comes after it.

use nom_rfc8288::complete::{LinkData, link_lenient};
use serde_json::value::RawValue;
use url::Url;

use crate::Invalid;
use crate::document::Document;
use crate::poll::{JsonPointer, Poll};
use crate::signs_of_more::{Signs, is_set};
use crate::work::{MAX_BODY_BYTES, ReceivedId, event_name, text_at};

const MAX_CURSOR_BYTES: usize = 8192;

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

impl FeedPage<'_> {
    /// Some feeds never end, but give a new link on each empty page, for what will come.
    pub fn is_empty_with_link(&self) -> bool {
        self.items.is_empty() && matches!(self.next, Ok(Next::Link(_)))
    }
}

fn or<'a>(pointer: &'a Option<JsonPointer>, default: &'a str) -> &'a str {
    pointer.as_ref().map_or(default, JsonPointer::as_str)
}

fn is_set_at(json: &Document<'_>, pointer: &str) -> Option<bool> {
    is_set(json.at(pointer)?.text())
}

/// The target of `rel="next"`.
fn next_link(headers: &[String]) -> Result<Option<&str>, Invalid> {
    let is_next = |link: &LinkData<'_>| {
        let rel =
            link.params.iter().find(|param| param.key.eq_ignore_ascii_case("rel")).and_then(|rel| rel.val.as_ref());
        rel.is_some_and(|rel| rel.split([' ', '\'']).any(|name| name.eq_ignore_ascii_case("next")))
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
            (flag.and_then(|flag| is_set_at(json, flag)), or(&self.next_cursor, "/nextCursor"));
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
        let (signs, unusable) =
            (Signs::of(json.text()), told.iter().find(|pointer| is_set_at(json, pointer) == Some(true)));
        // Some feeds give a cursor on their last page too. They say that it ends by a flag, or by a blank where we look.
        let says_it_ends = signs.no.is_some() || told.iter().any(|pointer| json.at(pointer).is_some());
        let sign = unusable.map(ToString::to_string).or(signs.yes).or(signs.cursor.filter(|_| !says_it_ends));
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
