//! Which field each column of a sheet holds.

use anyhow::{Result, bail};
use csv::ByteRecord;
use serde_json::Value;

use super::cells::Kind;
use super::rows::{Fields, NOT_UTF8};

struct Field {
    name: &'static str,
    kind: Kind,
    /// Other names of its column, in lower case and without punctuation.
    aliases: &'static [&'static str],
    /// A column with one of these in its name may be meant as this field. Ignoring it would change what is sent.
    hints: &'static [&'static str],
}

const fn field(
    name: &'static str,
    kind: Kind,
    aliases: &'static [&'static str],
    hints: &'static [&'static str],
) -> Field {
    Field { name, kind, aliases, hints }
}

static FIELDS: [Field; 18] = [
    field("account", Kind::Id, &["accountid"], &[]),
    field("url", Kind::Text, &["endpoint", "endpointurl", "webhookurl"], &[]),
    field("id", Kind::Id, &["subscriptionid", "webhookid"], &[]),
    field("secret", Kind::Secret, &["signingsecret", "webhooksecret"], &["secret", "key", "token", "hmac"]),
    field("events", Kind::List, &["event", "eventtypes"], &["event", "topic"]),
    field("active", Kind::YesOrNo, &["isactive", "enabled"], &["activ", "abled", "paused", "status"]),
    field("description", Kind::Text, &[], &[]),
    field("rateLimit", Kind::Number, &[], &["ratelimit"]),
    field("filter", Kind::Object, &[], &["filter"]),
    field("channels", Kind::List, &[], &[]),
    field("format", Kind::NameOrObject, &[], &[]),
    field("keyType", Kind::Text, &[], &[]),
    field("headers", Kind::Object, &[], &["header"]),
    field("auth", Kind::Object, &[], &["password", "clientsecret", "tokenurl", "oauth"]),
    field("tls", Kind::Object, &[], &["certificate"]),
    field("accountName", Kind::Text, &[], &[]),
    field("adminEmails", Kind::List, &["adminemail"], &[]),
    field("policy", Kind::NameOrObject, &[], &[]),
];
/// These can have a column for each of their parts, such as `auth.user`.
const IN_PARTS: [&str; 3] = ["auth", "headers", "tls"];
/// Those of `auth` and `tls`.
const PARTS: [&str; 11] = [
    "type",
    "user",
    "password",
    "tokenUrl",
    "clientId",
    "clientSecret",
    "scope",
    "audience",
    "ca",
    "certificate",
    "key",
];

struct Column {
    field: &'static Field,
    part: Option<String>,
}

pub struct Columns {
    /// `None` for one that is ignored.
    all: Vec<Option<Column>>,
    pub ignored: Vec<String>,
}

fn plain(name: &str) -> String {
    name.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "")
}

fn column(name: &[u8]) -> Option<Column> {
    let name = String::from_utf8_lossy(name);
    let in_parts = name.split_once('.').filter(|(whole, _)| IN_PARTS.contains(&plain(whole).as_str()));
    let (name, part) = in_parts.map_or((plain(&name), None), |(whole, part)| (plain(whole), Some(part.trim())));
    let known = |part: &str| PARTS.into_iter().find(|known| name != "headers" && plain(known) == plain(part));
    let field =
        FIELDS.iter().find(|field| field.name.eq_ignore_ascii_case(&name) || field.aliases.contains(&name.as_str()));
    Some(Column { field: field?, part: part.map(|part| known(part).unwrap_or(part).into()) })
}

/// Those of the two needed columns that are not among `names`.
pub fn missing_in(names: &ByteRecord) -> Vec<&'static str> {
    let is_missing = |needed: &&str| names.iter().filter_map(column).all(|column| column.field.name != *needed);
    ["account", "url"].into_iter().filter(is_missing).collect()
}

/// JSON that was made from a table has cells for values, such as `1` for true and `"a,b"` for a list.
pub fn with_cells_read(mut row: Fields) -> Result<Fields, String> {
    for field in &FIELDS {
        let cell = match (row.get(field.name), field.kind) {
            (Some(Value::Number(number)), Kind::Id | Kind::YesOrNo | Kind::Number) => number.to_string(),
            (
                Some(Value::String(text)),
                Kind::List | Kind::YesOrNo | Kind::Number | Kind::Object | Kind::NameOrObject,
            ) => text.clone(),
            _ => continue,
        };
        row[field.name] = field.read(field.kind, &cell)?;
    }
    Ok(row)
}

