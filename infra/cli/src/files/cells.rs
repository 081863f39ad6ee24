//! Turns the text in a sheet's cell into a JSON value, and refuses text that a spreadsheet or a dump has spoiled.

use serde_json::Value;

/// What databases write for a value that is not there.
const NULL_WORDS: [&str; 4] = ["", "NULL", "null", r"\N"];
/// The words for true. A spreadsheet writes them in its user's language.
const YES: [&str; 14] = [
    "true",
    "t",
    "yes",
    "y",
    "on",
    "1",
    "active",
    "enabled",
    "wahr",
    "vrai",
    "verdadero",
    "verdadeiro",
    "vero",
    "waar",
];
/// The words for false.
const NO: [&str; 13] =
    ["false", "f", "no", "n", "off", "0", "inactive", "disabled", "paused", "falsch", "faux", "falso", "onwaar"];

/// What programs write for a value that is not there, or that they could not get. In lower case.
const PLACEHOLDERS: [&str; 17] = [
    "none",
    "nil",
    "null",
    "nan",
    "n/a",
    "undefined",
    "(null)",
    "<null>",
    "[null]",
    "<na>",
    "#n/a",
    "#ref!",
    "#name?",
    "#value!",
    "#div/0!",
    "#num!",
    "#null!",
];
/// What people write for every event.
const EVERY_EVENT: [&str; 6] = ["all", "any", "all_events", "all-events", "everything", "default"];
/// What a dump has in the place of a secret, in lower case and without the punctuation around it.
const REDACTIONS: [&str; 8] =
    ["redacted", "filtered", "hidden", "masked", "encrypted", "undefined", "object object", "system.byte"];
/// How hashes and ciphertexts begin: bcrypt, Argon2, Django, Vault, Fernet, Laravel and Rails.
const CIPHERTEXT_PREFIXES: [&str; 9] =
    ["$2a$", "$2b$", "$2y$", "$argon2", "pbkdf2_sha", "vault:v", "gAAAAAB", "eyJpdiI6", r#"{"p":"#];

/// What a column holds, which decides how its cells are read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum CellKind {
    Text,
    Id,
    /// Text that keeps the white space around it.
    Secret,
    List,
    /// A list of event types.
    Events,
    YesOrNo,
    Number,
    /// A JSON object.
    Object,
    /// A preset's name, or a JSON object.
    NameOrObject,
}

impl CellKind {
    /// The value that `cell` stands for, which is `null` for an empty cell. The error says why the cell is refused.
    pub(crate) fn read(self, cell: &str) -> Result<Value, &'static str> {
        // The formula ="007" is how people keep a spreadsheet from turning text into a number.
        let cell = cell.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell);
        let text = cell.trim();
        Ok(match self {
            _ if NULL_WORDS.contains(&text) => Value::Null,
            Self::Id | Self::Secret | Self::List | Self::Events if is_placeholder(text) => {
                return Err("is a program's word for a missing value; fill the cell, or empty it");
            }
            Self::Id | Self::Secret if is_shortened_number(text) => {
                return Err("is a number as a spreadsheet shortens it; format the column as text, and fill it again");
            }
            Self::Secret if text.strip_prefix(r"\x").is_some_and(|hex| hex.bytes().all(|b| b.is_ascii_hexdigit())) => {
                return Err("is bytes as PostgreSQL dumps them; dump its text, as convert_from(secret, 'UTF8') does");
            }
            Self::Secret => check_in_clear(cell).map(|()| cell)?.into(),
            // No id holds these characters, so they come from a number's layout, as in `1001.0`.
            Self::Id if text.contains(['.', ',', ' ']) => {
                whole_number(text).map_or(text.into(), |id| id.to_string()).into()
            }
            Self::List | Self::Events if EVERY_EVENT.contains(&text.to_lowercase().as_str()) => {
                return Err("would be read as a name; write a list, or * for every event");
            }
            Self::Events if Self::YesOrNo.read(text).is_ok() || items(text).any(is_no_event_type) => {
                return Err("holds a number, a date or a yes or no, and not event types; write their names");
            }
            Self::List | Self::Events => items(text).collect(),
            Self::YesOrNo if YES.contains(&text.to_lowercase().as_str()) => true.into(),
            Self::YesOrNo if NO.contains(&text.to_lowercase().as_str()) => false.into(),
            Self::YesOrNo => return Err("must be true or false"),
            Self::Number => whole_number(text).or_else(|| with_exponent(text)).ok_or("must be a whole number")?.into(),
            Self::Object | Self::NameOrObject if text.starts_with('{') => {
                serde_json::from_str(text).map_err(|_| "is not valid JSON; check its quotes and commas")?
            }
            Self::Object => return Err("must be a JSON object"),
            Self::Text | Self::Id | Self::NameOrObject => text.into(),
        })
    }
}

