//! Polling a source: where its walk stands, and when its mark may move.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use url::Url;

use crate::Invalid;
use crate::feed_page::Next;
pub use crate::feed_page::{FeedPage, Fetched};
use crate::ids::SourceName;
use crate::poll::Poll;
use crate::time::{Time, hours, seconds};
use crate::work::ReceivedId;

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
    /// Why the last poll failed, if it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Walk {
    began: Time,
    cursor: String,
    /// Whether `cursor` is the next page's whole URL.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_link: bool,
    /// A hash of how the feed was asked. `None` in format 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    asked_as: Option<String>,
    pages: u64,
    /// The cursor at the last power of two, which a loop of any length comes back to (Brent's method).
    anchor: String,
}

impl Mark {
    pub fn first(source: &SourceName, poll: &Poll, now: Time) -> Self {
        let since = poll.since.map_or(now - hours(24), |since| since.0).to_string();
        Self { source: source.clone(), since, walk: None, not_before: None, error: None }
    }

    /// A walk's cursor or link may not fit a feed that is now asked in another way, so that walk starts again.
    pub fn fit_to(&mut self, poll: &Poll) {
        self.walk.take_if(|walk| walk.asked_as.as_ref().is_some_and(|hash| *hash != poll.hash()));
    }

    /// Call once every item of `page`, which was asked for at `asked_at`, has been processed.
    /// After an error the walk starts again from the same mark.
    pub fn pass(&mut self, page: FeedPage<'_>, poll: &Poll, asked_at: Time) -> Result<(), Invalid> {
        let walk = self.walk.take();
        let began = walk.as_ref().map_or(asked_at, |walk| walk.began);
        self.not_before = None;
        let (cursor, is_link) = match page.next? {
            Next::Cursor(cursor) => (cursor, false),
            Next::Link(url) => (url.into(), true),
            Next::End => {
                let by_our_clock = began - poll.overlap.map_or(DEFAULT_OVERLAP, seconds);
                let never_back = self.since.parse().map_or(by_our_clock, |since| by_our_clock.max(since));
                self.since = page.high_water_mark.unwrap_or_else(|| never_back.to_string());
                return Ok(());
            }
        };
        let loops = walk.as_ref().is_some_and(|walk| cursor == walk.anchor || cursor == walk.cursor);
        Invalid::unless(
            !loops,
            "the feed's pages go round in a loop; check its next links, or poll.nextCursor and poll.cursorParam",
        )?;
        let pages = walk.as_ref().map_or(1, |walk| walk.pages + 1);
        let anchor = walk.filter(|_| !pages.is_power_of_two()).map_or_else(|| cursor.clone(), |walk| walk.anchor);
        self.walk = Some(Walk { began, cursor, is_link, asked_as: Some(poll.hash()), pages, anchor });
        Ok(())
    }
}

impl Poll {
    fn hash(&self) -> String {
        hex::encode(&Sha256::digest(self.url_for("", Some("")).as_str())[..8])
    }

    pub fn page_url(&self, mark: &Mark) -> Url {
        match &mark.walk {
            // If `url` has moved to another origin since the link was stored, the walk starts again.
            Some(Walk { cursor, is_link: true, .. }) => {
                cursor.parse().ok().filter(|link| self.may_ask(link)).unwrap_or_else(|| self.url_for(&mark.since, None))
            }
            walk => self.url_for(&mark.since, walk.as_ref().map(|walk| walk.cursor.as_str())),
        }
    }

    /// Whether the mark is older than anything that the source lists.
    pub fn is_out_of_reach(&self, mark: &Mark, now: Time) -> bool {
        self.preset
            .defaults()
            .reach
            .zip(mark.since.parse::<Time>().ok())
            .is_some_and(|(reach, since)| since + reach < now)
    }
}

/// Stands in for the id of an unusable item, so that overlapping polls make one dead letter of it.
pub fn digest_id(item: &RawValue) -> ReceivedId {
    format!("unusable:{}", hex::encode(Sha256::digest(item.get()))).try_into().expect("is short")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::time::days;

    fn poll(url: &str, mut fields: Value) -> Poll {
        (fields["url"], fields["since"]) = (url.into(), "2026-01-01T00:00:00.900Z".into());
        serde_json::from_value(fields).unwrap()
    }

    fn first(poll: &Poll) -> Mark {
        Mark::first(&"shop".parse().unwrap(), poll, Time::MIN)
    }

    #[test]
    fn the_mark_goes_out_in_the_sources_own_format() {
        for (fields, query) in [
            (json!({}), "updated_since=2026-01-01T00%3A00%3A00.900Z"),
            (json!({"sinceFormat": "milliseconds", "sinceParam": "t"}), "t=1767225600900"),
            (json!({"preset": "stripe"}), "limit=100&created%5Bgte%5D=1767225600"),
        ] {
            let poll = poll("https://feed.test/", fields);
            assert_eq!(poll.page_url(&first(&poll)).query(), Some(query));
        }
    }

    #[test]
    fn a_stored_link_is_not_asked_with_another_origins_token() {
        let (old, new) = (poll("https://old.test/", json!({"nextUrl": "/next"})), poll("https://new.test/", json!({})));
        let mut mark = first(&old);
        mark.pass(old.read_page(br#"{"data":[],"next":"/p2"}"#).unwrap(), &old, Time::MIN).unwrap();
        assert_eq!(old.page_url(&mark).as_str(), "https://old.test/p2");
        assert_eq!(new.page_url(&mark), new.page_url(&first(&new)));
    }

    #[test]
    fn a_page_that_cannot_be_followed_leaves_the_mark_where_it_is() {
        let poll = poll("https://feed.test/", json!({}));
        let mut mark = first(&poll);
        assert!(mark.pass(poll.read_page(br#"{"data":[],"has_more":true}"#).unwrap(), &poll, Time::MAX).is_err());
        assert_eq!(mark, first(&poll));
    }

    #[test]
    fn stripe_lists_thirty_days() {
        let stripe = poll("https://feed.test/", json!({"preset": "stripe"}));
        let is_out_after = |age| stripe.is_out_of_reach(&first(&stripe), stripe.since.unwrap().0 + days(age));
        assert_eq!([30, 31].map(is_out_after), [false, true]);
    }
}
