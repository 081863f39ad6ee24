//! Decides what comes after a page.
//!
//! A walk ends only on evidence: an empty page, a sign that says so, the lack of a sign that this feed is known to
//! give, or `onePage`. Any other page that does not lead on is an error, so that the mark stays.

use http::header::LINK;
use nom_rfc8288::complete::{LinkData, link_lenient};
use url::Url;

use crate::inbound::feed_page::{FetchedPage, or};
use crate::inbound::poll::{JsonPointer, Numbering, Poll};
use crate::inbound::polling::Checkpoint;
use crate::inbound::signs_of_more::{Signs, is_set};
use crate::inbound::work::text_at;
use crate::value::document::Document;
use crate::value::invalid::Invalid;

const FOR_CURSORS: &str = "set poll.nextCursor and poll.cursorParam, or poll.nextUrl, poll.nextCursorHeader, \
    poll.hasMore, poll.pageParam or poll.offsetParam";
const FOR_NUMBERS: &str = "set poll.pageParam or poll.offsetParam, or whichever field tells how the feed pages";
const NO_EVIDENCE: &str = "the page does not show whether it is the last, so the mark stays; tell how the feed pages \
    with poll.nextCursor, poll.nextUrl, poll.nextLink, poll.hasMore, poll.pageParam or poll.offsetParam, \
    or set poll.onePage if it always gives all in one page";

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Next {
    End,
    Cursor(String),
    Link(Url),
    /// A page's number or an offset.
    Number {
        number: u64,
        /// Nothing on the page said that there is more.
        is_guess: bool,
    },
}

/// What the decision goes by.
pub(crate) struct Page<'p, 'a> {
    pub fetched: &'p FetchedPage,
    pub json: &'p Document<'a>,
    /// How many items it has.
    pub count: u64,
    pub last_id: Option<&'p str>,
    pub digest: &'p str,
    pub signs: Signs,
}

impl Page<'_, '_> {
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

    /// Whether it hints at the end, given that it has no link to a next page.
    fn hints_at_end(&self) -> bool {
        let has_link = |relation: &&str| matches!(self.link(relation), Ok(Some(_)));
        self.signs.hints_at_end || ["first", "prev"].iter().any(has_link)
    }
}

fn cannot_follow(place: &str, fix: &str) -> Invalid {
    Invalid(format!("the page says at {place} that there is more, and that cannot be followed; {fix}"))
}

impl Poll {
    pub(crate) fn next_after(&self, page: &Page<'_, '_>, mark: &Checkpoint) -> Result<Next, Invalid> {
        let has_more = self.has_more_pointer().and_then(|pointer| page.is_set_at(pointer));
        // Before any cursor, since some feeds give one on their last page too.
        if has_more == Some(false) {
            return Ok(Next::End);
        }
        let says_more = has_more == Some(true) || page.signs.more_flag.is_some();
        if let Some(numbering) = self.numbering() {
            return self.next_number(numbering, page, mark, says_more);
        }
        if let Some(next) = self.way_on(page)? {
            let leads_to_itself = match &next {
                Next::Cursor(cursor) => mark.cursor() == Some(cursor.as_str()),
                link => matches!(link, Next::Link(url) if *url == page.fetched.url),
            };
            let says_last = page.signs.has_last_flag || page.signs.hints_at_end;
            // A feed that is made for polling gives a way on from its last page too. Any two of these give it away.
            let signs_of_end = [page.count == 0, leads_to_itself, says_last].into_iter().filter(|holds| *holds).count();
            return Ok(if signs_of_end >= 2 && !says_more { Next::End } else { next });
        }
        if has_more == Some(true) {
            let no_id = "the page says that there is more, but has no last item with an id to go on from";
            return page.last_id.map(|id| Next::Cursor(id.into())).ok_or_else(|| Invalid::new(no_id));
        }
        self.check_is_last(page, mark).map(|()| Next::End)
    }

    fn has_more_pointer(&self) -> Option<&str> {
        self.has_more.as_ref().map(JsonPointer::as_str).or(self.preset.defaults().has_more)
    }

    /// Where the poll says that a page tells of the next.
    pub(crate) fn described_signs(&self) -> Vec<&str> {
        let pointers = [&self.next_cursor, &self.next_url].into_iter().flatten().map(JsonPointer::as_str);
        let header = self.next_cursor_header.as_ref().map(|name| name.as_str());
        pointers.chain(header).chain(self.has_more_pointer()).collect()
    }

    fn cursor_pointer(&self) -> &str {
        or(&self.next_cursor, "/nextCursor")
    }

