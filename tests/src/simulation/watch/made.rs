//! Every row that was ever made and every event that was ever listed, which is what the counts must add up to.

use std::collections::BTreeMap;

use surehook_core::counts::hour::Hour;
use surehook_core::timing::FIRST_COUNT_AFTER;
use surehook_core::upgrade_gate::FORMAT;
use surehook_core::value::ids::Seq;
use surehook_store::db::value::Attributes;

use crate::Time;
use crate::simulation::fields::Fields;

/// A row, as it was last stored.
pub(crate) struct MadeRow {
    pub account: String,
    pub subscription: String,
    pub hour: Hour,
    pub is_delivered: bool,
    pub attempts: u64,
    /// The row was made before the upgrade gate rose, and has been removed. It may have gone before it was counted.
    pub may_be_uncounted: bool,
    /// The row was removed when an attempt may have been under way, whose record then has no row to go to.
    pub may_lack_an_attempt: bool,
    is_from_before_the_gate: bool,
}

pub(crate) struct ListedEvent {
    pub tenant: String,
    /// The event was listed only by its erasure, when its hour may have been counted.
    pub may_be_uncounted: bool,
    pub is_from_before_the_gate: bool,
}

#[derive(Default)]
pub(crate) struct Made {
    pub rows: Vec<MadeRow>,
    /// For the id of each stored row, its index in `rows`.
    stored: BTreeMap<String, usize>,
    /// By their seqs.
    pub events: BTreeMap<String, ListedEvent>,
    is_gate_down: bool,
}

impl Made {
    /// Takes any item that has been written.
    pub(super) fn written(&mut self, item: &Attributes) {
        if let Some(format) = item.number("runningFormat") {
            self.is_gate_down = format < FORMAT;
        }
        if !item.has("wake") {
            return;
        }
        let index = *self.stored.entry(item.text("id").into()).or_insert(self.rows.len());
        let row = MadeRow {
            account: item.text("account").into(),
            subscription: item.text("subscription").into(),
            hour: Hour::of(item.text("sk").parse::<Seq>().unwrap().time()),
            is_delivered: item.has("state.delivered"),
            attempts: item.list("attempts").last().map_or(0, |last| last.number("number").unwrap()),
            may_be_uncounted: false,
            may_lack_an_attempt: false,
            is_from_before_the_gate: self.rows.get(index).map_or(self.is_gate_down, |row| row.is_from_before_the_gate),
        };
        match self.rows.get_mut(index) {
            Some(known) => *known = row,
            None => self.rows.push(row),
        }
    }

    /// Takes any item that has been deleted.
    pub(super) fn deleted(&mut self, item: &Attributes) {
        if let Some(index) = self.stored.remove(item.text("id")).filter(|_| item.has("wake")) {
            let row = &mut self.rows[index];
            row.may_be_uncounted = row.is_from_before_the_gate;
            row.may_lack_an_attempt = item.has("state.failed.inFlightUntil");
        }
    }

    /// The entry or block `item` of a feed lists the event at `seq`.
    pub(super) fn listed(&mut self, seq: &str, item: &Attributes, now: Time) {
        let hour = Hour::of(item.text("sk").parse::<Seq>().unwrap().time());
        let event = ListedEvent {
            tenant: item.text("tenant").into(),
            may_be_uncounted: now > hour.end() + FIRST_COUNT_AFTER / 2,
            is_from_before_the_gate: self.is_gate_down,
        };
        self.events.entry(seq.into()).or_insert(event);
    }
}
