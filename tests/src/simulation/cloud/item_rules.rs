//! DynamoDB's rules for one item: its size, which conditions hold of it, and what an update makes of it.

use std::cmp::Ordering;

use serde_dynamo::AttributeValue;
use surehook_store::db::request::{AttributeUpdate, Condition};
use surehook_store::db::value::Attributes;

use crate::simulation::fields::Fields;

const MAX_ITEM_BYTES: usize = 400 * 1024;

/// Why a write is not made.
pub(super) enum Refusal {
    Condition,
    Invalid(&'static str),
}

pub(super) fn size_of(item: &Attributes) -> usize {
    item.iter().map(|(name, value)| name.len() + size_of_value(value)).sum()
}

fn size_of_value(value: &AttributeValue) -> usize {
    match value {
        AttributeValue::S(text) => text.len(),
        AttributeValue::N(digits) => dynoxide::types::number_size(digits),
        AttributeValue::B(bytes) => bytes.len(),
        AttributeValue::Bool(_) | AttributeValue::Null(_) => 1,
        AttributeValue::Ss(members) | AttributeValue::Ns(members) => members.iter().map(String::len).sum(),
        AttributeValue::Bs(members) => members.iter().map(Vec::len).sum(),
        AttributeValue::L(list) => 3 + list.len() + list.iter().map(size_of_value).sum::<usize>(),
        AttributeValue::M(map) => 3 + map.len() + size_of(map),
    }
}

/// Refuses an item that DynamoDB would not store.
pub(super) fn check(item: &Attributes) -> Result<(), Refusal> {
    if size_of(item) > MAX_ITEM_BYTES {
        return Err(Refusal::Invalid("the item is too large"));
    }
    if item.values().any(|value| matches!(value, AttributeValue::Ss(members) if members.is_empty())) {
        return Err(Refusal::Invalid("a set is empty"));
    }
    Ok(())
}

/// An item that does not exist is one without attributes.
pub(super) fn holds(condition: &Condition, item: &Attributes) -> bool {
    match condition {
        Condition::Always => true,
        Condition::Has(path) => item.at(path).is_some(),
        Condition::Lacks(path) => item.at(path).is_none(),
        Condition::Is(path, order, value) => item.at(path).and_then(|stored| compare(stored, value)) == Some(*order),
        Condition::SizeBelow(path, size) => item.has(path) && item.set(path).len() < *size as usize,
        Condition::Contains(path, member) => matches!(member, AttributeValue::S(text) if item.set(path).contains(text)),
        Condition::Not(inner) => !holds(inner, item),
        Condition::And(left, right) => holds(left, item) && holds(right, item),
        Condition::Or(left, right) => holds(left, item) || holds(right, item),
    }
}

fn whole_number(digits: &str) -> i128 {
    digits.parse().expect("the store compares and adds only whole numbers")
}

fn compare(stored: &AttributeValue, value: &AttributeValue) -> Option<Ordering> {
    match (stored, value) {
        (AttributeValue::S(stored), AttributeValue::S(text)) => Some(stored.cmp(text)),
        (AttributeValue::N(stored), AttributeValue::N(digits)) => Some(whole_number(stored).cmp(&whole_number(digits))),
        _ => (stored == value).then_some(Ordering::Equal),
    }
}

pub(super) fn apply(update: &AttributeUpdate, item: &mut Attributes) -> Result<(), Refusal> {
    use AttributeValue::{N, Ss};
    let wrong_type = Err(Refusal::Invalid("an operand has the wrong type"));
    match update {
        AttributeUpdate::Set(name, value) => _ = item.insert(name.clone(), value.clone()),
        AttributeUpdate::Remove(name) => _ = item.remove(name),
        AttributeUpdate::Add(name, value) => match (item.get_mut(*name), value) {
            (None, _) => _ = item.insert((*name).to_owned(), value.clone()),
            (Some(N(stored)), N(more)) => *stored = (whole_number(stored) + whole_number(more)).to_string(),
            (Some(Ss(stored)), Ss(more)) => {
                stored.retain(|member| !more.contains(member));
                stored.extend_from_slice(more);
            }
            _ => return wrong_type,
        },
        AttributeUpdate::Subtract(name, value) => match (item.get_mut(*name), value) {
            (None, _) => {}
            (Some(Ss(stored)), Ss(fewer)) => {
                stored.retain(|member| !fewer.contains(member));
                if stored.is_empty() {
                    item.remove(*name);
                }
            }
            _ => return wrong_type,
        },
    }
    Ok(())
}
