//! The bulk replay: which events it sends again, and how far it has got.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::event::high_water_mark;
use crate::event::history::EventResult;
use crate::job::room::Room;
use crate::job::selection::Selection;
use crate::job::task::Resending;
use crate::subscription::{ReplayTurn, Subscription, gap};
use crate::value::ids::{AccountId, EventId, Seq, SubscriptionId, Tenant, Uid};
use crate::value::invalid::InvalidField;
use crate::value::stored::is_zero;
use crate::value::time::{Rfc3339, Time, days, minutes, seconds};

/// The times that a job covers, both included. It covers nothing that is published after it was asked for.
pub(crate) fn checked_range(
    since: Option<Rfc3339>,
    until: Option<Rfc3339>,
    now: Time,
) -> Result<(Time, Time), InvalidField> {
    let since = since.ok_or_else(|| InvalidField::new("since", "is missing; send either since or eventIds"))?.0;
    match until.map(|until| until.0) {
        Some(until) if until < since => Err(InvalidField::new("until", "is before since; swap them")),
        until => Ok((since, until.map_or(now, |until| until.min(now)))),
    }
}

/// The status of any job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum ReplayStatus {
    Running,
    Done,
    Failed,
    Canceled,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Replay {
    pub tenant: Tenant,
    pub account: AccountId,
    pub id: Seq,
    pub subscription: SubscriptionId,
    pub uid: Uid,
    pub epoch: u32,
    pub selection: Selection,
    pub status: ReplayStatus,
    /// The rows that it made, or in a dry run would make.
    pub queued: u64,
    /// The waiting rows that it brought forward, or in a dry run would.
    #[serde(default)]
    pub retried: u64,
    /// The waiting rows that it passed over.
    #[serde(default)]
    pub left_pending: u64,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resending: Option<Resending>,
    /// Whether it takes only the events that are [missing](crate::subscription::missing), and every waiting retry.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub recovers: bool,
    /// Until a recovery has been through the log for those retries: the last row that is done.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retries_after: Option<Seq>,
    /// Whether it has turned to them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_at_retries: bool,
    /// How many [receipts](crate::job::receipt) it has written.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub receipts: u32,
    /// Of the events that it names, it leaves out those that have arrived or are waiting by the time it gets to them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_undelivered: bool,
    /// The operator's replay that it is a part of. The account does not see it then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part_of: Option<Seq>,
    /// What is left to do after [`pending_first`](Self::pending_first).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub postponed: Option<Selection>,
    /// Whether that has seen to the waiting rows.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_done_pending: bool,
    /// The ids asked for that name no retained event.
    pub not_found: Vec<EventId>,
    pub error: Option<String>,
    /// When the sweeper next works on it. A replay that is `done` has one more look, for events
    /// that were still being published when it passed their place.
    pub due_at: Option<Time>,
    /// Only under `maxWaiting`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub room: Option<Room>,
    pub stored_until: Time,
}

/// See the fields of [`Replay`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReplayCounts {
    pub queued: u64,
    pub retried: u64,
    pub left_pending: u64,
}

impl ReplayCounts {
    pub fn matched(self) -> u64 {
        self.queued + self.retried
    }

    pub(crate) fn plus(self, more: Self) -> Self {
        let (queued, retried) = (self.queued + more.queued, self.retried + more.retried);
        Self { queued, retried, left_pending: self.left_pending + more.left_pending }
    }
}

impl Replay {
    pub fn new(id: Seq, subscription: &Subscription, selection: Selection) -> Self {
        Self {
            tenant: subscription.tenant.clone(),
            account: subscription.account.clone(),
            subscription: subscription.id.clone(),
            uid: subscription.uid.clone(),
            epoch: subscription.epoch,
            selection,
            status: ReplayStatus::Running,
            queued: 0,
            retried: 0,
            left_pending: 0,
            dry_run: false,
            resending: None,
            recovers: false,
            retries_after: None,
            is_at_retries: false,
            receipts: 0,
            only_undelivered: false,
            part_of: None,
            postponed: None,
            has_done_pending: false,
            not_found: Vec::new(),
            error: None,
            due_at: Some(id.time()),
            room: None,
            stored_until: id.time() + days(30),
            id,
        }
    }

    /// It walks the subscription's gap.
    pub fn recovery(id: Seq, subscription: &Subscription, now: Time) -> Self {
        let gap = gap::extent(subscription, now);
        let (since, until) = gap.as_ref().map_or((now, now), |gap| (gap.after.time(), gap.until));
        let include = vec![EventResult::Failed, EventResult::Missed];
        let selection = Selection::Range { since, until, kind: None, include, after: None };
        Self { recovers: true, retries_after: gap.map(|gap| gap.after), ..Self::new(id, subscription, selection) }
    }

    /// What its subscription must say for it to run.
    pub fn turn(&self) -> ReplayTurn {
        ReplayTurn { replay: self.id.clone(), last_look: self.status != ReplayStatus::Running }
    }

    /// Whether the other replays of `subscription` have to wait for this one.
    pub fn holds(&self, subscription: &Subscription) -> bool {
        self.due_at.is_some() && self.epoch == subscription.epoch && subscription.replaying == Some(self.turn())
    }

    /// As users see it.
    pub fn name(&self) -> String {
        format!("rpl_{}", self.id)
    }

    pub fn counts(&self) -> ReplayCounts {
        ReplayCounts { queued: self.queued, retried: self.retried, left_pending: self.left_pending }
    }

