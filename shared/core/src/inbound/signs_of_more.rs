//! Finds what a page says about further pages, under the names that feeds commonly use.
//!
//! A name that is not known here is never taken for the end: such a page is left without evidence.

use std::collections::BTreeMap;

use http::HeaderMap;
use serde_json::value::RawValue;

/// As deep as `/meta/pagination/next`.
const DEPTH: usize = 3;

// Names are compared by their letters alone, in lower case.
const MORE_FLAGS: [&str; 6] = ["istruncated", "more", "moredata", "moreitems", "morerecords", "moreresults"];
const LAST_FLAGS: [&str; 4] = ["endoflist", "endofstream", "islast", "islastpage"];
/// These can also be about something else than paging, such as a query that has finished.
const VAGUE_LAST_FLAGS: [&str; 2] = ["done", "last"];
/// How a name goes on after `next` if it leads to the next page.
const AFTER_NEXT: [&str; 16] = [
    "batch", "cursor", "href", "id", "key", "link", "marker", "offset", "page", "position", "record", "result",
    "start", "token", "uri", "url",
];
const CURSOR_ENDINGS: [&str; 10] = [
    "bookmark",
    "continuation",
    "continuationtoken",
    "cursor",
    "iterator",
    "lastevaluatedkey",
    "marker",
    "pagetoken",
    "paginationtoken",
    "scrollid",
];
/// A cursor whose name holds one of these does not lead forward.
const NOT_FORWARD: [&str; 6] = ["before", "current", "first", "prev", "self", "start"];
const ITEM_TOTALS: [&str; 10] = [
    "odatacount",
    "total",
    "totalcount",
    "totalelements",
    "totalentries",
    "totalhits",
    "totalitems",
    "totalrecords",
    "totalresults",
    "totalsize",
];
const PAGE_TOTALS: [&str; 3] = ["numpages", "pages", "totalpages"];
const HEADER_PREFIXES: [&str; 3] = ["x-pagination-", "x-wp-", "x-"];

/// A count that a page gives, and where it stands.
pub(crate) struct Total {
    pub count: u64,
    pub place: String,
}

/// What gives away a cursor whose name is not a common one.
pub(crate) struct Clues<'a> {
    /// The id of the page's last item, which many feeds use as the cursor.
    pub last_id: Option<&'a str>,
    /// The pointers and header names that the poll gives for the next page. One of them may be misspelt.
    pub described: Vec<&'a str>,
}

impl Clues<'_> {
    fn point_to(&self, word: &str, value: &str) -> bool {
        let is_like = |place: &&str| {
            let described = letters_of(place.rsplit('/').next().unwrap_or(place));
            let allowed_slips = (described.len() / 5).min(2);
            described.len().abs_diff(word.len()) <= allowed_slips
                && strsim::osa_distance(&described, word) <= allowed_slips
        };
        let text = value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        (text.is_some() && text == self.last_id) || self.described.iter().any(is_like)
    }
}

/// A place is a JSON Pointer or `the header NAME`. Each field has the first sign of its kind.
#[derive(Default)]
pub(crate) struct Signs {
    /// The place of a flag that says that there is more, such as `has_more: true` or `isLast: false`.
    pub more_flag: Option<String>,
    /// Such a flag says that this page is the last.
    pub has_last_flag: bool,
    /// The place of a value that may lead to the next page.
    pub cursor: Option<String>,
    /// A sign of the end that any sign of more outweighs, such as `next: null`.
    pub hints_at_end: bool,
    pub items: Option<Total>,
    pub pages: Option<Total>,
}

/// Whether a value is something other than a no or a blank. `None` for `null`.
pub(crate) fn is_set(value: &str) -> Option<bool> {
    let is_blank = ["", "0", "false", "{}", "[]"].iter().any(|no| value.trim_matches('"').eq_ignore_ascii_case(no));
    (value != "null").then_some(!is_blank)
}

/// An object's fields. Anything else has none.
pub(crate) fn fields_of(value: &RawValue) -> BTreeMap<String, &RawValue> {
    serde_json::from_str(value.get()).unwrap_or_default()
}

