//! The bulk replay: which events it sends again, and how far it has got.
//!
//! A replay goes through its [`Selection`] in slices. A *recovery* is a replay of a subscription's missing events,
//! which also brings its waiting retries forward. A replay that is `done` may still take a *last look*: one more pass,
//! for events that were still being published when it passed their position in the feed.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::event::high_water_mark;
use crate::event::history::EventResult;
use crate::job::room::Room;
use crate::job::selection::Selection;
use crate::job::task::SvixReplay;
use crate::subscription::{ReplayLock, Subscription, gap};
use crate::value::ids::{AccountId, EventId, Seq, SubscriptionId, Tenant, Uid};
use crate::value::invalid::InvalidField;
use crate::value::stored::is_zero;
use crate::value::time::{Rfc3339, Time, days, minutes, seconds};

/// How long a replay's record is stored.
const RECORD_RETENTION: Duration = days(30);
const MIN_WAIT_FOR_ROOM: Duration = seconds(1);
const MAX_WAIT_FOR_ROOM: Duration = minutes(15);

/// Validates a request's `since` and `until`, and returns the times that its job covers, both included. The range ends
/// `now` at the latest, so a job covers nothing that is published after it was requested.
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
#[schema(as = ReplayStatus)]
pub enum JobStatus {
    Running,
    Done,
    Failed,
    Canceled,
}

/// The stored record of a bulk replay to one subscription.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Replay {
    pub tenant: Tenant,
    pub account: AccountId,
    pub id: Seq,
    pub subscription: SubscriptionId,
    /// The subscription's uid, which tells it from a later subscription with the same id.
    #[serde(rename = "uid")]
    pub subscription_uid: Uid,
    /// The subscription's epoch when the replay began. The replay fails if the epoch changes.
    pub epoch: u32,
    pub selection: Selection,
    pub status: JobStatus,
    /// How many rows the replay has added, or in a dry run would add.
    pub queued: u64,
    /// How many waiting rows the replay has made due, or in a dry run would. That includes those that were due anyway.
    #[serde(default)]
    pub retried: u64,
    /// How many waiting rows the replay has left as they were.
    #[serde(default)]
    pub left_pending: u64,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    /// Set if the replay was started as a task of Svix's API.
    #[serde(rename = "resending", default, skip_serializing_if = "Option::is_none")]
    pub svix_task: Option<SvixReplay>,
    /// Whether this is a recovery, which takes only the [missing](crate::subscription::missing) events, and every
    /// waiting retry.
    #[serde(rename = "recovers", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_recovery: bool,
    /// The position up to which a recovery has searched the log for waiting retries. `None` once that search is over,
    /// and for any other replay.
    #[serde(rename = "retriesAfter", default, skip_serializing_if = "Option::is_none")]
    pub recovery_log_cursor: Option<Seq>,
    /// Whether a recovery has turned to the waiting retries. It works on them for as long as it has a
    /// `recovery_log_cursor`, and then goes back to any missing events that are left.
    #[serde(rename = "isAtRetries", default, skip_serializing_if = "std::ops::Not::not")]
    pub has_turned_to_retries: bool,
    /// How many [receipts](crate::job::receipt) the replay has written.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub receipts: u32,
    /// Whether a replay by event ids skips the events that have arrived or are waiting by the time it gets to them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_undelivered: bool,
    /// The operator's replay that this replay is a part of. The account does not see such a part.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part_of: Option<Seq>,
    /// The selection that [`start_pending_or_retry_pass`](Self::start_pending_or_retry_pass) interrupted, to go on with
    /// afterwards.
    #[serde(rename = "postponed", default, skip_serializing_if = "Option::is_none")]
    pub selection_after_pending_pass: Option<Selection>,
    /// Whether the pass over the waiting rows that [`start_pending_or_retry_pass`](Self::start_pending_or_retry_pass)
    /// began is complete.
    #[serde(rename = "hasDonePending", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_pending_pass_done: bool,
    /// The requested ids that name no retained event, or a recalled one.
    pub not_found: Vec<EventId>,
    /// Why the replay failed.
    pub error: Option<String>,
    /// When the sweeper next works on the replay. A replay that is `done` may still be due for its last look.
    pub due_at: Option<Time>,
    /// How many more rows the replay may add. Set only if the policy has `maxWaiting`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub room: Option<Room>,
    /// When a count last found half of `maxWaiting` free, which shows that the endpoint is keeping up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub half_empty_at: Option<Time>,
    pub stored_until: Time,
}

/// A replay's counts. The fields of [`Replay`] with the same names explain them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReplayCounts {
    pub queued: u64,
    pub retried: u64,
    pub left_pending: u64,
}

impl ReplayCounts {
    /// How many deliveries were added or brought forward.
    pub fn queued_or_retried(self) -> u64 {
        self.queued + self.retried
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            queued: self.queued + other.queued,
            retried: self.retried + other.retried,
            left_pending: self.left_pending + other.left_pending,
        }
    }
}

