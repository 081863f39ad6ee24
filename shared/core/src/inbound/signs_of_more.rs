//! Finds the *signs* by which a page says whether more pages follow, under the names that feeds commonly use.
//!
//! An unknown name is never taken for a sign of the end. A page with only unknown names gives no evidence either way.

use std::collections::BTreeMap;

use http::HeaderMap;
use serde_json::value::RawValue;

/// How many levels of objects are searched: enough for `/meta/pagination/next`.
const MAX_DEPTH: usize = 3;

// Names are compared by their letters alone, in lower case.
const MORE_FLAGS: [&str; 6] = ["istruncated", "more", "moredata", "moreitems", "morerecords", "moreresults"];
const LAST_FLAGS: [&str; 4] = ["endoflist", "endofstream", "islast", "islastpage"];
/// Flags that may mean the last page, but may also be about something else, such as a query that has finished.
const VAGUE_LAST_FLAGS: [&str; 2] = ["done", "last"];
/// What may follow `next` in the name of a value that leads to the next page.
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
/// Parts of a name which show that a cursor does not lead forward.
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

/// A total number of items or pages that a page reports, and the place where it does so.
pub(crate) struct ReportedTotal {
    pub count: u64,
    pub place: String,
}

/// What helps to recognize a cursor that has an uncommon name.
pub(crate) struct CursorHints<'a> {
    /// The id of the page's last item, which many feeds use as the cursor.
    pub last_id: Option<&'a str>,
    /// The JSON Pointers and header names that the poll settings give for the next page. They may be misspelt.
    pub configured: Vec<&'a str>,
}

impl CursorHints<'_> {
    /// Whether a field looks like a cursor: its `value` is the last item's id, or its normalized name `word` is within
    /// a typo or two of a configured name.
    fn suggest_cursor(&self, word: &str, value: &str) -> bool {
        let resembles = |place: &&str| {
            let configured = normalized_name(place.rsplit('/').next().unwrap_or(place));
            let allowed_typos = (configured.len() / 5).min(2);
            configured.len().abs_diff(word.len()) <= allowed_typos
                && strsim::osa_distance(&configured, word) <= allowed_typos
        };
        let text = value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        (text.is_some() && text == self.last_id) || self.configured.iter().any(resembles)
    }
}

/// What a page says about further pages. Each field holds the first sign of its kind that was found.
///
/// A *place* is a JSON Pointer, or the text `the header NAME`.
#[derive(Default)]
pub(crate) struct PagingSigns {
    /// The place of a flag that says that there is more, such as `has_more: true` or `isLast: false`.
    pub more_flag: Option<String>,
    /// Whether a flag says that this page is the last, such as `has_more: false` or `isLast: true`.
    pub has_last_flag: bool,
    /// The place of a value that may lead to the next page.
    pub cursor: Option<String>,
    /// Whether the page has a weak sign of the end, such as `next: null`. Any sign of more outweighs it.
    pub hints_at_end: bool,
    pub item_total: Option<ReportedTotal>,
    pub page_total: Option<ReportedTotal>,
}

impl PagingSigns {
    /// Collects the signs in a page's body and headers. Lists are skipped, so an item's fields are never taken for
    /// signs.
    pub(crate) fn find(page: &RawValue, headers: &HeaderMap, hints: &CursorHints<'_>) -> Self {
        let mut signs = Self::default();
        signs.scan_object(page, "", MAX_DEPTH, hints);
        for (name, value) in headers {
            let value = String::from_utf8_lossy(value.as_bytes());
            signs.scan_value(name.as_str(), &value, format!("the header {name}"), hints);
        }
        signs
    }

    fn scan_object(&mut self, object: &RawValue, pointer: &str, depth: usize, hints: &CursorHints<'_>) {
        for (name, value) in fields_of(object) {
            let place = pointer_to(pointer, &name);
            if depth > 1 && value.get().starts_with('{') {
                self.scan_object(value, &place, depth - 1, hints);
            }
            if !value.get().starts_with('[') {
                self.scan_value(&name, value.get(), place, hints);
            }
        }
    }

