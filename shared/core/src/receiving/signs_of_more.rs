//! Looks for a page's own word that there is more, where the source does not say to look.
//!
//! A feed that pages in a way that we were not told of would otherwise seem to end after its first page.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

/// Names are compared by their letters alone, in lower case.
const CURSORS: [&str; 13] = [
    "continuationtoken",
    "next",
    "nextcursor",
    "nextlink",
    "nextoffset",
    "nextpage",
    "nextpagetoken",
    "nextpageuri",
    "nextpageurl",
    "nextrecordsurl",
    "nexttoken",
    "nexturl",
    "odatanextlink",
];
/// As deep as `/meta/pagination/next`.
const DEPTH: usize = 3;

/// Each is the JSON Pointer to the first of its kind.
#[derive(Default)]
pub(crate) struct Signs {
    /// A flag such as `has_more` that is true.
    pub yes: Option<String>,
    /// One that is false.
    pub no: Option<String>,
    pub cursor: Option<String>,
}

/// Whether a value is something other than a no or a blank. `None` for `null`.
pub(crate) fn is_set(value: &RawValue) -> Option<bool> {
    (value.get() != "null").then(|| !["false", "0", r#""""#, r#""false""#, "{}", "[]"].contains(&value.get()))
}

impl Signs {
    /// It looks into no list, and so into no item.
    pub fn of(page: &RawValue) -> Self {
        let mut signs = Self::default();
        signs.look(page, "", DEPTH);
        signs
    }

    fn look(&mut self, object: &RawValue, pointer: &str, depth: usize) {
        let fields: BTreeMap<String, &RawValue> = serde_json::from_str(object.get()).unwrap_or_default();
        for (name, value) in fields {
            let (word, pointer) =
                (name.to_lowercase().replace(|c: char| !c.is_alphabetic(), ""), format!("{pointer}/{name:.64}"));
            let is_flag = word.starts_with("hasnext")
                || word.starts_with("hasmore")
                || word.starts_with("more") && ["true", "false"].contains(&value.get());
            let sign = match is_set(value) {
                Some(true) if is_flag => &mut self.yes,
                Some(false) if is_flag => &mut self.no,
                Some(true) if CURSORS.contains(&word.as_str()) => &mut self.cursor,
                _ if depth > 1 && value.get().starts_with('{') => {
                    self.look(value, &pointer, depth - 1);
                    continue;
                }
                _ => continue,
            };
            sign.get_or_insert(pointer);
        }
    }
}
