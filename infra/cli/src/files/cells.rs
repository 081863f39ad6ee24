//! What the text in a sheet's cell stands for.

use serde_json::Value;

/// What databases write for a value that is not there.
const NOTHING: [&str; 4] = ["", "NULL", "null", r"\N"];
/// A spreadsheet writes them in its user's language.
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
const NO: [&str; 13] =
    ["false", "f", "no", "n", "off", "0", "inactive", "disabled", "paused", "falsch", "faux", "falso", "onwaar"];

#[derive(Clone, Copy)]
pub enum Kind {
    Text,
    Id,
    /// Keeps the white space around it.
    Secret,
    List,
    YesOrNo,
    Number,
    Object,
    NameOrObject,
}

impl Kind {
    /// `null` for an empty cell.
    pub fn read(self, cell: &str) -> Result<Value, &'static str> {
        // The formula ="007" is how one keeps a spreadsheet from making a number of it.
        let cell = cell.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell);
        let text = cell.trim();
        Ok(match self {
            _ if NOTHING.contains(&text) => Value::Null,
            Self::Id | Self::Secret if is_shortened_number(text) => {
                return Err("is a number as a spreadsheet shortens it; format the column as text, and fill it again");
            }
            Self::Secret if text.strip_prefix(r"\x").is_some_and(|hex| hex.bytes().all(|b| b.is_ascii_hexdigit())) => {
                return Err("is bytes as PostgreSQL dumps them; dump its text, as convert_from(secret, 'UTF8') does");
            }
            Self::Secret => cell.into(),
            // No id holds these marks, so they come from a number's layout, as in `1001.0`.
            Self::Id if text.contains(['.', ',', ' ']) => {
                whole_number(text).map_or(text.into(), |id| id.to_string()).into()
            }
            Self::List if ["all", "any", "none"].contains(&text.to_lowercase().as_str()) => {
                return Err("would be read as a name; write a list, or * for every event");
            }
            Self::List => list(text),
            Self::YesOrNo if YES.contains(&text.to_lowercase().as_str()) => true.into(),
            Self::YesOrNo if NO.contains(&text.to_lowercase().as_str()) => false.into(),
            Self::YesOrNo => return Err("must be true or false"),
            Self::Number => whole_number(text).ok_or("must be a whole number")?.into(),
            Self::Object | Self::NameOrObject if text.starts_with('{') => {
                serde_json::from_str(text).map_err(|_| "is not valid JSON; check its quotes and commas")?
            }
            Self::Object => return Err("must be a JSON object"),
            Self::Text | Self::Id | Self::NameOrObject => text.into(),
        })
    }
}

/// Such as `1.23457E+15`, whose other digits are lost.
fn is_shortened_number(text: &str) -> bool {
    text.to_lowercase().contains("e+") && text.replace(',', ".").parse::<f64>().is_ok()
}

/// Also `["a","b"]` and `{a,b}`, as databases write it. No event type or address holds any of these marks.
fn list(text: &str) -> Value {
    let items = text.split(|mark: char| ",;|[]{}\"\n".contains(mark));
    items.map(|item| item.trim().trim_matches('\'')).filter(|item| !item.is_empty()).collect()
}

/// Also `10.0`, `10,00` and `1,000`.
fn whole_number(text: &str) -> Option<u64> {
    let decimals = text.rsplit_once(['.', ',']).filter(|(_, decimals)| decimals.len() < 3);
    let (whole, decimals) = decimals.unwrap_or((text, ""));
    let mut groups = whole.split(|mark: char| mark.is_whitespace() || ".,'".contains(mark));
    let is_whole = decimals.bytes().all(|digit| digit == b'0') && groups.clone().skip(1).all(|group| group.len() == 3);
    groups.by_ref().collect::<String>().parse().ok().filter(|_| is_whole)
}