impl Replay {
    pub fn new(id: Seq, subscription: &Subscription, selection: Selection) -> Self {
        Self {
            tenant: subscription.tenant.clone(),
            account: subscription.account.clone(),
            subscription: subscription.id.clone(),
            subscription_uid: subscription.uid.clone(),
            epoch: subscription.epoch,
            selection,
            status: JobStatus::Running,
            queued: 0,
            retried: 0,
            left_pending: 0,
            dry_run: false,
            svix_task: None,
            is_recovery: false,
            recovery_log_cursor: None,
            has_turned_to_retries: false,
            receipts: 0,
            only_undelivered: false,
            part_of: None,
            selection_after_pending_pass: None,
            is_pending_pass_done: false,
            not_found: Vec::new(),
            error: None,
            due_at: Some(id.time()),
            room: None,
            half_empty_at: None,
            stored_until: id.time() + RECORD_RETENTION,
            id,
        }
    }

    /// A recovery, which covers the subscription's gap.
    pub fn recovery(id: Seq, subscription: &Subscription, now: Time) -> Self {
        let gap = gap::extent(subscription, now);
        let (since, until) = gap.as_ref().map_or((now, now), |gap| (gap.after.time(), gap.until));
        let include = vec![EventResult::Failed, EventResult::Missed];
        let selection = Selection::Range { since, until, kind: None, include, after: None };
        Self {
            is_recovery: true,
            recovery_log_cursor: gap.map(|gap| gap.after),
            ..Self::new(id, subscription, selection)
        }
    }

    /// The lock that the subscription must store for this replay to run. The last look must take it anew.
    pub fn lock(&self) -> ReplayLock {
        ReplayLock { replay: self.id.clone(), last_look: self.status != JobStatus::Running }
    }

    /// Whether this replay holds the lock of `subscription`, so that other replays have to wait.
    pub fn holds_lock_on(&self, subscription: &Subscription) -> bool {
        self.due_at.is_some() && self.epoch == subscription.epoch && subscription.replay_lock == Some(self.lock())
    }

    /// The replay's id as users see it.
    pub fn name(&self) -> String {
        format!("rpl_{}", self.id)
    }

    pub fn counts(&self) -> ReplayCounts {
        ReplayCounts { queued: self.queued, retried: self.retried, left_pending: self.left_pending }
    }

    /// Whether the replay may add rows, and so needs room under `maxWaiting`.
    pub fn adds_rows(&self) -> bool {
        let only_retries =
            matches!(&self.selection, Selection::Range { include, .. } if *include == [EventResult::Pending]);
        !self.dry_run && !only_retries
    }

    /// Switches a replay that has no room to bringing its waiting rows forward, since those may be the very rows that
    /// take up the room.
    ///
    /// Returns false if there are none to switch to, or if the selection includes `delivered`: the replay would then
    /// send their events a second time.
    pub fn start_pending_or_retry_pass(&mut self) -> bool {
        if self.is_recovery {
            return self.switch_to_recovery_retry_pass();
        }
        let has_pending_left = self.selection.includes(EventResult::Pending) && !self.is_pending_pass_done;
        if !has_pending_left || self.selection.includes(EventResult::Delivered) {
            return false;
        }

        self.selection_after_pending_pass = Some(self.selection.clone());
        if let Selection::Range { include, .. } = &mut self.selection {
            *include = vec![EventResult::Pending];
        }
        true
    }

    /// Switches a recovery to its waiting retries, and returns false if that work is done or there is none. A recovery
    /// leaves the retries for last if it can. If they came first, one could fail for good and then be resent as
    /// missing.
    fn switch_to_recovery_retry_pass(&mut self) -> bool {
        self.has_turned_to_retries = self.recovery_log_cursor.is_some();
        self.has_turned_to_retries
    }

    /// Moves on from the end of the selection: to a recovery's retries, or to the selection that a pending pass
    /// has interrupted, or else to the status `done`. Books the last look if the range reaches past the high-water
    /// mark.
    pub fn finish_pass(&mut self) {
        if self.switch_to_recovery_retry_pass() {
            return;
        }
        if let Some(selection_after_pending_pass) = self.selection_after_pending_pass.take() {
            self.selection = selection_after_pending_pass;
            self.is_pending_pass_done = true;
            return;
        }

        let was_running = self.status == JobStatus::Running;
        self.status = JobStatus::Done;

        let created_at = self.id.time();
        let settled_until = high_water_mark(created_at);
        let time_to_settle = created_at.since(settled_until);
        if let Selection::Range { since, until, include, after, .. } = &mut self.selection
            && was_running
            && !self.dry_run
            && *until >= settled_until
            && include.contains(&EventResult::Missed)
        {
            *since = settled_until.max(*since);
            *include = vec![EventResult::Missed];
            *after = None;
            // The last look is due when the high-water mark has passed both the replay's creation and its range. The
            // range ends later if the call was repeated, since the id is that of the first try.
            self.due_at = Some(created_at.max(*until) + time_to_settle);
        } else {
            self.stop_work();
        }
    }

