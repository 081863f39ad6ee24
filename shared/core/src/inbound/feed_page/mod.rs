//! Reads a page of a source's feed: its items, and what comes after it.
//!
//! [`Poll::read_page`] turns a [`FetchedPage`] into a [`PolledPage`]. `next_page` decides whether another page follows,
//! [`items`] reads each item's id and version, and `quoting` makes an answer safe to repeat in an error.

pub mod items;
pub(crate) mod next_page;
mod quoting;

use http::HeaderMap;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use url::Url;

use crate::inbound::feed_page::next_page::{NextPage, PageEvidence};
use crate::inbound::poll::{JsonPointer, Poll};
use crate::inbound::polling::Checkpoint;
use crate::inbound::signs_of_more::{CursorHints, PagingSigns, fields_of, is_set, pointer_to};
use crate::inbound::work::text_at;
use crate::value::document::Document;
use crate::value::invalid::Invalid;

const MAX_CURSOR_BYTES: usize = 8192;
const MAX_EMPTY_PAGES_WITH_LINK: usize = 10;
/// Higher than the limit for links, since a feed that filters its pages can give many empty ones before its end.
const MAX_EMPTY_PAGES_WITH_CURSOR: usize = 100;
/// How deep to look for a list that is not where `poll.items` says.
const MAX_LIST_DEPTH: usize = 6;

/// A source's answer to the request for a page, not yet parsed.
pub struct FetchedPage {
    /// The URL that was requested.
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

/// A parsed page of a source's feed.
pub struct PolledPage<'a> {
    pub items: Vec<&'a RawValue>,
    /// Whether the feed says that it no longer reaches back to the high-water mark.
    pub truncated: bool,
    /// What follows the page. An error if the page neither leads on nor shows that it is the last.
    pub(crate) next: Result<NextPage, Invalid>,
    /// Where the feed itself says that the next run should start.
    pub(crate) high_water_mark: Option<String>,
    /// A hash of the items' ids, to notice a feed that gives the same page for every number.
    pub(crate) digest: String,
}

impl PolledPage<'_> {
    /// After how many empty pages in a row the run pauses until the next poll. `None` if this page has items.
    ///
    /// Some feeds never end: each empty page has a new cursor or link, for items that are still to come.
    pub fn max_empty_in_a_row(&self) -> Option<usize> {
        let max = if matches!(self.next, Ok(NextPage::Link(_))) {
            MAX_EMPTY_PAGES_WITH_LINK
        } else {
            MAX_EMPTY_PAGES_WITH_CURSOR
        };
        self.items.is_empty().then_some(max)
    }
}

