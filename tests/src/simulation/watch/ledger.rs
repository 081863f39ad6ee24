//! Watches every write to a delivery's row and every message, for what must never happen.

use std::collections::{BTreeMap, BTreeSet};

use surehook_core::delivery::schedule::MAX_HOPS;
use surehook_core::value::ids::Seq;
use surehook_store::db::value::{Attributes, Key};
use surehook_store::wake::Wake;

use crate::Time;
use crate::simulation::cloud::lambda::Invocation;
use crate::simulation::cloud::table::{Change, How};
use crate::simulation::fields::Fields;
use crate::simulation::story::{BUSY, INBOUND, LEAVING, OPS};
use crate::simulation::watch::audit::Audit;
use crate::simulation::watch::duplicates::Duplicates;
use crate::simulation::watch::made::Made;
use crate::simulation::watch::row::Row;
use crate::simulation::watch::stand_ins::StandIns;
use crate::simulation::watch::steered::Steered;

/// The storage format of the release that a run upgrades from.
const FORMAT_OF_THE_RELEASE: u64 = 3;

#[derive(Default)]
pub(crate) struct Ledger {
    /// The stored rows, by their ids.
    rows: BTreeMap<String, Row>,
    /// The rows that were delivered and have been trimmed since.
    delivered: Vec<Row>,
    /// The ids of the rows that failed and have been trimmed since.
    failed: BTreeSet<String>,
    /// The seqs of the events that have a feed entry.
    accepted: BTreeSet<String>,
    /// The seqs of the events that had a row when the sweeper erased or purged its log for its whole account.
    erased_with_row: BTreeSet<String>,
    /// For each delivery and wake number: the fewest messages that led to one for it, itself included.
    chains: BTreeMap<(String, u32), u32>,
    stand_ins: StandIns,
    pub made: Made,
    /// Each tenant's account, and each uid's subscription.
    names: BTreeMap<String, String>,
    pub duplicates: Duplicates,
    pub steered: Steered,
    pub audit: Audit,
    /// The first thing that must never happen, if one has.
    pub breach: Option<String>,
    /// Whether functions of the release may be running, so that nothing may be written which they cannot read.
    pub is_upgrading: bool,
    /// Whether they do run. The release can send an event twice by itself, and that is not held against an upgrade.
    pub has_release: bool,
    /// How often a publish has sent each delivery's first message.
    pub first_messages: BTreeMap<String, u32>,
}

impl Ledger {
    pub(crate) fn changed(&mut self, Change { old, new, how, .. }: &Change, by: Invocation, now: Time) {
        let nothing = Attributes::new();
        let old = old.as_deref().unwrap_or(&nothing);
        self.audit.changed(old, new.as_deref().unwrap_or(&nothing), by);
        let Some(item) = new.as_deref() else { return self.deleted(old, *how) };

        self.stand_ins.add(item);
        self.made.written(item);
        self.steered.written(old, item, now);
        self.check_format(item);
        match item.text("pk") {
            "accounts" => _ = self.names.insert(item.text("tenant").into(), item.text("sk").into()),
            pk if pk.starts_with("F#") => self.listed(item, now),
            _ if item.text("sk").starts_with("sub#") => {
                _ = self.names.insert(item.text("uid").into(), item.text("id").into())
            }
            _ => {}
        }

        let Some(mut row) = Row::of(item) else { return };
        match self.rows.remove(&row.id) {
            None => self.row_created(&mut row, item, by),
            Some(before) => {
                (row.recorded_by, row.is_revived) = (before.recorded_by, before.is_revived);
                self.row_changed(&before, &mut row, *how, by);
            }
        }
        if self.has_release {
            self.duplicates.excuse(&row.subject);
        }
        self.rows.insert(row.id.clone(), row);
    }

    /// Call when a request to the table has been carried out, with all of its changes.
    pub(crate) fn end_request(&mut self) {
        // The release keeps no audit log.
        if let Some(breach) = self.audit.end_request().filter(|_| !self.has_release) {
            self.breach.get_or_insert(breach);
        }
    }

