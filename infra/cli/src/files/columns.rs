//! Decides which field each column of a sheet holds. Column names are compared in lower case and without punctuation.

use anyhow::{Result, bail};
use csv::ByteRecord;
use serde_json::Value;

use crate::files::cells::{CellKind, check_in_clear};
use crate::files::rows::{NOT_UTF8, RowFields};

pub(crate) const TOO_MANY_CELLS: &str =
    "has more cells than there are columns; put quotes around a cell that holds a comma";

/// A field of an import's row, and how its column is recognized.
struct RowField {
    name: &'static str,
    kind: CellKind,
    /// Other names of its column, in lower case and without punctuation.
    aliases: &'static [&'static str],
    /// A column with one of these in its name may be meant as this field.
    hints: &'static [&'static str],
}

const fn field(
    name: &'static str,
    kind: CellKind,
    aliases: &'static [&'static str],
    hints: &'static [&'static str],
) -> RowField {
    RowField { name, kind, aliases, hints }
}

static FIELDS: [RowField; 24] = [
    field("account", CellKind::Id, &["accountid"], &[]),
    field("url", CellKind::Text, &["endpoint", "endpointurl", "webhookurl"], &[]),
    field("id", CellKind::Id, &["subscriptionid", "webhookid"], &[]),
    field("secret", CellKind::Secret, &["signingsecret", "webhooksecret"], &["secret", "key", "token", "hmac"]),
    field(
        "events",
        CellKind::Events,
        &["event", "eventtype", "eventtypes", "enabledevents", "subscribedevents"],
        &["event", "topic", "trigger", "subscri"],
    ),
    field("active", CellKind::YesOrNo, &["isactive", "enabled"], &["activ", "abled", "paused", "status", "state"]),
    field("description", CellKind::Text, &[], &[]),
    field("rateLimit", CellKind::Number, &[], &["ratelimit"]),
    field("filter", CellKind::Object, &[], &["filter"]),
    field("channels", CellKind::List, &[], &[]),
    field("format", CellKind::NameOrObject, &[], &[]),
    field("keyType", CellKind::Text, &[], &[]),
    field("headers", CellKind::Object, &[], &["header"]),
    field("auth", CellKind::Object, &[], &["password", "clientsecret", "tokenurl", "oauth"]),
    field("tls", CellKind::Object, &[], &["certificate"]),
    field("alias", CellKind::Text, &[], &[]),
    field("metadata", CellKind::Object, &[], &[]),
    field("accountAlias", CellKind::Text, &[], &[]),
    field("accountFormat", CellKind::NameOrObject, &[], &[]),
    field("accountMetadata", CellKind::Object, &[], &[]),
    field("accountRateLimit", CellKind::Number, &[], &[]),
    field("accountName", CellKind::Text, &[], &[]),
    field("adminEmails", CellKind::List, &["adminemail"], &[]),
    field("policy", CellKind::NameOrObject, &[], &[]),
];
/// The columns that are ignored without `--ignore-column`, in lower case and without punctuation. Any other unknown
/// column could limit what a subscription is sent.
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
const DELETION_HINTS: [&str; 7] = ["deleted", "revoked", "archived", "removed", "discarded", "expire", "suspended"];
/// The fields that can have a column for each of their parts, such as `auth.user`.
const FIELDS_WITH_PARTS: [&str; 3] = ["auth", "headers", "tls"];
/// The parts of `auth` and `tls`.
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
/// A field's name needs this many letters before a column name that is one edit away counts as a typo of it.
const MIN_LETTERS_FOR_TYPO: usize = 5;

/// A column that holds a field, or a part of one.
struct Column {
    field: &'static RowField,
    /// The part, such as `user` in the column `auth.user`.
    part: Option<String>,
}

/// What is done with the cells of one column.
enum ColumnUse {
    Read(Column),
    Ignore,
    /// The column has no name, so a row with a cell in it is refused.
    Refuse,
}

/// The columns of a sheet, in order.
pub(crate) struct Columns {
    uses: Vec<ColumnUse>,
    /// The names of the columns that are ignored.
    pub ignored: Vec<String>,
    /// Whether this may be a database's text dump, in which a backslash begins an escape.
    pub may_have_escapes: bool,
}

/// A column's name in lower case and without punctuation.
fn normalized(name: &str) -> String {
    name.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "")
}

/// Whether `name` is among `names`, however it is spelt.
pub(crate) fn is_among(names: &[String], name: &str) -> bool {
    names.iter().any(|other| normalized(other) == normalized(name))
}