impl Poll {
    /// Parses `fetched`, the page that comes next after `checkpoint`.
    pub fn read_page<'a>(&self, fetched: &'a FetchedPage, checkpoint: &Checkpoint) -> Result<PolledPage<'a>, Invalid> {
        let body = fetched.body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&fetched.body).trim_ascii();
        let body = if body.is_empty() { b"null".as_slice() } else { body };
        let json: Document<'a> = serde_json::from_slice(body)
            .map_err(|error| Invalid(format!("the page is not JSON ({error}): {}", self.quote(body))))?;

        let items = self.items_in(&json)?;
        let ids: Vec<Option<String>> = items.iter().map(|item| self.id_in(&Document::new(item))).collect();
        let last_id = ids.last().and_then(Option::as_deref);
        let hash = items.iter().zip(&ids).fold(Sha256::new(), |hash, (item, id)| {
            hash.chain_update(id.as_deref().unwrap_or(item.get())).chain_update("\n")
        });
        let digest = hex::encode(&hash.finalize()[..8]);

        let hints = CursorHints { last_id, configured: self.paging_places() };
        let signs = PagingSigns::find(json.text(), &fetched.headers, &hints);
        let page =
            PageEvidence { fetched, json: &json, item_count: items.len() as u64, last_id, digest: &digest, signs };
        let next = self.next_after(&page, checkpoint);
        let high_water_mark = text_at(&json, "/highWaterMark");

        let next_bytes = match &next {
            Ok(NextPage::Cursor(cursor)) => cursor.len(),
            Ok(NextPage::Link(url)) => url.as_str().len(),
            Ok(NextPage::End | NextPage::Number { .. }) | Err(_) => 0,
        };
        let fits = next_bytes.max(high_water_mark.as_ref().map_or(0, String::len)) <= MAX_CURSOR_BYTES;
        Invalid::unless(fits, "the page's cursor or mark is over 8 KB")?;

        let truncated = json.at("/truncated").is_some_and(|flag| flag.equals(&true.into()));
        Ok(PolledPage { items, truncated, next, high_water_mark, digest })
    }

    /// The page's items.
    ///
    /// A missing list counts as empty, since many feeds leave an empty list out. It is an error, though, if the page
    /// reports a failure, seems to have its items elsewhere, or has something other than a list there.
    fn items_in<'a>(&self, json: &Document<'a>) -> Result<Vec<&'a RawValue>, Invalid> {
        let page = json.text();
        let quote = || self.quote(page.get().as_bytes());
        let pointer = pointer_or(&self.items, if page.get().starts_with('[') { "" } else { "/data" });
        let found = json.at(pointer).map(|found| found.text().get()).filter(|text| !["null", "{}"].contains(text));
        let list: Option<Vec<&RawValue>> = found.and_then(|text| serde_json::from_str(text).ok());
        if list.as_ref().is_none_or(Vec::is_empty) && reports_failure(json, list.is_some()) {
            return Err(Invalid(format!("the feed answered with an error: {}", quote())));
        }
        if let Some(items) = list {
            return Ok(items);
        }

        let no_list = format!("the page has no list at {pointer:?}");
        if let Some(elsewhere) = self.find_items(page, "", MAX_LIST_DEPTH) {
            return Err(Invalid(format!("{no_list}, but seems to have items at {elsewhere:?}; set poll.items")));
        }
        let can_hold_a_list = page.get().starts_with(['{', '[']) || page.get() == "null";
        if found.is_some() || !can_hold_a_list {
            return Err(Invalid(format!("{no_list}; set poll.items. It is: {}", quote())));
        }
        Ok(Vec::new())
    }

    /// Searches `value`, which is at `pointer`, for what looks like items. Returns the JSON Pointer to a list of
    /// objects, or to an object that has an item's id.
    fn find_items(&self, value: &RawValue, pointer: &str, depth: usize) -> Option<String> {
        if let Some(inside) = value.get().strip_prefix('[') {
            let is_links = pointer.to_lowercase().ends_with("links");
            return (inside.trim_start().starts_with('{') && !is_links).then(|| pointer.into());
        }
        let fields = if depth > 0 { fields_of(value) } else { Default::default() };
        let inner =
            fields.iter().find_map(|(name, field)| self.find_items(field, &pointer_to(pointer, name), depth - 1));
        inner.or_else(|| self.id_in(&Document::new(value)).map(|_| pointer.into()))
    }
}

/// The configured `pointer`, or else `default`.
fn pointer_or<'a>(pointer: &'a Option<JsonPointer>, default: &'a str) -> &'a str {
    pointer.as_ref().map_or(default, JsonPointer::as_str)
}

/// Whether a page without items is an error that came with the status 200.
fn reports_failure(json: &Document<'_>, has_list: bool) -> bool {
    let flag = |pointer: &str| json.at(pointer).and_then(|value| is_set(value.text().get()));
    let has_any = |pointers: &[&str]| pointers.iter().any(|pointer| flag(pointer) == Some(true));
    has_any(&["/error", "/errors"])
        || [flag("/ok"), flag("/success")].contains(&Some(false))
        || (!has_list && has_any(&["/message", "/detail", "/errorMessage", "/error_message"]))
}

#[cfg(test)]
mod tests;