    /// The page's cursor or link, where the poll looks for one.
    fn way_on(&self, page: &Page<'_, '_>) -> Result<Option<Next>, Invalid> {
        let in_header = self.next_cursor_header.as_ref().and_then(|name| page.header(name.as_str()));
        let in_header = in_header.filter(|cursor| is_set(cursor) == Some(true));
        if let Some(cursor) = in_header.or_else(|| text_at(page.json, self.cursor_pointer())) {
            return Ok(Some(Next::Cursor(cursor)));
        }
        let in_body = self.next_url.as_ref().and_then(|pointer| text_at(page.json, pointer.as_str()));
        let Some(target) = in_body.map_or_else(|| page.link("next"), |target| Ok(Some(target)))? else {
            return Ok(None);
        };
        let next = (page.fetched.url.join(&target))
            .map_err(|why| Invalid(format!("the link to the next page is not a URL ({why})")))?;
        let elsewhere = format!(
            "the next page is at {}, and is not asked for; the token is for poll.url's origin alone",
            next.origin().ascii_serialization()
        );
        Invalid::unless(self.may_ask(&next), elsewhere).map(|()| Some(Next::Link(next)))
    }

    /// For a page that gives no way on. The evidence is weighed from the strongest to the weakest.
    fn check_is_last(&self, page: &Page<'_, '_>, mark: &Checkpoint) -> Result<(), Invalid> {
        let signs = &page.signs;
        let pointers: Vec<&str> =
            self.next_url.iter().map(JsonPointer::as_str).chain([self.cursor_pointer()]).collect();
        let unusable = pointers.iter().copied().find(|pointer| page.is_set_at(pointer) == Some(true));
        if let Some(place) = unusable.or(signs.more_flag.as_deref()) {
            return Err(cannot_follow(place, FOR_CURSORS));
        }
        let has_blank_way_on = pointers.iter().any(|pointer| page.json.at(pointer).is_some());
        let was_led_here = mark.cursor().is_some();
        if signs.has_last_flag || has_blank_way_on || was_led_here {
            return Ok(());
        }
        if let Some(place) = &signs.cursor {
            return Err(cannot_follow(place, FOR_CURSORS));
        }
        if page.count == 0 || mark.has_followed(self) {
            return Ok(());
        }
        if let Some(place) = signs.total_beyond(page.count, 1) {
            return Err(cannot_follow(place, FOR_NUMBERS));
        }
        let is_described = self.next_link || !self.described_signs().is_empty();
        let says_last = page.hints_at_end() || signs.counts_items(page.count) || signs.counts_pages(1);
        Invalid::unless(self.one_page || is_described || says_last, NO_EVIDENCE)
    }

    /// The first request has no number, and the second has `1`. So no page is skipped, whether they count from 0 or 1.
    fn next_number(
        &self,
        numbering: Numbering<'_>,
        page: &Page<'_, '_>,
        mark: &Checkpoint,
        says_more: bool,
    ) -> Result<Next, Invalid> {
        let signs = &page.signs;
        let asked: u64 =
            mark.cursor().and_then(|number| number.parse().ok()).or(self.number_in_url(numbering)).unwrap_or(0);
        let (field, number) = match numbering {
            Numbering::Pages(_) => ("pageParam", asked.saturating_add(1)),
            Numbering::Offsets(_) => ("offsetParam", asked.saturating_add(page.count)),
        };
        let pages = asked.max(1);
        let items_before = mark.items_read();
        let is_by_page = matches!(numbering, Numbering::Pages(_));
        let has_more_pages = is_by_page && signs.pages.as_ref().is_some_and(|total| total.count > pages);
        if page.count == 0 && !has_more_pages {
            return Invalid::unless(!says_more, "the page is empty, but says that there is more").map(|()| Next::End);
        }
        let may_be_the_first_again = asked == 1;
        if page.count > 0 && mark.last_digest() == Some(page.digest) && !may_be_the_first_again {
            // Some feeds answer a number past the end with their last page.
            let why =
                format!("the feed gave the same page twice; check poll.{field}, or set poll.onePage in its place");
            let was_last = signs.counts_items(items_before) || page.hints_at_end();
            return Invalid::unless(was_last && !says_more, why).map(|()| Next::End);
        }
        let items = items_before.saturating_add(page.count);
        let has_way_on = signs.cursor.is_some() || page.link("next")?.is_some();
        let has_more = has_way_on || has_more_pages || signs.total_beyond(items, u64::MAX).is_some();
        // On one page alone, a total may only count that page. An offset that counts from 1 reads an item twice.
        let is_counted = is_by_page && (signs.counts_pages(pages) || (items_before > 0 && signs.counts_items(items)));
        let says_last = signs.has_last_flag || (is_counted && !has_more);
        Ok(if says_last && !says_more { Next::End } else { Next::Number { number, is_guess: !has_more && !says_more } })
    }
}
