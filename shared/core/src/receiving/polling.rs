//! Polling a source: where a walk stands, and how its pages are read.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use url::Url;

use crate::Invalid;
use crate::document::Document;
use crate::ids::SourceName;
use crate::sources::{JsonPointer, Poll};
use crate::time::{Time, hours, seconds};
use crate::work::{MAX_BODY_BYTES, ReceivedId, scalar_text};

const DEFAULT_OVERLAP: Duration = seconds(600);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Mark {
    pub source: SourceName,
    /// Everything before this has been processed. It is text, to go back as the source wrote it.
    pub since: String,
    /// A walk that is under way, and may take several invocations.
    pub walk: Option<Walk>,
    /// From a `Retry-After`.
    pub not_before: Option<Time>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Walk {
    began: Time,
    cursor: String,
    pages: u64,
    /// The cursor at the last power of two, which a loop of any length comes back to (Brent's method).
    anchor: String,
}

pub struct FeedPage<'a> {
    pub items: Vec<&'a RawValue>,
    pub truncated: bool,
    next_cursor: Option<String>,
    high_water_mark: Option<String>,
}

impl Mark {
    pub fn first(source: &SourceName, poll: &Poll, now: Time) -> Self {
        let since = poll.since.map_or(now - hours(24), |since| since.0).to_string();
        Self { source: source.clone(), since, walk: None, not_before: None }
    }

    /// Call once every item of `page`, which was asked for at `asked_at`, has been processed.
    /// After an error the walk starts again from the same mark.
    pub fn pass(&mut self, page: FeedPage<'_>, poll: &Poll, asked_at: Time) -> Result<(), Invalid> {
        let walk = self.walk.take();
        let began = walk.as_ref().map_or(asked_at, |walk| walk.began);
        self.not_before = None;
        let Some(cursor) = page.next_cursor else {
            let by_our_clock = began - poll.overlap.map_or(DEFAULT_OVERLAP, seconds);
            let never_back = self.since.parse().map_or(by_our_clock, |since| by_our_clock.max(since));
            self.since = page.high_water_mark.unwrap_or_else(|| never_back.to_string());
            return Ok(());
        };
        let loops = walk.as_ref().is_some_and(|walk| cursor == walk.anchor || cursor == walk.cursor);
        Invalid::unless(!loops, "the feed's cursor goes round in a loop; check poll.nextCursor")?;
        let pages = walk.as_ref().map_or(1, |walk| walk.pages + 1);
        let anchor = walk.filter(|_| !pages.is_power_of_two()).map_or_else(|| cursor.clone(), |walk| walk.anchor);
        self.walk = Some(Walk { began, cursor, pages, anchor });
        Ok(())
    }
}

fn or<'a>(pointer: &'a Option<JsonPointer>, default: &'a str) -> &'a str {
    pointer.as_ref().map_or(default, JsonPointer::as_str)
}

fn text_at(json: &Document<'_>, pointer: &str) -> Option<String> {
    scalar_text(json.at(pointer)?.text()).filter(|text| !text.is_empty())
}

impl Poll {
    pub fn page_url(&self, mark: &Mark) -> Url {
        let mut url = self.url.clone();
        url.query_pairs_mut().append_pair(self.since_param.as_deref().unwrap_or("updated_since"), &mark.since);
        if let Some(walk) = &mark.walk {
            url.query_pairs_mut().append_pair(self.cursor_param.as_deref().unwrap_or("cursor"), &walk.cursor);
        }
        url
    }

    pub fn read_page<'a>(&self, bytes: &'a [u8]) -> Result<FeedPage<'a>, Invalid> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let json: Document<'a> =
            serde_json::from_slice(bytes).map_err(|error| Invalid(format!("the page is not JSON: {error}")))?;
        let pointer = or(&self.items, "/data");
        let items = json.at(pointer).and_then(|items| serde_json::from_str(items.text().get()).ok());
        let page = FeedPage {
            items: items.ok_or_else(|| Invalid(format!("the page has no list at {pointer:?}; set poll.items")))?,
            truncated: json.at("/truncated").is_some_and(|flag| flag.equals(&true.into())),
            next_cursor: text_at(&json, or(&self.next_cursor, "/nextCursor")),
            high_water_mark: text_at(&json, "/highWaterMark"),
        };
        let fits = page.next_cursor.iter().chain(&page.high_water_mark).all(|text| text.len() <= 8192);
        Invalid::unless(fits, "the page's cursor or mark is over 8 KB").map(|()| page)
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
            format!("the item {id:.100} is over 260 KiB; this is its start"),
        )?;
        id.try_into().map_err(|why| Invalid(format!("the item's id {why}")))
    }
}

/// Stands in for the id of an unusable item, so that overlapping polls make one dead letter of it.
pub fn digest_id(item: &RawValue) -> ReceivedId {
    format!("unusable:{}", hex::encode(Sha256::digest(item.get()))).try_into().expect("is short")
}