fn is_placeholder(text: &str) -> bool {
    PLACEHOLDERS.iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// Refuses a secret that is masked, hashed, encrypted or dumped as bytes. Signing with it would fail at every endpoint,
/// and nothing else would show why.
pub(crate) fn check_in_clear(secret: &str) -> Result<(), &'static str> {
    let word = secret.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase();
    let is_masked =
        ["****", "••••", "…"].iter().any(|mask| secret.contains(mask)) || REDACTIONS.contains(&word.as_str());
    let is_bytes = secret.starts_with("[BLOB") || (secret.starts_with("b'") && secret.ends_with('\''));
    let is_hashed_or_encrypted = CIPHERTEXT_PREFIXES.iter().any(|prefix| secret.starts_with(prefix));
    if is_masked || is_bytes || is_hashed_or_encrypted {
        return Err("is masked, hashed, encrypted or dumped as bytes; give its own text");
    }
    Ok(())
}

/// Whether an item could pass for an event type's name, and plainly is something else.
fn is_no_event_type(item: &str) -> bool {
    let is_number = item != "*" && !item.contains(char::is_alphabetic);
    let is_time = item.parse::<jiff::civil::Date>().is_ok() || item.parse::<jiff::Timestamp>().is_ok();
    let is_flag = item.ends_with(":true") || item.ends_with(":false");
    is_number || is_time || is_flag || is_placeholder(item)
}

/// Whether `text` is a number such as `1.23457E+15`, whose other digits are lost.
fn is_shortened_number(text: &str) -> bool {
    text.to_lowercase().contains("e+") && text.replace(',', ".").parse::<f64>().is_ok()
}

/// Splits a list into its items. It also takes `["a","b"]` and `{a,b}`, as databases write lists. No event type or
/// address holds any of the characters that it splits at.
fn items(text: &str) -> impl Iterator<Item = &str> {
    let items = text.split(|c: char| ",;|[]{}\"\n".contains(c));
    items.map(|item| item.trim().trim_matches('\'')).filter(|item| !item.is_empty())
}

/// Parses a whole number that is written with an exponent, such as `9.00E+02`.
fn with_exponent(text: &str) -> Option<u64> {
    if !text.contains(['e', 'E']) {
        return None;
    }
    let number: f64 = text.replace(',', ".").parse().ok()?;
    number.to_string().parse().ok()
}

/// Parses a whole number, also if it is written as `10.0`, `10,00` or `1,000`.
fn whole_number(text: &str) -> Option<u64> {
    let decimals = text.rsplit_once(['.', ',']).filter(|(_, decimals)| decimals.len() < 3);
    let (whole, decimals) = decimals.unwrap_or((text, ""));
    let groups = whole.split(|c: char| c.is_whitespace() || ".,'".contains(c));
    let has_no_fraction = decimals.bytes().all(|digit| digit == b'0');
    let is_grouped_by_thousands = groups.clone().skip(1).all(|group| group.len() == 3);
    if !has_no_fraction || !is_grouped_by_thousands {
        return None;
    }
    groups.collect::<String>().parse().ok()
}