fn is_harmless(name: &str) -> bool {
    let name = normalized(name);
    HARMLESS.contains(&name.as_str()) || REMARKS.iter().any(|end| name.ends_with(end))
}

/// The field, or the part of a field, that a column with this name holds. `None` if the name is unknown.
fn parse_column(name: &[u8]) -> Option<Column> {
    let name = String::from_utf8_lossy(name);
    let (name, part) = match name.split_once('.') {
        Some((whole, part)) if FIELDS_WITH_PARTS.contains(&normalized(whole).as_str()) => {
            (normalized(whole), Some(part.trim()))
        }
        _ => (normalized(&name), None),
    };
    let field =
        FIELDS.iter().find(|field| field.name.eq_ignore_ascii_case(&name) || field.aliases.contains(&name.as_str()))?;

    // A known part is given the API's spelling. A header's name stays as it is written.
    let part = part.map(|part| match PARTS.into_iter().find(|known| normalized(known) == normalized(part)) {
        Some(known) if name != "headers" => known.into(),
        _ => part.into(),
    });
    Some(Column { field, part })
}

/// Which of the required columns, `account` and `url`, are not among `names`.
pub(crate) fn missing_required(names: &ByteRecord) -> Vec<&'static str> {
    let is_missing =
        |required: &&str| names.iter().filter_map(parse_column).all(|column| column.field.name != *required);
    ["account", "url"].into_iter().filter(is_missing).collect()
}

/// The error message for a file in which no row names both required columns. `near_miss` is a row that lacks only one
/// of them, with the name that it lacks.
pub(crate) fn missing_header_message(near_miss: Option<(String, &str)>) -> String {
    match near_miss {
        Some((row, name)) => format!("{row} names no column {name}; give that name to the column that holds it"),
        None => "no row names the columns; begin with a row such as account,url,secret,events".into(),
    }
}

/// Reads the values of a JSON row as if they were cells. JSON that was made from a table has such values, as `1` for
/// true and `"a,b"` for a list.
pub(crate) fn read_values_as_cells(mut row: RowFields) -> Result<RowFields, String> {
    for field in &FIELDS {
        let cell = match (row.get(field.name), field.kind) {
            (Some(Value::Number(number)), CellKind::Id | CellKind::YesOrNo | CellKind::Number) => number.to_string(),
            (Some(Value::String(secret)), CellKind::Secret) => {
                check_in_clear(secret).map_err(|why| format!("{}: {why}", field.name))?;
                continue;
            }
            (Some(Value::String(_)), CellKind::Text | CellKind::Id) => continue,
            (Some(Value::String(text)), _) => text.clone(),
            _ => continue,
        };
        row[field.name] = field.read(field.kind, &cell)?;
    }
    Ok(row)
}

impl Column {
    fn kind(&self) -> CellKind {
        match self.part.as_deref() {
            None => self.field.kind,
            Some("params") if self.field.name == "auth" => CellKind::Object,
            Some(_) => CellKind::Secret,
        }
    }

    /// Stores `value` in a row's fields, at this column's field or part.
    fn put(&self, value: Value, fields: &mut RowFields) {
        let mut place = fields.entry(self.field.name).or_insert(Value::Null);
        if let Some(part) = &self.part {
            place = match part.strip_prefix("params.") {
                Some(name) if self.field.name == "auth" => &mut place["params"][name],
                _ => &mut place[part],
            };
        }
        match (place, value) {
            // Objects are merged, as when a sheet has both `auth.params` and `auth.params.resource`.
            (Value::Object(earlier), Value::Object(more)) => earlier.extend(more),
            (place, value) => *place = value,
        }
    }
}

impl RowField {
    /// Reads a cell as `kind`, and puts this field's name before any error.
    fn read(&self, kind: CellKind, cell: &str) -> Result<Value, String> {
        kind.read(cell).map_err(|why| format!("{}: {why}", self.name))
    }

    /// Whether the unknown column `name` may be meant as this field.
    fn may_be_meant_by(&self, name: &str) -> bool {
        let is_typo = self.name.len() >= MIN_LETTERS_FOR_TYPO
            && strsim::damerau_levenshtein(&normalized(name), &normalized(self.name)) <= 1;
        is_typo || self.hints.iter().any(|hint| normalized(name).contains(hint))
    }
}

