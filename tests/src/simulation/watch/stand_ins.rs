//! Watches that no row stays out of the due index unless something that stands for it there was stored first.

use std::collections::BTreeSet;
use std::ops::Range;

use serde_dynamo::AttributeValue;
use surehook_core::value::ids::DeliveryId;
use surehook_store::db::value::Attributes;
use surehook_store::repo::account_hours::HourItem;

use crate::simulation::fields::Fields;

/// A log, the start and the end of a time in which its rows need no entries, and whether that holds in all its shards.
type Cover = (String, u64, u64, bool);

/// What the accounts' hours, and the release's markers, have stood for.
#[derive(Default)]
pub(crate) struct StandIns(BTreeSet<Cover>);

impl StandIns {
    /// Takes any item, and ignores it unless it is a marker, or an hour that is due.
    pub(crate) fn add(&mut self, item: &Attributes) {
        let mut cover = |log: &str, millis: Range<u64>, is_sharded| {
            self.0.insert((log.to_owned(), millis.start, millis.end, is_sharded));
        };
        if let Some(since) = item.number("since") {
            item.set("logs").iter().for_each(|log| cover(log, since..since + 60_000, item.has("isSpread")));
        } else if item.text("sk").starts_with("hour#") && item.has("due") {
            let hour: HourItem = serde_dynamo::from_attribute_value(AttributeValue::M(item.clone())).unwrap();
            let hour = hour.record();
            for (log, _) in hour.logs.iter().filter(|(_, log)| log.is_open()) {
                cover(log.as_str(), hour.hour.start().millis()..hour.hour.end().millis(), hour.is_sharded);
            }
        }
    }

    /// False for a waiting row that would be lost with its message.
    pub(crate) fn can_be_rescued(&self, row: &Attributes) -> bool {
        let DeliveryId { seq, subscription_uid } = row.text("id").parse().unwrap();
        let covers = |(log, since, until, is_sharded): &Cover| {
            log == subscription_uid.as_str()
                && (*since..*until).contains(&seq.time().millis())
                && (*is_sharded || !seq.is_sharded())
        };
        row.has("due") || self.0.iter().any(covers)
    }
}
