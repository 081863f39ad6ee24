//! Which field each column of a sheet holds.

use anyhow::{Result, bail};
use csv::ByteRecord;
use serde_json::Value;

use crate::files::cells::{Kind, check_in_clear};
use crate::files::rows::{Fields, NOT_UTF8};

pub(crate) const TOO_MANY_CELLS: &str =
    "has more cells than there are columns; put quotes around a cell that holds a comma";

struct Field {
    name: &'static str,
    kind: Kind,
    /// Other names of its column, in lower case and without punctuation.
    aliases: &'static [&'static str],
    /// A column with one of these in its name may be meant as this field.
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

static FIELDS: [Field; 24] = [
    field("account", Kind::Id, &["accountid"], &[]),
    field("url", Kind::Text, &["endpoint", "endpointurl", "webhookurl"], &[]),
    field("id", Kind::Id, &["subscriptionid", "webhookid"], &[]),
    field("secret", Kind::Secret, &["signingsecret", "webhooksecret"], &["secret", "key", "token", "hmac"]),
    field(
        "events",
        Kind::Events,
        &["event", "eventtype", "eventtypes", "enabledevents", "subscribedevents"],
        &["event", "topic", "trigger", "subscri"],
    ),
    field("active", Kind::YesOrNo, &["isactive", "enabled"], &["activ", "abled", "paused", "status", "state"]),
    field("description", Kind::Text, &[], &[]),
    field("rateLimit", Kind::Number, &[], &["ratelimit"]),
    field("filter", Kind::Object, &[], &["filter"]),
    field("channels", Kind::List, &[], &[]),
    field("format", Kind::NameOrObject, &[], &[]),
    field("keyType", Kind::Text, &[], &[]),
    field("headers", Kind::Object, &[], &["header"]),
    field("auth", Kind::Object, &[], &["password", "clientsecret", "tokenurl", "oauth"]),
    field("tls", Kind::Object, &[], &["certificate"]),
    field("alias", Kind::Text, &[], &[]),
    field("metadata", Kind::Object, &[], &[]),
    field("accountAlias", Kind::Text, &[], &[]),
    field("accountFormat", Kind::NameOrObject, &[], &[]),
    field("accountMetadata", Kind::Object, &[], &[]),
    field("accountRateLimit", Kind::Number, &[], &[]),
    field("accountName", Kind::Text, &[], &[]),
    field("adminEmails", Kind::List, &["adminemail"], &[]),
    field("policy", Kind::NameOrObject, &[], &[]),
];
/// The columns that are ignored unasked, in lower case and without punctuation. Any other could limit what a row is sent.
const HARMLESS: [&str; 29] = [
    "company",
    "companyname",
    "contact",
    "contactemail",
    "created",
    "createdat",
    "createdby",
    "createdon",
    "customername",
    "datecreated",
    "datemodified",
    "email",
    "index",
    "insertedat",
    "label",
    "lastmodified",
    "modified",
    "modifiedat",
    "modifiedby",
    "name",
    "owner",
    "row",
    "title",
    "unnamed0",
    "updated",
    "updatedat",
    "updatedby",
    "updatedon",
    "lastupdated",
];
/// A column whose name ends in one of these is harmless too.
const REMARKS: [&str; 5] = ["comment", "comments", "note", "notes", "remarks"];
/// A column with one of these in its name may mark rows that are no longer in use.
const ENDINGS: [&str; 7] = ["deleted", "revoked", "archived", "removed", "discarded", "expire", "suspended"];
/// These can have a column for each of their parts, such as `auth.user`.
const IN_PARTS: [&str; 3] = ["auth", "headers", "tls"];
/// Those of `auth` and `tls`.
const PARTS: [&str; 12] = [
    "type",
    "user",
    "password",
    "tokenUrl",
    "clientId",
    "clientSecret",
    "scope",
    "audience",
    "params",
    "ca",
    "certificate",
    "key",
];