impl Field {
    fn read(&self, kind: Kind, cell: &str) -> Result<Value, String> {
        kind.read(cell).map_err(|why| format!("{}: {why}", self.name))
    }

    fn may_be_meant_by(&self, name: &str) -> bool {
        let is_typo = self.name.len() > 4 && strsim::damerau_levenshtein(&plain(name), &plain(self.name)) <= 1;
        is_typo || self.hints.iter().any(|hint| plain(name).contains(hint))
    }
}

impl Columns {
    /// Refuses names under which the file could be misread.
    pub fn named(names: &ByteRecord) -> Result<Self> {
        // Beside a column `active`, it is about something else.
        let lacks_active = names.iter().filter_map(column).all(|column| column.field.name != "active");
        let is_status = |name: &[u8]| lacks_active && name.trim_ascii().eq_ignore_ascii_case(b"status");
        let all: Vec<Option<Column>> =
            names.iter().map(|name| column(if is_status(name) { b"active" } else { name })).collect();
        let ignored = names.iter().zip(&all).filter(|(name, column)| column.is_none() && !name.trim_ascii().is_empty());
        let ignored: Vec<String> = ignored.map(|(name, _)| String::from_utf8_lossy(name).trim().to_owned()).collect();
        for field in &FIELDS {
            let (name, of_field) = (field.name, all.iter().flatten().filter(|column| column.field.name == field.name));
            let parts: Vec<&Option<String>> = of_field.map(|column| &column.part).collect();
            let clashes =
                |part: &&Option<String>| parts.iter().filter(|other| other.is_none() || *other == part).count() > 1;
            if parts.iter().any(clashes) {
                bail!("it has {} columns for {name}; keep one", parts.len());
            }
            if let Some(odd) = ignored.iter().find(|odd| parts.is_empty() && field.may_be_meant_by(odd)) {
                let fix = match name {
                    "active" => "add a column active, with true for what is to be sent".into(),
                    "auth" | "tls" | "headers" => format!(
                        "name it as the part that it holds, as in auth.password, tls.ca or headers.X-Key, or put JSON into a column {name}"
                    ),
                    _ => format!("name it {name}"),
                };
                bail!("the column {odd:?} may be meant as {name}. If it is, {fix}. If not, remove it");
            }
        }
        if let Some(odd) = ignored.iter().find(|odd| plain(odd).contains("deleted")) {
            bail!("the column {odd:?} may mark rows that must not be imported; remove those rows, and then the column");
        }
        Ok(Self { all, ignored })
    }

    /// `fewest` is the fewest cells that a row has. Empty ones past the columns are no mistake if every row has them.
    pub fn read(&self, cells: &ByteRecord, fewest: usize) -> Result<Fields, String> {
        if cells.len() > fewest.max(self.all.len())
            || cells.iter().skip(self.all.len()).any(|cell| !cell.trim_ascii().is_empty())
        {
            return Err("has more cells than there are columns; put quotes around a cell that holds a comma".into());
        }
        let mut fields = Fields::new();
        for (cell, Column { field, part }) in
            cells.iter().zip(&self.all).filter_map(|(cell, column)| Some((cell, column.as_ref()?)))
        {
            let kind = if part.is_some() { Kind::Secret } else { field.kind };
            let value = field.read(kind, str::from_utf8(cell).map_err(|_| NOT_UTF8)?)?;
            match (value, part) {
                (Value::Null, _) => {}
                (value, None) => drop(fields.insert(field.name.into(), value)),
                (value, Some(part)) => fields.entry(field.name).or_insert(Value::Null)[part] = value,
            }
        }
        if let Some(Value::Object(auth)) = fields.get_mut("auth") {
            complete(auth);
        }
        Ok(fields)
    }
}

/// Its type follows from its parts. Some servers take a key as the user, and an empty password.
fn complete(auth: &mut Fields) {
    let kind = if auth.contains_key("tokenUrl") { "oauth2" } else { "basic" };
    if *auth.entry("type").or_insert(kind.into()) == "basic" {
        ["user", "password"].into_iter().for_each(|part| _ = auth.entry(part).or_insert("".into()));
    }
}