    fn deleted(&mut self, item: &Attributes, how: How) {
        self.made.deleted(item);
        let Some(row) = self.rows.remove(item.text("id")).filter(|_| item.has("wake")) else { return };
        // The leaving account loses a row only by its deletion, and the busy one loses rows in bulk only by its purge.
        if row.subject.account == LEAVING || (row.subject.account == BUSY && how == How::BulkDelete) {
            self.erased_with_row.insert(row.event_seq.clone());
        }
        if row.is_failed {
            self.failed.insert(row.id);
        } else if !row.is_revived && !row.is_waiting() {
            self.delivered.push(row);
        }
    }

    /// Takes an entry or a block of a feed.
    fn listed(&mut self, item: &Attributes, now: Time) {
        let mut seqs = Vec::from_iter(item.has("eventSeq").then(|| item.text("eventSeq").to_owned()));
        for line in item.list("lines") {
            let block: Seq = item.text("sk").parse().unwrap();
            seqs.push(block.in_block(line.number("index").unwrap() as u8).to_string());
        }
        if !item.is_true("ping") {
            seqs.iter().for_each(|seq| self.made.listed(seq, item, now));
        }
        self.accepted.extend(seqs);
    }

    fn check_format(&mut self, item: &Attributes) {
        let is_read_by_release = item.has("wake") || item.has("targets") || item.text("sk").starts_with("sub#");
        if self.is_upgrading && is_read_by_release && item.number("v") > Some(FORMAT_OF_THE_RELEASE) {
            self.breach.get_or_insert(format!("the release cannot read {:?}", Key::of(item)));
        }
    }

    fn fail(&mut self, row: &Row, why: &str) {
        let subject = &row.subject;
        self.breach.get_or_insert(format!("{} to {}/{}: {why}", subject.event, subject.account, subject.subscription));
    }

    fn row_created(&mut self, row: &mut Row, item: &Attributes, by: Invocation) {
        if row.wake > 0 {
            self.fail(row, "a row that was gone came back");
        }
        if row.is_waiting() && !self.stand_ins.can_be_rescued(item) {
            self.fail(row, "nothing stands for a row in the due index");
        }
        row.is_revived = self.has_release && self.failed.contains(&row.id);

        // A publish died before its feed entry, and its row was delivered and trimmed before the publisher's repeat.
        let repeats_a_dead_publish = row.is_first && !self.accepted.contains(&row.event_seq);
        if repeats_a_dead_publish {
            // Nothing is left of the trimmed row. So if this one fails, a replay is right to send the event.
            self.delivered.retain(|trimmed| !(trimmed.is_first && trimmed.sends_the_same(row)));
        } else if !self.has_release && self.is_needless(row) {
            self.fail(row, &format!("the {} made a new row, though one has not failed", by.function));
        }
    }

    /// Replays here make rows only for what failed or was missed. Turning a subscription off fails what was waiting.
    fn is_needless(&self, new: &Row) -> bool {
        // A replay from the inbound log resends its event whatever became of it.
        if new.subject.account == INBOUND && !new.is_first {
            return false;
        }
        self.rows.values().chain(&self.delivered).any(|row| !row.is_failed && row.sends_the_same(new))
    }

    fn row_changed(&mut self, old: &Row, row: &mut Row, how: How, by: Invocation) {
        if !old.is_waiting() {
            // A sender adds its attempt to a row that was closed meanwhile. Others take off answers or notices.
            let may_edit = by.function != "sender" || (how == How::Update && old.is_failed);
            if !may_edit || row.is_waiting() || row.wake != old.wake {
                self.fail(row, "a finished row was written again");
            }
            return;
        }

        // A publish gives a row an entry in the due index if its message was not sent.
        let may_rescue = by.function == "sweeper" || (by.function != "sender" && !old.has_entry);
        let is_rescue = may_rescue && (old.wake, old.next_at, old.attempts) == (row.wake, row.next_at, row.attempts);
        if row.wake != old.wake + 1 && !is_rescue {
            self.fail(row, "a chain forked");
        }
        if row.attempts > old.attempts {
            self.attempt_recorded(old, row, by);
        } else if row.is_failed && by.function != "sender" {
            // A trim, a cancel or a recall closes a row without knowing whether an attempt is under way.
            self.duplicates.excuse(&row.subject);
        }
    }

