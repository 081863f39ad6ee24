//! Polling a source: where its walk stands, and when its mark may move.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use url::Url;

use crate::inbound::feed_page::PolledPage;
use crate::inbound::feed_page::next_page::Next;
use crate::inbound::poll::{Numbering, Poll};
use crate::inbound::work::ReceivedId;
use crate::value::ids::SourceName;
use crate::value::invalid::Invalid;
use crate::value::time::{Time, hours, seconds};

const DEFAULT_OVERLAP: Duration = seconds(600);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Checkpoint {
    pub source: SourceName,
    /// Everything before this has been processed. It is text, to go back as the source wrote it.
    pub since: String,
    /// A walk that is under way, and may take several invocations.
    pub walk: Option<PollRun>,
    /// From a `Retry-After`.
    pub not_before: Option<Time>,
    /// Why the last poll failed, if it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The hash of the poll under which a cursor or a link was last followed. Such a feed is known to give them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    followed_as: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PollRun {
    began: Time,
    /// A cursor, a link or a number. It is empty before the first page of a second pass.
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    numbered: Option<Numbered>,
}

/// What a walk by page numbers or offsets has to remember.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Numbered {
    /// How many items the pages from number 1 on have had.
    items: u64,
    last_digest: Option<String>,
    /// The last page did not say that there is more.
    is_guess: bool,
    is_second_pass: bool,
}

impl Checkpoint {
    pub fn first(source: &SourceName, poll: &Poll, now: Time) -> Self {
        let since = poll.since.map_or(now - hours(24), |since| since.0).to_string();
        Self { source: source.clone(), since, walk: None, not_before: None, error: None, followed_as: None }
    }

    /// A walk's cursor or link may not fit a feed that is now asked in another way, so that walk starts again.
    pub fn fit_to(&mut self, poll: &Poll) {
        self.walk.take_if(|walk| walk.asked_as.as_ref().is_some_and(|hash| *hash != poll.hash()));
    }

    /// What leads to the next page. `None` before a walk's first page.
    pub(crate) fn cursor(&self) -> Option<&str> {
        self.walk.as_ref().map(|walk| walk.cursor.as_str()).filter(|cursor| !cursor.is_empty())
    }

    pub(crate) fn has_followed(&self, poll: &Poll) -> bool {
        self.followed_as.as_ref().is_some_and(|hash| *hash == poll.hash())
    }

    fn numbered(&self) -> Option<&Numbered> {
        self.walk.as_ref()?.numbered.as_ref()
    }

    pub(crate) fn items_read(&self) -> u64 {
        self.numbered().map_or(0, |numbered| numbered.items)
    }

    pub(crate) fn last_digest(&self) -> Option<&str> {
        self.numbered()?.last_digest.as_deref()
    }

    /// Whether the next page is asked for only to see if there is one. Some feeds then answer 404 or 416.
    pub fn may_be_past_the_end(&self) -> bool {
        self.numbered().is_some_and(|numbered| numbered.is_guess)
    }