    /// Records the sign that one field or header gives, if it gives any.
    fn scan_value(&mut self, name: &str, value: &str, place: String, hints: &CursorHints<'_>) {
        let word = normalized_name(name);
        let word = word.as_str();
        let text = value.trim_matches('"');
        let flag = text.to_lowercase().parse::<bool>().ok();
        let is_more_flag = word.contains("hasmore") || word.contains("hasnext") || MORE_FLAGS.contains(&word);
        let is_vague_last_flag = VAGUE_LAST_FLAGS.contains(&word);
        let is_vague_sign_of_more =
            (is_vague_last_flag && flag == Some(false)) || (word.starts_with("more") && flag == Some(true));
        let is_cursor = {
            let by_name = word == "after" || CURSOR_ENDINGS.iter().any(|ending| word.ends_with(ending));
            (by_name || hints.suggest_cursor(word, value)) && !NOT_FORWARD.iter().any(|part| word.contains(part))
        };

        if is_more_flag {
            self.record_flag(is_set(value), place);
        } else if LAST_FLAGS.contains(&word) {
            self.record_flag(flag.map(|is_last| !is_last), place);
        } else if is_vague_last_flag && flag == Some(true) {
            self.hints_at_end = true;
        } else if is_vague_sign_of_more {
            self.record_flag(Some(true), place);
        } else if leads_to_next(word) && is_set(value) != Some(true) {
            self.hints_at_end = true;
        } else if leads_to_next(word) || (is_cursor && is_set(value) == Some(true) && !value.starts_with('{')) {
            self.cursor.get_or_insert(place);
        } else if let Ok(count) = text.parse() {
            if ITEM_TOTALS.contains(&word) {
                self.item_total.get_or_insert(ReportedTotal { count, place });
            } else if PAGE_TOTALS.contains(&word) {
                self.page_total.get_or_insert(ReportedTotal { count, place });
            }
        }
    }

    fn record_flag(&mut self, has_more: Option<bool>, place: String) {
        match has_more {
            Some(true) => _ = self.more_flag.get_or_insert(place),
            Some(false) => self.has_last_flag = true,
            None => {}
        }
    }

    /// The place of a total that exceeds `items` items or `pages` pages, and so shows that there is more.
    pub(crate) fn total_beyond(&self, items: u64, pages: u64) -> Option<&str> {
        let more_items = self.item_total.as_ref().filter(|total| total.count > items);
        let more_pages = self.page_total.as_ref().filter(|total| total.count > pages);
        more_items.or(more_pages).map(|total| total.place.as_str())
    }

    pub(crate) fn item_total_is(&self, count: u64) -> bool {
        self.item_total.as_ref().is_some_and(|total| total.count == count)
    }

    pub(crate) fn page_total_is(&self, count: u64) -> bool {
        self.page_total.as_ref().is_some_and(|total| total.count == count)
    }
}

/// Whether `value` is something other than false, zero or empty. `None` for `null`.
pub(crate) fn is_set(value: &str) -> Option<bool> {
    let is_blank = ["", "0", "false", "{}", "[]"].iter().any(|no| value.trim_matches('"').eq_ignore_ascii_case(no));
    (value != "null").then_some(!is_blank)
}

/// The fields of `value`. Empty unless `value` is an object.
pub(crate) fn fields_of(value: &RawValue) -> BTreeMap<String, &RawValue> {
    serde_json::from_str(value.get()).unwrap_or_default()
}

/// The JSON Pointer to a field of the object at `pointer`, for a message.
pub(crate) fn pointer_to(pointer: &str, field: &str) -> String {
    format!("{pointer}/{:.64}", field.replace('~', "~0").replace('/', "~1"))
}

/// The letters of `name` in lower case, without a header's usual prefix.
fn normalized_name(name: &str) -> String {
    let name = name.to_lowercase();
    let bare = HEADER_PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(&name);
    bare.replace(|c: char| !c.is_alphabetic(), "")
}

/// Whether the normalized name `word` is one such as `next`, `nextcursor` or `nextpageurl`.
fn leads_to_next(word: &str) -> bool {
    let rest = word.split_once("next").map(|(_, rest)| rest);
    rest.is_some_and(|rest| rest.is_empty() || AFTER_NEXT.iter().any(|start| rest.starts_with(start)))
}