    fn attempt_recorded(&mut self, old: &Row, row: &mut Row, by: Invocation) {
        row.recorded_by = Some(by);
        self.duplicates.record_attempt(&row.subject);
        if row.attempted_at < old.next_at {
            self.fail(row, "an attempt was early");
        }
        let truly_at = Time::from_millis(row.attempted_at.unwrap().saturating_add_signed(-by.skew));
        if self.steered.was_held(&row.subject.account, &row.kind, truly_at) {
            self.fail(row, "an attempt started under a hold");
        }
        if row.is_failed && row.subject.account != OPS {
            self.steered.due_notices.insert(("delivery.failed", row.id.clone()), 1);
        }
    }

    /// Takes the body of a wake message that `by` is about to send.
    pub(crate) fn sending(&mut self, body: &str, by: Invocation) {
        let wakes = Wake::parse(body);
        assert!(!wakes.is_empty(), "{body} is no wake message");
        wakes.into_iter().for_each(|wake| self.waking(wake, by));
    }

    fn waking(&mut self, Wake { delivery, wake_number, event, .. }: Wake, by: Invocation) {
        let delivery = delivery.to_string();
        let is_from_publish = ["api", "ingest"].contains(&by.function) && !self.has_release;
        if let Some(event) = event.filter(|_| is_from_publish) {
            *self.first_messages.entry(format!("{event} as {delivery}")).or_default() += 1;
        }
        let before = wake_number.checked_sub(1).and_then(|number| self.chains.get(&(delivery.clone(), number)));
        let length = 1 + before.filter(|_| by.function == "sender").unwrap_or(&0);
        if length > MAX_HOPS {
            self.breach.get_or_insert(format!("{delivery}: a chain passed the hop bound"));
        }
        self.chains.entry((delivery, wake_number)).and_modify(|fewest| *fewest = length.min(*fewest)).or_insert(length);
    }

    /// A fault has struck the row with this id, if that is waiting and `applies` holds of it.
    fn excuse(&mut self, id: &str, applies: impl FnOnce(&Row) -> bool) {
        if let Some(row) = self.rows.get(id).filter(|row| row.is_waiting() && applies(row)) {
            self.duplicates.excuse(&row.subject);
        }
    }

    /// A sender could not write the item at `key`.
    pub(crate) fn excuse_row(&mut self, Key { pk, sk }: &Key) {
        if let ["L", _, uid, _] = Vec::from_iter(pk.split('#'))[..] {
            self.excuse(&format!("dlv_{sk}{uid}"), |_| true);
        }
    }

    /// The wake message `body` is doubled.
    pub(crate) fn excuse_message(&mut self, body: &str) {
        Wake::parse(body).iter().for_each(|wake| self.excuse(&wake.delivery.to_string(), |_| true));
    }

    /// The `sender` that got the wake message `body` was cut off, perhaps between an attempt and its record.
    pub(crate) fn excuse_unrecorded(&mut self, body: &str, sender: Invocation) {
        for wake in Wake::parse(body) {
            self.excuse(&wake.delivery.to_string(), |row| row.recorded_by != Some(sender));
        }
    }

    pub(crate) fn waiting(&self) -> Vec<Row> {
        self.rows.values().filter(|row| row.is_waiting()).cloned().collect()
    }

    /// Whether the feed has listed the event at `seq`, or a row of it was there to the end.
    pub(crate) fn leads_to(&self, seq: &str) -> bool {
        self.accepted.contains(seq) || self.erased_with_row.contains(seq)
    }

    /// The id of the event that `wake` is about, while its row is stored.
    pub(crate) fn event_of(&self, wake: &Wake) -> Option<&str> {
        self.rows.get(&wake.delivery.to_string()).map(|row| row.subject.event.as_str())
    }

    pub(crate) fn account_of(&self, tenant: &str) -> &str {
        &self.names[tenant]
    }

    pub(crate) fn names(&self) -> Vec<(String, String)> {
        self.names.iter().map(|(id, name)| (format!("#{id}"), format!("#{name}"))).collect()
    }
}
