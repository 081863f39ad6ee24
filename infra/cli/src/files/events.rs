//! Reads a file of events, and gives each event an account and an id if it has none.

use std::collections::BTreeMap;
use std::io::Read;

use anyhow::Result;
use serde_json::value::{RawValue, to_raw_value};
use surehook_catalog::exact_json::ExactJson;
use surehook_core::value::ids::{AccountId, EventId};

use crate::files::lines::{EventLine, EventLines};
use crate::files::repeats::Repeats;
use crate::files::{Place, as_utf8, document};

pub(crate) struct EventFile {
    reader: EventReader,
    /// The account for events that name none.
    account: Option<AccountId>,
    /// The name given by `--run`, which is part of every derived id.
    run: String,
    /// How many events have been read.
    count: u64,
    repeats: Repeats,
}

enum EventReader {
    EventLines(EventLines),
    Document(std::vec::IntoIter<EventLine>),
}

/// One event of the file, with its place there.
pub(crate) struct Entry {
    pub place: Place,
    /// The event, or why it cannot be published.
    pub event: Result<FileEvent, String>,
}

pub(crate) struct FileEvent {
    pub json: Box<RawValue>,
    /// Whether the event had no id, and got one that is derived from its content.
    pub has_derived_id: bool,
}

type RawFields = BTreeMap<String, Box<RawValue>>;

impl EventFile {
    pub(crate) fn open(input: Box<dyn Read>, account: Option<AccountId>, run: String) -> Result<Self> {
        let lines = EventLines::new(Box::new(as_utf8(input)))?;
        let is_document = lines.start().any(document::starts_document);
        let reader = if is_document {
            EventReader::Document(document::read(lines.into_rest())?.into_iter())
        } else {
            EventReader::EventLines(lines)
        };
        Ok(Self { reader, account, run, count: 0, repeats: Repeats::new()? })
    }

    /// Whether no further event is buffered, so that the next read may block for long.
    pub(crate) fn is_drained(&self) -> bool {
        matches!(&self.reader, EventReader::EventLines(lines) if lines.is_drained())
    }

    /// Reads the next event. `None` at the end of the file.
    pub(crate) fn read(&mut self) -> Result<Option<Entry>> {
        let (line, item) = match &mut self.reader {
            EventReader::EventLines(lines) => (lines.read()?, None),
            EventReader::Document(lines) => (lines.next(), Some(("event", self.count + 1))),
        };
        let Some(EventLine { number: line, text }) = line else { return Ok(None) };
        let event = match text.map_err(String::from).and_then(|text| self.with_account(&text)) {
            Ok(fields) => Ok(self.with_id(fields)?),
            Err(why) => Err(why),
        };
        self.count += 1;
        Ok(Some(Entry { place: Place { unit: "line", line, item }, event }))
    }

    /// Parses an event, and adds the default account if it names none. A `null` account or id counts as none.
    fn with_account(&self, text: &str) -> Result<RawFields, String> {
        let mut fields: RawFields = serde_json::from_str(text)
            .map_err(|why| format!("is not a JSON object: {}", why.to_string().replace("line 1 ", "")))?;
        fields.retain(|name, value| value.get() != "null" || !["account", "id"].contains(&name.as_str()));
        if !fields.contains_key("account") {
            let account = self.account.as_ref().ok_or("names no account; add one, or pass --account")?;
            fields.insert("account".into(), to_raw_value(account).expect("a string"));
        }
        Ok(fields)
    }

    /// Gives an event without an id one that is derived from its content, and from how many earlier events had the same
    /// content. So the event keeps its id when other lines are added, removed or moved, and a second run is harmless.
    fn with_id(&mut self, mut fields: RawFields) -> Result<FileEvent> {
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

/// Returns one and the same text for all JSON that differs only in white space, escapes and the order of members, as
/// after `jq -S`. JSON that cannot be parsed, such as a lone surrogate, stays as it is.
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