    /// Call once every item of `page`, which was asked for at `asked_at`, has been processed.
    /// After an error the walk starts again from the same mark.
    pub fn pass(&mut self, page: PolledPage<'_>, poll: &Poll, asked_at: Time) -> Result<(), Invalid> {
        let items = self.items_read() + page.items.len() as u64;
        let is_second_pass = self.numbered().is_some_and(|numbered| numbered.is_second_pass);
        let walk = self.walk.take();
        let began = walk.as_ref().map_or(asked_at, |walk| walk.began);
        self.not_before = None;
        let (cursor, is_link, numbered) = match page.next? {
            Next::Cursor(cursor) => (cursor, false, None),
            Next::Link(url) => (poll.stored_link(&url), true, None),
            Next::Number { number, is_guess } => {
                // Page 1 may be the first page again, so the count starts there.
                let items = if number == 1 { 0 } else { items };
                let numbered = Numbered { items, last_digest: Some(page.digest), is_guess, is_second_pass };
                (number.to_string(), false, Some(numbered))
            }
            Next::End => {
                let has_turned_pages = walk.is_some_and(|walk| walk.numbered.is_some());
                if has_turned_pages && !is_second_pass && !self.is_within_overlap(poll, began) {
                    self.walk = Some(PollRun::second_pass(poll, began));
                } else {
                    self.since = page.high_water_mark.unwrap_or_else(|| self.next_since(poll, began).to_string());
                }
                return Ok(());
            }
        };
        let loops = walk.as_ref().is_some_and(|walk| cursor == walk.anchor || cursor == walk.cursor);
        Invalid::unless(
            !loops,
            "the feed's pages go round in a loop; check its next links, or poll.nextCursor and poll.cursorParam",
        )?;
        if numbered.is_none() {
            self.followed_as = Some(poll.hash());
        }
        let pages = walk.as_ref().map_or(1, |walk| walk.pages + 1);
        let anchor = walk.filter(|_| !pages.is_power_of_two()).map_or_else(|| cursor.clone(), |walk| walk.anchor);
        self.walk = Some(PollRun { began, cursor, is_link, asked_as: Some(poll.hash()), pages, anchor, numbered });
        Ok(())
    }

    /// The mark after a whole walk that `began` then. It never goes back.
    fn next_since(&self, poll: &Poll, began: Time) -> Time {
        let by_our_clock = began - poll.overlap();
        self.since.parse().map_or(by_our_clock, |since| by_our_clock.max(since))
    }

    /// Whether the walk before this one has already read all that the mark is about to pass.
    fn is_within_overlap(&self, poll: &Poll, began: Time) -> bool {
        self.since.parse().is_ok_and(|since: Time| self.next_since(poll, began) <= since + poll.overlap())
    }
}

impl PollRun {
    /// When an item leaves a numbered list during a walk, the later ones move up, and one of them is skipped.
    /// So the mark passes nothing in such a list until it has been read twice.
    fn second_pass(poll: &Poll, began: Time) -> Self {
        Self {
            began,
            cursor: String::new(),
            is_link: false,
            asked_as: Some(poll.hash()),
            pages: 0,
            anchor: String::new(),
            numbered: Some(Numbered { is_second_pass: true, ..Numbered::default() }),
        }
    }
}

impl Poll {
    fn overlap(&self) -> Duration {
        self.overlap.map_or(DEFAULT_OVERLAP, seconds)
    }

    /// Of how the feed is asked. It differs from the hash of format 3, so that a function of that format starts a
    /// walk again whose link or number it could not follow.
    fn hash(&self) -> String {
        let way = match self.numbering() {
            None => "cursor",
            Some(Numbering::Pages(_)) => "pages",
            Some(Numbering::Offsets(_)) => "offsets",
        };
        let hash = Sha256::new().chain_update(way).chain_update(self.url_for("", None).as_str());
        hex::encode(&hash.chain_update(self.url_for("", Some("")).as_str()).finalize()[..8])
    }

    pub fn page_url(&self, mark: &Checkpoint) -> Url {
        match &mark.walk {
            // If `url` has moved to another origin since the link was stored, the walk starts again.
            Some(PollRun { cursor, is_link: true, .. }) => {
                self.link_from(cursor).unwrap_or_else(|| self.url_for(&mark.since, None))
            }
            _ => self.url_for(&mark.since, mark.cursor()),
        }
    }

