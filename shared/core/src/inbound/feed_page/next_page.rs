//! Decides what comes after a page.
//!
//! A run ends only on evidence: an empty page, a sign that the page is the last, the lack of a sign that this feed is
//! known to give, or the setting `onePage`. Any other page that does not lead on is an error, so that the high-water
//! mark stays and no item is skipped.

use http::header::LINK;
use nom_rfc8288::complete::{LinkData, link_lenient};
use url::Url;

use crate::inbound::feed_page::{FetchedPage, pointer_or};
use crate::inbound::poll::{JsonPointer, Numbering, Poll};
use crate::inbound::polling::Checkpoint;
use crate::inbound::signs_of_more::{PagingSigns, is_set};
use crate::inbound::work::text_at;
use crate::value::document::Document;
use crate::value::invalid::Invalid;

const CURSOR_ADVICE: &str = "set poll.nextCursor and poll.cursorParam, or poll.nextUrl, poll.nextCursorHeader, \
    poll.hasMore, poll.pageParam or poll.offsetParam";
const NUMBERING_ADVICE: &str = "set poll.pageParam or poll.offsetParam, or whichever field tells how the feed pages";
const NO_EVIDENCE: &str = "the page does not show whether it is the last, so the mark stays; tell how the feed pages \
    with poll.nextCursor, poll.nextUrl, poll.nextLink, poll.hasMore, poll.pageParam or poll.offsetParam, \
    or set poll.onePage if it always gives all in one page";

/// How to request the next page, if there is one.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum NextPage {
    End,
    Cursor(String),
    Link(Url),
    /// A page's number or an offset.
    Number {
        number: u64,
        /// Whether the next page may not exist, because nothing on this page said that there is more.
        is_guess: bool,
    },
}

/// Everything about a page that helps to decide what follows it.
pub(crate) struct PageEvidence<'p, 'a> {
    pub fetched: &'p FetchedPage,
    pub json: &'p Document<'a>,
    pub item_count: u64,
    /// The id of the page's last item.
    pub last_id: Option<&'p str>,
    pub digest: &'p str,
    pub signs: PagingSigns,
}

impl PageEvidence<'_, '_> {
    /// Whether the value at `pointer` is neither false nor blank. `None` if it is missing or `null`.
    fn is_set_at(&self, pointer: &str) -> Option<bool> {
        is_set(self.json.at(pointer)?.text().get())
    }

    fn header(&self, name: &str) -> Option<String> {
        self.fetched.headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into())
    }

    /// The target of the `Link` header's link with the relation `wanted`.
    fn link(&self, wanted: &str) -> Result<Option<String>, Invalid> {
        let is_wanted = |link: &LinkData<'_>| {
            let rel = link.params.iter().find(|param| param.key.eq_ignore_ascii_case("rel"));
            let names = rel.and_then(|rel| rel.val.as_ref());
            names.is_some_and(|names| names.split([' ', '\'']).any(|name| name.eq_ignore_ascii_case(wanted)))
        };
        let headers = self.fetched.headers.get_all(LINK).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        for header in headers.filter(|header| header.to_lowercase().contains(wanted)) {
            let links = link_lenient::<nom_language::error::VerboseError<&str>>(header.trim())
                .map_err(|_| Invalid(format!("the page's Link header names a {wanted} page, but cannot be read")))?;
            if let Some(link) = links.into_iter().flatten().find(is_wanted) {
                return Ok(Some(link.url.into()));
            }
        }
        Ok(None)
    }

    /// Whether a page without a link to a next page hints that it is the last, as a `first` or `prev` link does.
    fn hints_at_end(&self) -> bool {
        let has_link = |relation: &&str| matches!(self.link(relation), Ok(Some(_)));
        self.signs.hints_at_end || ["first", "prev"].iter().any(has_link)
    }
}