impl Columns {
    /// Maps a header's `names` to fields. Refuses a header under which the file could be misread: one with an unknown
    /// column, or with two columns for one field. The user has said that the columns in `to_ignore` do not matter.
    pub(crate) fn from_header(names: &ByteRecord, to_ignore: &[String]) -> Result<Self> {
        let names: Vec<String> = names.iter().map(|name| String::from_utf8_lossy(name).trim().to_owned()).collect();
        let mut known =
            names.iter().filter(|name| !is_among(to_ignore, name)).filter_map(|name| parse_column(name.as_bytes()));
        let has_active = known.any(|column| column.field.name == "active");

        let mut columns = Self { uses: Vec::new(), ignored: Vec::new(), may_have_escapes: false };
        let mut unknown = Vec::new();
        for name in &names {
            let means_active = !has_active && name.eq_ignore_ascii_case("status");
            let column = parse_column(if means_active { b"active" } else { name.as_bytes() });
            let is_ignored_by_user = is_among(to_ignore, name);
            let usage = match column {
                _ if normalized(name).is_empty() => ColumnUse::Refuse,
                Some(column) if !is_ignored_by_user => ColumnUse::Read(column),
                _ if is_ignored_by_user || is_harmless(name) => {
                    columns.ignored.push(name.clone());
                    ColumnUse::Ignore
                }
                _ => {
                    unknown.push(name);
                    ColumnUse::Ignore
                }
            };
            columns.uses.push(usage);
        }

        for field in &FIELDS {
            let parts = columns.parts_of(field);
            // A column clashes with another for the same part, and with one for the whole field.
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

    /// The part that each column of `field` holds, which is `None` for a column that holds the whole field.
    fn parts_of(&self, field: &RowField) -> Vec<&Option<String>> {
        let columns =
            self.uses.iter().filter_map(|usage| if let ColumnUse::Read(column) = usage { Some(column) } else { None });
        columns.filter(|column| column.field.name == field.name).map(|column| &column.part).collect()
    }

    /// Says what the `unknown` column may mean, and what to do about it.
    fn advice_on(&self, unknown: &str) -> String {
        let meant = FIELDS.iter().find(|field| self.parts_of(field).is_empty() && field.may_be_meant_by(unknown));
        let advice = match meant.map(|field| field.name) {
            _ if DELETION_HINTS.iter().any(|word| normalized(unknown).contains(word)) => {
                "may mark rows that must not be imported (if so, remove those rows)".into()
            }
            Some("active") => {
                "may be meant as active (if so, add a column active, with true for what is to be sent)".into()
            }
            Some(name) if FIELDS_WITH_PARTS.contains(&name) => format!(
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
        self.uses.len()
    }

    /// The text to store for `cell`, which is in the column at `index`. It is empty if the column is not read. The
    /// error says why the cell's row is refused.
    pub(crate) fn text_to_store<'a>(&self, index: usize, cell: &'a [u8]) -> Result<&'a str, &'static str> {
        // Pandas and R number their rows in a first column without a name.
        let is_row_number = index == 0 && cell.iter().all(u8::is_ascii_digit);
        match self.uses.get(index) {
            Some(ColumnUse::Read(column)) => {
                let text = str::from_utf8(cell).map_err(|_| NOT_UTF8)?;
                let has_escape = || [r"\\", r"\t", r"\n", r"\r"].iter().any(|escape| text.contains(escape));
                if self.may_have_escapes && column.kind() == CellKind::Secret && has_escape() {
                    return Err("has a backslash in a secret, which may be a text dump's escape; use CSV with commas");
                }
                Ok(text)
            }
            Some(ColumnUse::Ignore) => Ok(""),
            _ if cell.trim_ascii().is_empty() || is_row_number => Ok(""),
            Some(ColumnUse::Refuse) => Err("has a cell in a column without a name; name the column, or empty it"),
            None => Err(TOO_MANY_CELLS),
        }
    }

    /// Turns a row's cells into its fields. Empty cells are left out.
    pub(crate) fn read<'a>(&self, cells: impl Iterator<Item = &'a str>) -> Result<RowFields, String> {
        let mut fields = RowFields::new();
        for (cell, usage) in cells.zip(&self.uses) {
            let ColumnUse::Read(column) = usage else { continue };
            let value = column.field.read(column.kind(), cell)?;
            if !value.is_null() {
                column.put(value, &mut fields);
            }
        }
        if let Some(Value::Object(auth)) = fields.get_mut("auth") {
            complete_auth(auth);
        }
        Ok(fields)
    }
}

/// Fills in what a row's `auth` leaves out. Its type follows from its parts. Basic authentication gets an empty user or
/// password, since some servers take a key as the user, with no password.
fn complete_auth(auth: &mut RowFields) {
    let kind = if auth.contains_key("tokenUrl") { "oauth2" } else { "basic" };
    if *auth.entry("type").or_insert(kind.into()) == "basic" {
        for part in ["user", "password"] {
            auth.entry(part).or_insert("".into());
        }
    }
}