    /// Whether it may add rows, and so needs room under `maxWaiting`.
    pub fn needs_room(&self) -> bool {
        let only_retries =
            matches!(&self.selection, Selection::Range { include, .. } if *include == [EventResult::Pending]);
        !self.dry_run && !only_retries
    }

    /// Call when there is no room. The rows that take it up may be the very ones to bring forward, so it
    /// does those first. False if it cannot: with `delivered` it would then send them a second time.
    pub fn pending_first(&mut self) -> bool {
        if self.recovers {
            return self.turn_to_retries();
        }
        let (whole, has) = (self.selection.clone(), |result| self.selection.includes(result));
        if self.has_done_pending || !has(EventResult::Pending) || has(EventResult::Delivered) {
            return false;
        }
        if let Selection::Range { include, .. } = &mut self.selection {
            *include = vec![EventResult::Pending];
        }
        self.postponed = Some(whole);
        true
    }

    /// A recovery does this last if it can. A retry that failed for good would otherwise be resent as well.
    fn turn_to_retries(&mut self) -> bool {
        self.is_at_retries = self.retries_after.is_some();
        self.is_at_retries
    }

    /// Call once the whole selection has been walked.
    pub fn finish(&mut self) {
        if self.turn_to_retries() {
            return;
        }
        if let Some(postponed) = self.postponed.take() {
            (self.selection, self.has_done_pending) = (postponed, true);
            return;
        }
        let (was_running, created_at) = (self.status == ReplayStatus::Running, self.id.time());
        self.status = ReplayStatus::Done;
        let settled = high_water_mark(created_at);
        if let Selection::Range { since, until, include, after, .. } = &mut self.selection
            && was_running
            && !self.dry_run
            && *until >= settled
            && include.contains(&EventResult::Missed)
        {
            (*since, *include, *after) = (settled.max(*since), vec![EventResult::Missed], None);
            self.due_at = Some(created_at + created_at.since(settled));
        } else {
            self.end();
        }
    }

    pub fn abandon(&mut self, why: &str) {
        if self.status == ReplayStatus::Running {
            self.status = ReplayStatus::Failed;
            self.error = Some(why.to_owned());
        }
        self.end();
    }

    /// It does no more work. It forgets the tag and the channel that it went by, which can name a person.
    pub fn end(&mut self) {
        self.due_at = None;
        if let Some(Resending::Bulk { events, .. }) = &mut self.resending {
            events.tag = None;
            events.channel = None;
        }
    }

    /// It does nothing once the replay is over.
    pub fn cancel(&mut self) {
        if self.status == ReplayStatus::Running {
            self.status = ReplayStatus::Canceled;
            self.end();
        }
    }

    /// Counting what waits is a long read, so the longer it has run, the less often it looks.
    pub fn wait_for_room(&mut self, now: Time) {
        self.due_at = Some(now + (now.since(self.id.time()) / 10).clamp(seconds(1), minutes(15)));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::job::selection::NewReplay;
    use crate::samples::*;

    fn replay(fields: Value) -> Replay {
        let selection = serde_json::from_value::<NewReplay>(fields).unwrap().selection(at(1000)).unwrap();
        Replay::new(Seq::first_at(at(1000)), &subscription(), selection)
    }

    #[test]
    fn a_replay_of_what_was_missed_until_now_takes_one_last_look() {
        let mut open = replay(json!({"since": "2020-01-01"}));
        open.finish();
        assert_eq!((open.status, open.due_at), (ReplayStatus::Done, Some(at(1030))));
        let include = vec![EventResult::Missed];
        assert_eq!(
            open.selection,
            Selection::Range { since: at(970), until: at(1000), kind: None, include, after: None }
        );

        let over = [
            json!({"since": "2020-01-01", "until": "2020-01-02"}),
            json!({"since": "2020-01-01", "include": ["failed"]}),
        ];
        for mut replay in over.map(replay).into_iter().chain([open]) {
            replay.finish();
            assert_eq!(replay.due_at, None);
        }
    }

    #[test]
    fn without_room_it_does_the_pending_first_and_then_goes_on_where_it_was() {
        let mut both = replay(json!({"since": "2020-01-01", "include": ["failed", "pending"]}));
        let whole = both.selection.clone();
        assert!(both.needs_room() && both.pending_first() && !both.needs_room());
        both.finish();
        assert_eq!((both.status, &both.selection), (ReplayStatus::Running, &whole));
        assert!(!both.pending_first());
        assert!(!replay(json!({"since": "2020-01-01", "include": ["pending", "delivered"]})).pending_first());
    }

    #[test]
    fn a_recovery_turns_to_the_retries_at_its_end_or_when_it_has_no_room() {
        let mut subscription = subscription();
        gap::widen(&mut subscription, at(500), at(500), at(500));
        let new = || Replay::recovery(Seq::first_at(at(1000)), &subscription, at(1000));
        let (mut at_end, mut without_room) = (new(), new());
        at_end.finish();
        assert!(at_end.is_at_retries && without_room.pending_first() && !new().is_at_retries);
        at_end.retries_after = None;
        assert!(!at_end.pending_first());
        at_end.finish();
        assert_eq!(at_end.status, ReplayStatus::Done);
    }

    #[test]
    fn a_replay_holds_its_subscription_until_it_is_done_or_that_is_turned_off() {
        let (mut replay, mut subscription) = (replay(json!({"since": "2020-01-01"})), subscription());
        assert!(!replay.holds(&subscription));
        subscription.replaying = Some(replay.turn());
        assert!(replay.holds(&subscription) && !replay.holds(&Subscription { epoch: 1, ..subscription.clone() }));
        replay.finish();
        assert!(!replay.holds(&subscription), "its last look must ask again");
    }
}
