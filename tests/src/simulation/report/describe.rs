//! Puts calls and changes into words, for the timeline.

use std::collections::BTreeSet;

use serde_dynamo::AttributeValue;
use surehook_store::db::request::{KeyRange, Range, Written};
use surehook_store::db::value::{Attributes, ETAG, Key};
use surehook_store::error::{Error, Result};
use surehook_store::wake::Wake;

use crate::simulation::cloud::table::Change;
use crate::simulation::cloud::{State, beginning};
use crate::simulation::fields::Fields;
use crate::{Time, days};

/// How a read's line begins. A short timeline leaves those lines out.
pub(crate) const READS: &str = "reads";
/// The attributes that say nothing new to a reader, who has the item's key or label.
const LEFT_OUT: [&str; 8] = ["pk", "sk", "v", "ttl", "tenant", "account", "credentials", ETAG];

/// The time since the run's beginning, such as `0:03:12.041`.
pub(crate) fn time(at: Time) -> String {
    let (sign, millis) = if at < beginning() { ("-", beginning().since(at)) } else { ("", at.since(beginning())) };
    let (seconds, millis) = (millis.as_secs(), millis.subsec_millis());
    format!("{sign}{}:{:02}:{:02}.{millis:03}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

pub(crate) fn shortened(text: &str, most: usize) -> String {
    let kept = text[..text.floor_char_boundary(most)].replace(['\n', '\r'], " ");
    if text.len() > most { kept + "…" } else { kept }
}

fn key(Key { pk, sk }: &Key) -> String {
    format!("{pk}/{sk}")
}

pub(crate) fn keys(keys: &[Key]) -> String {
    Vec::from_iter(keys.iter().map(key)).join(", ")
}

pub(crate) fn range(range: &Range) -> String {
    match &range.keys {
        KeyRange::Table { pk, sort_keys } => format!("{pk} from {} to {}", sort_keys.start(), sort_keys.end()),
        KeyRange::DueIndex { shard, .. } => format!("the due index's shard {shard}"),
    }
}

/// Empty for the many reads of the due index that find nothing.
pub(crate) fn read(what: &str, found: Result<usize, &Error>) -> String {
    match found {
        Ok(0) if what.starts_with("the due index") => String::new(),
        Ok(count) => format!("{READS} {what}: {count} found"),
        Err(error) => format!("fails to read {what}: {error}"),
    }
}

/// A write that is made has a line of its own, from the moment when it lands.
pub(crate) fn unmade_writes(keys: &[Key], answers: &[Result<Written>]) -> String {
    let unmade = keys.iter().zip(answers).filter_map(|(written, answer)| match answer {
        Ok(Written::Refused) => Some(format!("its write of {} is refused", key(written))),
        Err(error) => Some(format!("its write of {} fails: {error}", key(written))),
        Ok(_) => None,
    });
    Vec::from_iter(unmade).join("; ")
}

pub(crate) fn message(state: &State, body: &str) -> String {
    let describe = |wake: &Wake| {
        let event = state.ledger.event_of(wake).unwrap_or("a row that is gone");
        format!("wake {} for {event} to {}/{}", wake.wake_number, wake.account, wake.subscription)
    };
    let wakes = Vec::from_iter(Wake::parse(body).iter().map(describe));
    if wakes.is_empty() { shortened(body, 200) } else { wakes.join(" and ") }
}

pub(crate) fn item(item: &Attributes) -> String {
    format!("{} {}", label(item), differences(&Attributes::new(), item))
}

pub(crate) fn change(Change { old, new, .. }: &Change) -> String {
    match (old, new) {
        (None, Some(new)) => format!("creates {}", item(new)),
        (Some(old), Some(new)) => format!("changes {} {}", label(new), differences(old, new)),
        (old, None) => format!("deletes {}", old.as_deref().map(label).unwrap_or_default()),
    }
}

fn label(item: &Attributes) -> String {
    if item.has("wake") {
        let [event, account, subscription, sk] = ["event", "account", "subscription", "sk"].map(|name| item.text(name));
        format!("the row of {event} to {account}/{subscription} at {sk}")
    } else {
        key(&Key::of(item))
    }
}

/// The attributes of `new` that differ from those of `old`.
fn differences(old: &Attributes, new: &Attributes) -> String {
    let names = BTreeSet::from_iter(old.keys().chain(new.keys()).filter(|name| !LEFT_OUT.contains(&name.as_str())));
    let changed = names.into_iter().filter(|name| old.get(*name) != new.get(*name));
    let shown = changed.filter_map(|name| match (old.get(name), new.get(name)) {
        (None, Some(AttributeValue::Null(_))) => None,
        (_, new) => Some(format!("{name}: {}", new.map_or("gone".into(), value))),
    });
    format!("{{{}}}", Vec::from_iter(shown).join(", "))
}

fn value(value: &AttributeValue) -> String {
    match value {
        AttributeValue::S(text) => shortened(text, 50),
        AttributeValue::N(digits) => {
            let as_time = digits.parse().ok().map(Time::from_millis);
            let of_the_run = beginning() - days(1)..beginning() + days(1000);
            as_time.filter(|at| of_the_run.contains(at)).map_or(digits.clone(), time)
        }
        AttributeValue::Bool(flag) => flag.to_string(),
        AttributeValue::Null(_) => "null".into(),
        AttributeValue::B(bytes) => format!("{} bytes", bytes.len()),
        AttributeValue::Ss(members) | AttributeValue::Ns(members) => format!("[{}]", members.join(", ")),
        AttributeValue::Bs(members) => format!("{} blobs", members.len()),
        AttributeValue::L(list) => format!("[{}]", Vec::from_iter(list.iter().map(self::value)).join(", ")),
        AttributeValue::M(map) => differences(&Attributes::new(), map),
    }
}