/// The JSON Pointer to a field of the object at `pointer`, for a message.
pub(crate) fn pointer_to(pointer: &str, field: &str) -> String {
    format!("{pointer}/{:.64}", field.replace('~', "~0").replace('/', "~1"))
}

/// Without a header's usual prefix.
fn letters_of(name: &str) -> String {
    let name = name.to_lowercase();
    let bare = HEADER_PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(&name);
    bare.replace(|c: char| !c.is_alphabetic(), "")
}

fn leads_to_next(word: &str) -> bool {
    let rest = word.split_once("next").map(|(_, rest)| rest);
    rest.is_some_and(|rest| rest.is_empty() || AFTER_NEXT.iter().any(|start| rest.starts_with(start)))
}

impl Signs {
    /// It looks into no list, and so into no item.
    pub(crate) fn of(page: &RawValue, headers: &HeaderMap, clues: &Clues<'_>) -> Self {
        let mut signs = Self::default();
        signs.look_into(page, "", DEPTH, clues);
        for (name, value) in headers {
            let value = String::from_utf8_lossy(value.as_bytes());
            signs.note(name.as_str(), &value, format!("the header {name}"), clues);
        }
        signs
    }

    fn look_into(&mut self, object: &RawValue, pointer: &str, depth: usize, clues: &Clues<'_>) {
        for (name, value) in fields_of(object) {
            let place = pointer_to(pointer, &name);
            if depth > 1 && value.get().starts_with('{') {
                self.look_into(value, &place, depth - 1, clues);
            }
            if !value.get().starts_with('[') {
                self.note(&name, value.get(), place, clues);
            }
        }
    }

    fn note(&mut self, name: &str, value: &str, place: String, clues: &Clues<'_>) {
        let word = letters_of(name);
        let word = word.as_str();
        let text = value.trim_matches('"');
        let flag = text.to_lowercase().parse::<bool>().ok();
        let is_more_flag = word.contains("hasmore") || word.contains("hasnext") || MORE_FLAGS.contains(&word);
        let is_cursor = {
            let by_name = word == "after" || CURSOR_ENDINGS.iter().any(|ending| word.ends_with(ending));
            (by_name || clues.point_to(word, value)) && !NOT_FORWARD.iter().any(|part| word.contains(part))
        };

        if is_more_flag {
            self.note_flag(is_set(value), place);
        } else if LAST_FLAGS.contains(&word) {
            self.note_flag(flag.map(|is_last| !is_last), place);
        } else if VAGUE_LAST_FLAGS.contains(&word) && flag == Some(true) {
            self.hints_at_end = true;
        } else if (VAGUE_LAST_FLAGS.contains(&word) && flag.is_some())
            || (word.starts_with("more") && flag == Some(true))
        {
            self.note_flag(Some(true), place);
        } else if leads_to_next(word) && is_set(value) != Some(true) {
            self.hints_at_end = true;
        } else if leads_to_next(word) || (is_cursor && is_set(value) == Some(true) && !value.starts_with('{')) {
            self.cursor.get_or_insert(place);
        } else if let Ok(count) = text.parse() {
            if ITEM_TOTALS.contains(&word) {
                self.items.get_or_insert(Total { count, place });
            } else if PAGE_TOTALS.contains(&word) {
                self.pages.get_or_insert(Total { count, place });
            }
        }
    }

    fn note_flag(&mut self, has_more: Option<bool>, place: String) {
        match has_more {
            Some(true) => _ = self.more_flag.get_or_insert(place),
            Some(false) => self.has_last_flag = true,
            None => {}
        }
    }

    /// The place of a total which shows that there is more than `items` items in `pages` pages.
    pub(crate) fn total_beyond(&self, items: u64, pages: u64) -> Option<&str> {
        let more_items = self.items.as_ref().filter(|total| total.count > items);
        let more_pages = self.pages.as_ref().filter(|total| total.count > pages);
        more_items.or(more_pages).map(|total| total.place.as_str())
    }

    pub(crate) fn counts_items(&self, count: u64) -> bool {
        self.items.as_ref().is_some_and(|total| total.count == count)
    }

    pub(crate) fn counts_pages(&self, count: u64) -> bool {
        self.pages.as_ref().is_some_and(|total| total.count == count)
    }
}
