//! A file of events. Each comes out with an account and an id.

use std::collections::BTreeMap;
use std::io::Read;

use anyhow::Result;
use serde_json::value::{RawValue, to_raw_value};
use surehook_core::ids::{AccountId, EventId};

use super::lines::{Line, Lines};
use super::{Place, as_utf8, document};

pub struct EventFile {
    form: Form,
    /// For events that name none.
    account: Option<AccountId>,
    run: String,
    /// How many events it has given.
    count: u64,
}

enum Form {
    Lines(Lines),
    Document(std::vec::IntoIter<Line>),
}

pub struct Entry {
    pub place: Place,
    /// Or why it is bad.
    pub event: Result<Box<RawValue>, String>,
}

impl EventFile {
    pub fn open(input: Box<dyn Read>, account: Option<AccountId>, run: String) -> Result<Self> {
        let lines = Lines::new(Box::new(as_utf8(input)))?;
        let is_document = lines.start().any(document::is_begun_by);
        let form = match is_document {
            true => Form::Document(document::read(lines.into_rest())?.into_iter()),
            false => Form::Lines(lines),
        };
        Ok(Self { form, account, run, count: 0 })
    }

    /// Whether the next event may be long in coming.
    pub fn is_drained(&self) -> bool {
        matches!(&self.form, Form::Lines(lines) if lines.is_drained())
    }

    pub fn read(&mut self) -> Result<Option<Entry>> {
        let (line, number) = match &mut self.form {
            Form::Lines(lines) => (lines.read()?, None),
            Form::Document(lines) => (lines.next(), Some(self.count + 1)),
        };
        let Some(Line { number: line, text }) = line else { return Ok(None) };
        let event = text.map_err(String::from).and_then(|text| self.complete(&text));
        self.count += 1;
        Ok(Some(Entry { place: Place { line, item: number.map(|number| ("event", number)) }, event }))
    }

    /// An event without an id gets one from its text and its number, which makes a second run harmless.
    fn complete(&self, text: &str) -> Result<Box<RawValue>, String> {
        let fields = serde_json::from_str::<BTreeMap<String, &RawValue>>(text);
        let mut fields =
            fields.map_err(|why| format!("is not a JSON object: {}", why.to_string().replace("line 1 ", "")))?;
        let id = EventId::derived(format!("{}\n{}\n{text}", self.run, self.count).as_bytes());
        let (id, account) = (to_raw_value(&id).expect("a string"), to_raw_value(&self.account).expect("a string"));
        for (name, default) in [("id", &*id), ("account", &*account)] {
            if fields.get(name).is_none_or(|value| value.get() == "null") {
                fields.insert(name.into(), default);
            }
        }
        if fields["account"].get() == "null" {
            return Err("names no account; add one, or pass --account".into());
        }
        Ok(to_raw_value(&fields).expect("is JSON"))
    }
}
