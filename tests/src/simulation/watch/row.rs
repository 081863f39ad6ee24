//! A delivery's row, as far as the ledger follows it.

use surehook_store::db::value::Attributes;

use crate::simulation::cloud::lambda::Invocation;
use crate::simulation::fields::Fields;
use crate::simulation::watch::duplicates::Subject;

#[derive(Clone)]
pub(crate) struct Row {
    pub id: String,
    pub subject: Subject,
    pub(super) kind: String,
    pub(super) event_seq: String,
    /// Whether the row was made by its event's publish, and not by a replay.
    pub(super) is_first: bool,
    epoch: Option<u64>,
    pub(super) wake: u64,
    pub(super) has_entry: bool,
    /// `None` once the row is finished.
    pub(super) next_at: Option<u64>,
    pub(super) is_failed: bool,
    pub(super) attempts: u64,
    /// When the last attempt started, by its sender's clock.
    pub(super) attempted_at: Option<u64>,
    /// The invocation that recorded the last attempt.
    pub(super) recorded_by: Option<Invocation>,
    /// The release's repeat of a dead publish wrote the row again, though its pointer says that it failed.
    pub(super) is_revived: bool,
}

impl Row {
    /// `None` if `item` is no row.
    pub(super) fn of(item: &Attributes) -> Option<Self> {
        let text = |name: &str| item.text(name).to_owned();
        let of_last_attempt = |name: &str| item.list("attempts").last()?.number(name);
        Some(Self {
            wake: item.number("wake")?,
            has_entry: item.has("due"),
            id: text("id"),
            subject: Subject { account: text("account"), subscription: text("subscription"), event: text("event") },
            kind: text("type"),
            event_seq: text("eventSeq"),
            is_first: item.text("sk") == item.text("eventSeq"),
            epoch: item.number("epoch"),
            next_at: item.number("state.pending.nextAt"),
            is_failed: item.has("state.failed"),
            attempts: of_last_attempt("number").unwrap_or(0),
            attempted_at: of_last_attempt("at"),
            recorded_by: None,
            is_revived: false,
        })
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.next_at.is_some()
    }

    pub(super) fn sends_the_same(&self, other: &Self) -> bool {
        (&self.event_seq, &self.subject, self.epoch) == (&other.event_seq, &other.subject, other.epoch)
    }
}