struct Column {
    field: &'static Field,
    part: Option<String>,
}

/// What is done with the cells under one name.
enum Use {
    Read(Column),
    Ignore,
    /// It has no name, so nothing may stand in it.
    Refuse,
}

pub(crate) struct Columns {
    all: Vec<Use>,
    pub ignored: Vec<String>,
    /// Whether this may be a database's text dump, in which a backslash begins an escape.
    pub may_have_escapes: bool,
}

fn plain(name: &str) -> String {
    name.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "")
}

/// Whether `name` is among `names`, however it is spelt.
pub(crate) fn is_among(names: &[String], name: &str) -> bool {
    names.iter().any(|other| plain(other) == plain(name))
}

fn is_harmless(name: &str) -> bool {
    let name = plain(name);
    HARMLESS.contains(&name.as_str()) || REMARKS.iter().any(|end| name.ends_with(end))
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
pub(crate) fn missing_in(names: &ByteRecord) -> Vec<&'static str> {
    let is_missing = |needed: &&str| names.iter().filter_map(column).all(|column| column.field.name != *needed);
    ["account", "url"].into_iter().filter(is_missing).collect()
}

/// For a file in which no row names both needed columns. `one_missing` is a row that lacks only one, and which.
pub(crate) fn advice_on_missing(one_missing: Option<(String, &str)>) -> String {
    match one_missing {
        Some((row, name)) => format!("{row} names no column {name}; give that name to the column that holds it"),
        None => "no row names the columns; begin with a row such as account,url,secret,events".into(),
    }
}

/// JSON that was made from a table has cells for values, such as `1` for true and `"a,b"` for a list.
pub(crate) fn with_cells_read(mut row: Fields) -> Result<Fields, String> {
    for field in &FIELDS {
        let cell = match (row.get(field.name), field.kind) {
            (Some(Value::Number(number)), Kind::Id | Kind::YesOrNo | Kind::Number) => number.to_string(),
            (Some(Value::String(secret)), Kind::Secret) => {
                check_in_clear(secret).map_err(|why| format!("{}: {why}", field.name))?;
                continue;
            }
            (Some(Value::String(_)), Kind::Text | Kind::Id) => continue,
            (Some(Value::String(text)), _) => text.clone(),
            _ => continue,
        };
        row[field.name] = field.read(field.kind, &cell)?;
    }
    Ok(row)
}

impl Column {
    fn kind(&self) -> Kind {
        match self.part.as_deref() {
            None => self.field.kind,
            Some("params") if self.field.name == "auth" => Kind::Object,
            Some(_) => Kind::Secret,
        }
    }

    fn put(&self, value: Value, into: &mut Fields) {
        let mut place = into.entry(self.field.name).or_insert(Value::Null);
        if let Some(part) = &self.part {
            place = match part.strip_prefix("params.").filter(|_| self.field.name == "auth") {
                Some(name) => &mut place["params"][name],
                None => &mut place[part],
            };
        }
        match (place, value) {
            // `auth.params` beside `auth.params.resource`.
            (Value::Object(earlier), Value::Object(more)) => earlier.extend(more),
            (place, value) => *place = value,
        }
    }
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
    /// Refuses names under which the file could be misread. The user has vouched for those that are `to_ignore`.
    pub(crate) fn named(names: &ByteRecord, to_ignore: &[String]) -> Result<Self> {
        let names: Vec<String> = names.iter().map(|name| String::from_utf8_lossy(name).trim().to_owned()).collect();
        let mut known =
            names.iter().filter(|name| !is_among(to_ignore, name)).filter_map(|name| column(name.as_bytes()));
        let has_active = known.any(|column| column.field.name == "active");
        let mut columns = Self { all: Vec::new(), ignored: Vec::new(), may_have_escapes: false };
        let mut unknown = Vec::new();
        for name in &names {
            let means_active = !has_active && name.eq_ignore_ascii_case("status");
            columns.all.push(match column(if means_active { b"active" } else { name.as_bytes() }) {
                _ if plain(name).is_empty() => Use::Refuse,
                Some(column) if !is_among(to_ignore, name) => Use::Read(column),
                _ if is_among(to_ignore, name) || is_harmless(name) => {
                    columns.ignored.push(name.clone());
                    Use::Ignore
                }
                _ => {
                    unknown.push(name);
                    Use::Ignore
                }
            });
        }
        for field in &FIELDS {
            let parts = columns.parts_of(field);
            let clashes =
                |part: &&Option<String>| parts.iter().filter(|other| other.is_none() || *other == part).count() > 1;
            if parts.iter().any(clashes) {
                bail!("it has {} columns for {}; keep one", parts.len(), field.name);
            }
        }
        if !unknown.is_empty() {
            let advice: Vec<String> = unknown.iter().map(|name| columns.advice_on(name)).collect();
            bail!(
                "{}. For each column that does not matter, pass --ignore-column NAME. Nothing was imported",
                advice.join("; ")
            );
        }
        Ok(columns)
    }

