//! Attributes that follow from the rest of their item. A publish stores its events and its blocks of the feed without
//! them, and every read puts them back.
//!
//! Writes are billed by the kilobyte. This takes about 100 bytes off an event, and halves a block.

use serde_dynamo::AttributeValue;
use surehook_core::value::ids::{EventId, Seq};

use crate::db::value::{Attributes, id_in, number, number_in, text, text_in};
use crate::keys::CURRENT_EVENT;

/// The first format whose functions put the attributes back.
const IMPLIED_FORMAT: u64 = 4;

/// Returns an event's or a block's `item` as it is stored, if every running function knows `storage_format`.
pub(crate) fn leave_out(mut item: Attributes, storage_format: u64) -> Attributes {
    if storage_format < IMPLIED_FORMAT {
        return item;
    }
    if is_event(&item) {
        shorten_event(&mut item);
    } else {
        shorten_lines(&mut item);
    }
    item.insert("v".into(), number(IMPLIED_FORMAT));
    item
}

/// Reverses [`leave_out`]. Any other item is returned as it is.
pub fn put_back(mut item: Attributes) -> Attributes {
    if is_event(&item) {
        complete_event(&mut item);
    } else {
        complete_lines(&mut item);
    }
    item
}

fn is_event(item: &Attributes) -> bool {
    text_in(item, "sk") == Some(CURRENT_EVENT)
}

/// The key has the tenant and the id, and a generated id has the seq.
fn shorten_event(event: &mut Attributes) {
    let generated_id = id_in::<Seq>(event, "seq").map(|seq| EventId::generated(&seq));
    if generated_id.is_ok_and(|id| Some(id.as_str()) == text_in(event, "id")) {
        event.remove("seq");
    }
    event.remove("tenant");
    event.remove("id");
}

fn complete_event(event: &mut Attributes) {
    let from_key = text_in(event, "pk").and_then(|pk| pk.strip_prefix("E#")?.split_once('#'));
    let Some((tenant, id)) = from_key.filter(|_| !event.contains_key("id")) else { return };
    let seq = id.strip_prefix("evt_").filter(|_| !event.contains_key("seq")).map(|seq| ("seq".into(), text(seq)));
    let implied = [("tenant".into(), text(tenant)), ("id".into(), text(id))];
    event.extend(implied.into_iter().chain(seq));
}

/// A line's position gives its event's id if that was generated, and its type is mostly that of the line before.
fn shorten_lines(block: &mut Attributes) {
    let mut previous_type = None;
    for (line, generated_id) in lines_of(block) {
        if line.get("event") == Some(&generated_id) {
            line.remove("event");
        }
        let kind = line.get("type").cloned();
        if kind == previous_type {
            line.remove("type");
        }
        previous_type = kind;
    }
}

fn complete_lines(block: &mut Attributes) {
    let mut previous_type = AttributeValue::Null(true);
    for (line, generated_id) in lines_of(block) {
        line.entry("event".into()).or_insert(generated_id);
        previous_type = line.entry("type".into()).or_insert(previous_type).clone();
    }
}

/// Returns each line of a block, with the id that is generated from its position. Any other item has no lines.
fn lines_of(item: &mut Attributes) -> Vec<(&mut Attributes, AttributeValue)> {
    let position = item.contains_key("lines").then(|| id_in::<Seq>(item, "position"));
    let (Some(Ok(position)), Some(AttributeValue::L(lines))) = (position, item.get_mut("lines")) else {
        return Vec::new();
    };
    let mut found = Vec::new();
    for line in lines {
        if let AttributeValue::M(line) = line
            && let Some(index) = number_in(line, "index")
        {
            found.push((line, text(EventId::generated(&position.in_block(index as u8)))));
        }
    }
    found
}
