//! A file of events. Each comes out with an account and an id.

use std::collections::BTreeMap;
use std::io::Read;

use anyhow::Result;
use serde_json::value::{RawValue, to_raw_value};
use surehook_catalog::exact_json::ExactJson;
use surehook_core::value::ids::{AccountId, EventId};

use crate::files::lines::{Line, Lines};
use crate::files::repeats::Repeats;
use crate::files::{Place, as_utf8, document};

pub(crate) struct EventFile {
    form: Form,
    /// For events that name none.
    account: Option<AccountId>,
    run: String,
    /// How many events it has given.
    count: u64,
    repeats: Repeats,
}

enum Form {
    Lines(Lines),
    Document(std::vec::IntoIter<Line>),
}

pub(crate) struct Entry {
    pub place: Place,
    /// Or why it is bad.
    pub event: Result<FileEvent, String>,
}

pub(crate) struct FileEvent {
    pub json: Box<RawValue>,
    /// Whether its id was made from what it says.
    pub has_derived_id: bool,
}

type Fields = BTreeMap<String, Box<RawValue>>;

impl EventFile {
    pub(crate) fn open(input: Box<dyn Read>, account: Option<AccountId>, run: String) -> Result<Self> {
        let lines = Lines::new(Box::new(as_utf8(input)))?;
        let is_document = lines.start().any(document::is_begun_by);
        let form = match is_document {
            true => Form::Document(document::read(lines.into_rest())?.into_iter()),
            false => Form::Lines(lines),
        };
        Ok(Self { form, account, run, count: 0, repeats: Repeats::new()? })
    }

    /// Whether the next event may be long in coming.
    pub(crate) fn is_drained(&self) -> bool {
        matches!(&self.form, Form::Lines(lines) if lines.is_drained())
    }

    pub(crate) fn read(&mut self) -> Result<Option<Entry>> {
        let (line, number) = match &mut self.form {
            Form::Lines(lines) => (lines.read()?, None),
            Form::Document(lines) => (lines.next(), Some(self.count + 1)),
        };
        let Some(Line { number: line, text }) = line else { return Ok(None) };
        let event = match text.map_err(String::from).and_then(|text| self.with_account(&text)) {
            Ok(fields) => Ok(self.with_id(fields)?),
            Err(why) => Err(why),
        };
        self.count += 1;
        Ok(Some(Entry { place: Place { unit: "line", line, item: number.map(|number| ("event", number)) }, event }))
    }

    fn with_account(&self, text: &str) -> Result<Fields, String> {
        let mut fields: Fields = serde_json::from_str(text)
            .map_err(|why| format!("is not a JSON object: {}", why.to_string().replace("line 1 ", "")))?;
        fields.retain(|name, value| value.get() != "null" || !["account", "id"].contains(&name.as_str()));
        if !fields.contains_key("account") {
            let account = self.account.as_ref().ok_or("names no account; add one, or pass --account")?;
            fields.insert("account".into(), to_raw_value(account).expect("a string"));
        }
        Ok(fields)
    }

    /// An event without an id gets one from what it says, and from how many before it said the same. So it keeps
    /// its id when other lines are added, removed or moved, and a second run is harmless.
    fn with_id(&mut self, mut fields: Fields) -> Result<FileEvent> {
        let has_derived_id = !fields.contains_key("id");
        if has_derived_id {
            let content = EventId::derived(canonical(serde_json::to_string(&fields)?).as_bytes());
            let earlier = self.repeats.add(content.as_str())?;
            let id = EventId::derived(format!("{}\n{earlier}\n{content}", self.run).as_bytes());
            fields.insert("id".into(), to_raw_value(&id)?);
        }
        Ok(FileEvent { json: to_raw_value(&fields)?, has_derived_id })
    }
}

/// The same text for JSON that differs only in white space, escapes and the order of members, as after `jq -S`.
/// JSON that cannot be taken apart, such as a lone surrogate, stays as it is.
fn canonical(json: String) -> String {
    fn sort(value: &mut ExactJson) {
        match value {
            ExactJson::Array(items) => items.iter_mut().for_each(sort),
            ExactJson::Object(members) => {
                members.sort_unstable_keys();
                members.values_mut().for_each(sort);
            }
            _ => {}
        }
    }
    let Ok(mut value) = json.parse() else { return json };
    sort(&mut value);
    value.to_string()
}