impl Poll {
    /// Decides what follows `page`, which was requested from `checkpoint`.
    pub(crate) fn next_after(&self, page: &PageEvidence<'_, '_>, checkpoint: &Checkpoint) -> Result<NextPage, Invalid> {
        let has_more = self.has_more_pointer().and_then(|pointer| page.is_set_at(pointer));
        // This outweighs a cursor, since some feeds give a cursor on their last page too.
        if has_more == Some(false) {
            return Ok(NextPage::End);
        }

        let says_more = has_more == Some(true) || page.signs.more_flag.is_some();
        if let Some(numbering) = self.numbering() {
            return self.next_number(numbering, page, checkpoint, says_more);
        }

        if let Some(next) = self.cursor_or_link(page)? {
            let leads_to_itself = match &next {
                NextPage::Cursor(cursor) => checkpoint.cursor() == Some(cursor.as_str()),
                NextPage::Link(url) => *url == page.fetched.url,
                NextPage::End | NextPage::Number { .. } => false,
            };
            let says_last = page.signs.has_last_flag || page.signs.hints_at_end;
            // A feed that is made for polling gives a cursor or a link on its last page too. Any two of these signs
            // show that the page is the last.
            let signs_of_end =
                [page.item_count == 0, leads_to_itself, says_last].into_iter().filter(|holds| *holds).count();
            return Ok(if signs_of_end >= 2 && !says_more { NextPage::End } else { next });
        }

        if has_more == Some(true) {
            let no_id = "the page says that there is more, but has no last item with an id to go on from";
            return page.last_id.map(|id| NextPage::Cursor(id.into())).ok_or_else(|| Invalid::new(no_id));
        }
        self.check_is_last(page, checkpoint).map(|()| NextPage::End)
    }

    fn has_more_pointer(&self) -> Option<&str> {
        self.has_more.as_ref().map(JsonPointer::as_str).or(self.preset.defaults().has_more)
    }

    /// The JSON Pointers and the header name at which the poll settings expect a page to say what follows it.
    pub(crate) fn paging_places(&self) -> Vec<&str> {
        let pointers = [&self.next_cursor, &self.next_url].into_iter().flatten().map(JsonPointer::as_str);
        let header = self.next_cursor_header.as_ref().map(|name| name.as_str());
        pointers.chain(header).chain(self.has_more_pointer()).collect()
    }

    fn cursor_pointer(&self) -> &str {
        pointer_or(&self.next_cursor, "/nextCursor")
    }

    /// The page's cursor or link, from the places that the poll settings name. A link to another origin is an error.
    fn cursor_or_link(&self, page: &PageEvidence<'_, '_>) -> Result<Option<NextPage>, Invalid> {
        let in_header = self.next_cursor_header.as_ref().and_then(|name| page.header(name.as_str()));
        let in_header = in_header.filter(|cursor| is_set(cursor) == Some(true));
        if let Some(cursor) = in_header.or_else(|| text_at(page.json, self.cursor_pointer())) {
            return Ok(Some(NextPage::Cursor(cursor)));
        }

        let in_body = self.next_url.as_ref().and_then(|pointer| text_at(page.json, pointer.as_str()));
        let target = match in_body {
            Some(target) => Some(target),
            None => page.link("next")?,
        };
        let Some(target) = target else { return Ok(None) };

        let not_a_url = |why| Invalid(format!("the link to the next page is not a URL ({why})"));
        let next = page.fetched.url.join(&target).map_err(not_a_url)?;
        let elsewhere = format!(
            "the next page is at {}, and is not asked for; the token is for poll.url's origin alone",
            next.origin().ascii_serialization()
        );
        Invalid::unless(self.is_same_origin(&next), elsewhere).map(|()| Some(NextPage::Link(next)))
    }