    /// One for each column that holds `field`, or a part of it.
    fn parts_of(&self, field: &Field) -> Vec<&Option<String>> {
        let columns = self.all.iter().filter_map(|one| if let Use::Read(column) = one { Some(column) } else { None });
        columns.filter(|column| column.field.name == field.name).map(|column| &column.part).collect()
    }

    fn advice_on(&self, unknown: &str) -> String {
        let meant = FIELDS.iter().find(|field| self.parts_of(field).is_empty() && field.may_be_meant_by(unknown));
        let advice = match meant.map(|field| field.name) {
            _ if ENDINGS.iter().any(|word| plain(unknown).contains(word)) => {
                "may mark rows that must not be imported (if so, remove those rows)".into()
            }
            Some("active") => {
                "may be meant as active (if so, add a column active, with true for what is to be sent)".into()
            }
            Some(name) if IN_PARTS.contains(&name) => format!(
                "may be meant as {name} (if so, name it as the part that it holds, as in auth.password, tls.ca or \
                headers.X-Key, or put JSON into a column {name})"
            ),
            Some(name) => format!("may be meant as {name} (if so, name it {name})"),
            None => {
                "is not known, and may limit what a row is sent (if so, put that into events, filter or active)".into()
            }
        };
        format!("the column {unknown:?} {advice}")
    }

    pub(crate) fn count(&self) -> usize {
        self.all.len()
    }

    /// What is to be kept of the cell in the column with this index.
    pub(crate) fn keep<'a>(&self, index: usize, cell: &'a [u8]) -> Result<&'a str, &'static str> {
        // Pandas and R number their rows in a first column without a name.
        let is_row_number = index == 0 && cell.iter().all(u8::is_ascii_digit);
        match self.all.get(index) {
            Some(Use::Read(column)) => {
                let text = str::from_utf8(cell).map_err(|_| NOT_UTF8)?;
                let has_escape = || [r"\\", r"\t", r"\n", r"\r"].iter().any(|escape| text.contains(escape));
                if self.may_have_escapes && column.kind() == Kind::Secret && has_escape() {
                    return Err("has a backslash in a secret, which may be a text dump's escape; use CSV with commas");
                }
                Ok(text)
            }
            Some(Use::Ignore) => Ok(""),
            _ if cell.trim_ascii().is_empty() || is_row_number => Ok(""),
            Some(Use::Refuse) => Err("has a cell in a column without a name; name the column, or empty it"),
            None => Err(TOO_MANY_CELLS),
        }
    }

    pub(crate) fn read<'a>(&self, cells: impl Iterator<Item = &'a str>) -> Result<Fields, String> {
        let mut fields = Fields::new();
        for (cell, one) in cells.zip(&self.all) {
            let Use::Read(column) = one else { continue };
            let value = column.field.read(column.kind(), cell)?;
            if !value.is_null() {
                column.put(value, &mut fields);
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