    /// Whether the mark is older than anything that the source lists.
    pub fn is_out_of_reach(&self, mark: &Checkpoint, now: Time) -> bool {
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
    use crate::inbound::feed_page::FetchedPage;
    use crate::value::time::days;

    fn poll(url: &str, mut fields: Value) -> Poll {
        (fields["url"], fields["since"]) = (url.into(), "2026-01-01T00:00:00.900Z".into());
        serde_json::from_value(fields).unwrap()
    }

    fn first(poll: &Poll) -> Checkpoint {
        Checkpoint::first(&"shop".parse().unwrap(), poll, Time::MIN)
    }

    /// Gives `page` as the answer to the request that `mark` stands before.
    fn pass(mark: &mut Checkpoint, poll: &Poll, page: Value, now: Time) -> Result<(), Invalid> {
        let fetched =
            FetchedPage { url: poll.page_url(mark), headers: Default::default(), body: page.to_string().into() };
        let page = poll.read(&fetched, mark)?;
        mark.pass(page, poll, now)
    }

    #[test]
    fn the_mark_goes_out_in_the_sources_own_format() {
        for (fields, query) in [
            (json!({}), "updated_since=2026-01-01T00%3A00%3A00.900Z"),
            (json!({"sinceFormat": "rfc3339Seconds"}), "updated_since=2026-01-01T00%3A00%3A00Z"),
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
        pass(&mut mark, &old, json!({"data": [], "next": "/p2"}), Time::MIN).unwrap();
        assert_eq!(old.page_url(&mark).as_str(), "https://old.test/p2");
        assert_eq!(new.page_url(&mark), new.page_url(&first(&new)));
    }

    #[test]
    fn a_page_that_cannot_be_followed_leaves_the_mark_where_it_is() {
        let poll = poll("https://feed.test/", json!({}));
        let mut mark = first(&poll);
        assert!(pass(&mut mark, &poll, json!({"data": [], "has_more": true}), Time::MAX).is_err());
        assert_eq!(mark, first(&poll));
    }

    #[test]
    fn a_stored_link_holds_no_credential_of_the_url() {
        let poll = poll("https://me:pa55word@feed.test/list?limit=5&key=s3cr%2Bet", json!({"nextUrl": "/next"}));
        let mut mark = first(&poll);
        pass(&mut mark, &poll, json!({"data": [], "next": "?after=a%20b&key=s3cr%2bet"}), Time::MIN).unwrap();
        let stored = json!(mark).to_string();
        assert!(!stored.contains("s3cr") && !stored.contains("pa55word"), "{stored}");
        assert_eq!(poll.page_url(&mark).as_str(), "https://me:pa55word@feed.test/list?after=a%20b&key=s3cr%2Bet");
    }

    #[test]
    fn a_feed_that_has_given_a_cursor_ends_where_it_gives_none() {
        let (poll, unsigned) = (poll("https://feed.test/", json!({})), json!({"data": [{"id": "a"}]}));
        let mut mark = first(&poll);
        assert!(pass(&mut mark, &poll, unsigned.clone(), Time::MIN).is_err());
        pass(&mut mark, &poll, json!({"data": [], "nextCursor": "c"}), Time::MIN).unwrap();
        for _ in ["this walk", "the next"] {
            pass(&mut mark, &poll, unsigned.clone(), Time::MIN).unwrap();
            assert_eq!(mark.walk, None);
        }
    }

    #[test]
    fn numbered_pages_are_read_twice_unless_the_last_walk_has_read_them() {
        let poll = poll("https://feed.test/?page=1", json!({"pageParam": "page", "sinceParam": "t"}));
        let mut mark = first(&poll);
        let start = poll.since.unwrap().0 + days(1);
        let mut walk_at = |now| {
            let mut asked = Vec::new();
            while asked.is_empty() || mark.walk.is_some() {
                let url = poll.page_url(&mark);
                let number: String =
                    url.query_pairs().filter(|(name, _)| name == "page").map(|(_, number)| number).collect();
                pass(&mut mark, &poll, json!({"data": [{"id": number}], "total_pages": 2}), now).unwrap();
                asked.push(number);
            }
            asked
        };
        assert_eq!(walk_at(start), ["1", "2", "1", "2"]);
        assert_eq!(walk_at(start + seconds(300)), ["1", "2"]);
        assert_eq!(mark.since, (start - seconds(300)).to_string());
    }

    #[test]
    fn stripe_lists_thirty_days() {
        let stripe = poll("https://feed.test/", json!({"preset": "stripe"}));
        let is_out_after = |age| stripe.is_out_of_reach(&first(&stripe), stripe.since.unwrap().0 + days(age));
        assert_eq!([30, 31].map(is_out_after), [false, true]);
    }
}