    /// Checks that a page without a usable cursor or link really is the last. The evidence is weighed from the
    /// strongest to the weakest.
    fn check_is_last(&self, page: &PageEvidence<'_, '_>, checkpoint: &Checkpoint) -> Result<(), Invalid> {
        let signs = &page.signs;
        let pointers: Vec<&str> =
            self.next_url.iter().map(JsonPointer::as_str).chain([self.cursor_pointer()]).collect();
        let unusable = pointers.iter().copied().find(|pointer| page.is_set_at(pointer) == Some(true));
        if let Some(place) = unusable.or(signs.more_flag.as_deref()) {
            return Err(cannot_follow(place, CURSOR_ADVICE));
        }

        let has_blank_cursor_or_link = pointers.iter().any(|pointer| page.json.at(pointer).is_some());
        let was_led_here = checkpoint.cursor().is_some();
        if signs.has_last_flag || has_blank_cursor_or_link || was_led_here {
            return Ok(());
        }
        if let Some(place) = &signs.cursor {
            return Err(cannot_follow(place, CURSOR_ADVICE));
        }
        if page.item_count == 0 || checkpoint.has_followed(self) {
            return Ok(());
        }
        if let Some(place) = signs.total_beyond(page.item_count, 1) {
            return Err(cannot_follow(place, NUMBERING_ADVICE));
        }

        let is_paging_configured = self.next_link || !self.paging_places().is_empty();
        let says_last = page.hints_at_end() || signs.item_total_is(page.item_count) || signs.page_total_is(1);
        Invalid::unless(self.one_page || is_paging_configured || says_last, NO_EVIDENCE)
    }

    /// Decides what follows a page of a feed that goes by page numbers or offsets.
    ///
    /// The first request has no page number, and the second has `1`. So no page is skipped, whether the feed counts
    /// from 0 or from 1.
    fn next_number(
        &self,
        numbering: Numbering<'_>,
        page: &PageEvidence<'_, '_>,
        checkpoint: &Checkpoint,
        says_more: bool,
    ) -> Result<NextPage, Invalid> {
        let signs = &page.signs;
        let requested: u64 =
            checkpoint.cursor().and_then(|number| number.parse().ok()).or(self.number_in_url(numbering)).unwrap_or(0);
        let (field, number) = match numbering {
            Numbering::Pages(_) => ("pageParam", requested.saturating_add(1)),
            Numbering::Offsets(_) => ("offsetParam", requested.saturating_add(page.item_count)),
        };
        let pages = requested.max(1);

        let items_before = checkpoint.items_read();
        let is_by_page = matches!(numbering, Numbering::Pages(_));
        let has_more_pages = is_by_page && signs.page_total.as_ref().is_some_and(|total| total.count > pages);
        if page.item_count == 0 && !has_more_pages {
            return Invalid::unless(!says_more, "the page is empty, but says that there is more")
                .map(|()| NextPage::End);
        }

        let may_be_the_first_again = requested == 1;
        if page.item_count > 0 && checkpoint.last_digest() == Some(page.digest) && !may_be_the_first_again {
            // Some feeds answer a number past the end with their last page.
            let why =
                format!("the feed gave the same page twice; check poll.{field}, or set poll.onePage in its place");
            let was_last = signs.item_total_is(items_before) || page.hints_at_end();
            return Invalid::unless(was_last && !says_more, why).map(|()| NextPage::End);
        }

        let items = items_before.saturating_add(page.item_count);
        let has_cursor_or_link = signs.cursor.is_some() || page.link("next")?.is_some();
        let has_more = has_cursor_or_link || has_more_pages || signs.total_beyond(items, u64::MAX).is_some();
        // The item total proves nothing on the first page, where it may count that page alone. Totals prove nothing
        // with offsets either: if the feed counts offsets from 1, an item is read twice.
        let has_all_items = items_before > 0 && signs.item_total_is(items);
        let has_reached_total = is_by_page && (signs.page_total_is(pages) || has_all_items);
        let says_last = signs.has_last_flag || (has_reached_total && !has_more);
        if says_last && !says_more {
            return Ok(NextPage::End);
        }
        Ok(NextPage::Number { number, is_guess: !has_more && !says_more })
    }
}

/// The error for a page whose `place` says that there is more, in a way that the poll settings do not cover.
fn cannot_follow(place: &str, fix: &str) -> Invalid {
    Invalid(format!("the page says at {place} that there is more, and that cannot be followed; {fix}"))
}