    /// Ends the replay. If it was still running, it fails with the error `why`.
    pub fn abandon(&mut self, why: &str) {
        if self.status == JobStatus::Running {
            self.status = JobStatus::Failed;
            self.error = Some(why.to_owned());
        }
        self.stop_work();
    }

    /// Stops all further work, and leaves the status as it is. Forgets the tag and the channel that the replay filtered
    /// by, since they can name a person.
    pub fn stop_work(&mut self) {
        self.due_at = None;
        if let Some(SvixReplay::Bulk { events, .. }) = &mut self.svix_task {
            events.tag = None;
            events.channel = None;
        }
    }

    /// Cancels the replay, if it is still running.
    pub fn cancel(&mut self) {
        if self.status == JobStatus::Running {
            self.status = JobStatus::Canceled;
            self.stop_work();
        }
    }

    /// Takes a new count of the room under `max_waiting`.
    pub fn set_room(&mut self, room: Room, max_waiting: u64) {
        if let Room::Left { count, counted_at } = room
            && 2 * count >= max_waiting
        {
            self.half_empty_at = Some(counted_at);
        }
        self.room = Some(room);
    }

    /// Puts the replay off by a tenth of the time for which it has been short of room, within limits. Counting the
    /// waiting rows is a long read, so a replay to a stuck endpoint counts them less and less often.
    pub fn wait_for_room(&mut self, now: Time) {
        let short_for = now.since(self.half_empty_at.unwrap_or(self.id.time()));
        self.due_at = Some(now + (short_for / 10).clamp(MIN_WAIT_FOR_ROOM, MAX_WAIT_FOR_ROOM));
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
    fn the_last_look_of_a_repeated_call_waits_for_the_end_of_its_range() {
        let mut repeated = Replay { id: Seq::first_at(at(900)), ..replay(json!({"since": "2020-01-01"})) };
        repeated.finish_pass();
        assert_eq!(repeated.due_at, Some(at(1030)));
    }

    #[test]
    fn a_replay_of_what_was_missed_until_now_takes_one_last_look() {
        let mut open = replay(json!({"since": "2020-01-01"}));
        open.finish_pass();
        assert_eq!((open.status, open.due_at), (JobStatus::Done, Some(at(1030))));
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
            replay.finish_pass();
            assert_eq!(replay.due_at, None);
        }
    }

    #[test]
    fn without_room_it_does_the_pending_first_and_then_goes_on_where_it_was() {
        let mut both = replay(json!({"since": "2020-01-01", "include": ["failed", "pending"]}));
        let whole = both.selection.clone();
        assert!(both.adds_rows() && both.start_pending_or_retry_pass() && !both.adds_rows());
        both.finish_pass();
        assert_eq!((both.status, &both.selection), (JobStatus::Running, &whole));
        assert!(!both.start_pending_or_retry_pass());
        assert!(
            !replay(json!({"since": "2020-01-01", "include": ["pending", "delivered"]})).start_pending_or_retry_pass()
        );
    }

    #[test]
    fn a_recovery_turns_to_the_retries_at_its_end_or_when_it_has_no_room() {
        let mut subscription = subscription();
        gap::widen(&mut subscription, at(500), at(500), at(500));
        let new = || Replay::recovery(Seq::first_at(at(1000)), &subscription, at(1000));
        let (mut at_end, mut without_room) = (new(), new());
        at_end.finish_pass();
        assert!(
            at_end.has_turned_to_retries && without_room.start_pending_or_retry_pass() && !new().has_turned_to_retries
        );
        at_end.recovery_log_cursor = None;
        assert!(!at_end.start_pending_or_retry_pass());
        at_end.finish_pass();
        assert_eq!(at_end.status, JobStatus::Done);
    }

    #[test]
    fn an_old_replay_waits_long_for_room_only_while_the_endpoint_does_not_keep_up() {
        let mut old = replay(json!({"since": "2020-01-01"}));
        for (free, wait) in [(49, 600), (50, 1)] {
            old.set_room(Room::Left { count: free, counted_at: at(7000) }, 100);
            old.wait_for_room(at(7000));
            assert_eq!(old.due_at, Some(at(7000 + wait)));
        }
    }

    #[test]
    fn a_replay_holds_its_subscription_until_it_is_done_or_that_is_turned_off() {
        let (mut replay, mut subscription) = (replay(json!({"since": "2020-01-01"})), subscription());
        assert!(!replay.holds_lock_on(&subscription));
        subscription.replay_lock = Some(replay.lock());
        assert!(
            replay.holds_lock_on(&subscription)
                && !replay.holds_lock_on(&Subscription { epoch: 1, ..subscription.clone() })
        );
        replay.finish_pass();
        assert!(!replay.holds_lock_on(&subscription), "its last look must ask again");
    }
}
