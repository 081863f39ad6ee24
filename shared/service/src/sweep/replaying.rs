//! Works a bulk replay forward, a page at a time. A page that is done twice makes no second row.

use futures::future::try_join_all;
use surehook_core::delivery::Delivery;
use surehook_core::document::Document;
use surehook_core::event::FeedEntry;
use surehook_core::ids::{EventId, Seq};
use surehook_core::policy::Policy;
use surehook_core::replay::History;
use surehook_core::replay::{Fate, Replay, ReplayStatus, Selection};
use surehook_core::subscription::Subscription;
use surehook_core::time::Time;
use surehook_store::table::Stored;
use surehook_store::{Result, payload};

use super::run::Sweep;

const PAGE: u64 = 100;
/// Counting what waits must fit into a sweep, so it gives up on rows behind this many finished ones.
/// If it misses some, the trim closes the oldest, and another replay finds them.
const MAX_PASSED_OVER: u32 = 50_000;

/// One event to consider.
struct Step {
    name: String,
    event: EventId,
    /// Which event of that id the feed means.
    event_seq: Option<Seq>,
}

enum Taken {
    Missing,
    Skipped,
    /// With its row, if this call wrote it.
    Queued(Option<Box<Delivery>>),
}

impl Sweep<'_> {
    pub(super) async fn replay(&self, mut replay: Stored<Replay>) -> Result<()> {
        let (services, table) = (self.services, &self.services.table);
        let mut known_room = None;
        while replay.due_at.is_some_and(|at| at <= services.now()) {
            let mut next = (*replay).clone();
            // Read for each page, so that a pause or a deletion stops it.
            let account = table.account_of(&replay.account, &replay.tenant).await?;
            let subscription = table.subscription(&replay.tenant, &replay.subscription).await?;
            match account.zip(subscription.filter(|subscription| subscription.uid == replay.uid)) {
                None => next.abandon("the subscription was deleted"),
                Some((_, subscription)) if subscription.epoch != replay.epoch => {
                    next.abandon("the subscription was turned off; turn it on and replay again");
                }
                Some((account, subscription)) => {
                    let policy = services.policy(&account);
                    let room = match known_room {
                        Some(0) => return Ok(()),
                        Some(room) => room,
                        None => self.room(&subscription, &policy).await?,
                    };
                    if room == 0 {
                        next.wait_for_room(services.now());
                    } else {
                        services.arm_trim(&subscription, &policy).await?;
                        self.page(&mut next, &subscription, &policy, room.min(PAGE) as usize).await?;
                        self.count(|report| report.replayed += 1);
                    }
                    known_room = Some(room - (next.queued - replay.queued));
                }
            }
            match table.replace(&replay, &next).await? {
                Some(saved) if !self.deadline.has_passed() => replay = saved,
                // Out of time, or another sweep has it.
                _ => break,
            }
        }
        Ok(())
    }

    /// How many more deliveries may wait under `maxWaiting`.
    async fn room(&self, subscription: &Subscription, policy: &Policy) -> Result<u64> {
        let Some(mut room) = policy.max_waiting else { return Ok(u64::MAX) };
        let mut log =
            self.services.table.log(subscription, subscription.waiting_from, Time::MAX, None).in_pages_of(500);
        let mut passed_over = 0;
        while room > 0
            && passed_over < MAX_PASSED_OVER
            && let Some(row) = log.next().await?
        {
            if row.waiting().is_some() && row.epoch == subscription.epoch {
                room -= 1;
            } else {
                passed_over += 1;
            }
        }
        Ok(room)
    }

    async fn page(&self, replay: &mut Replay, subscription: &Subscription, policy: &Policy, size: usize) -> Result<()> {
        let (steps, is_last) = self.next_steps(replay, size).await?;
        let taken = try_join_all(steps.iter().map(|step| self.take(replay, step, subscription, policy))).await?;
        let mut rows = Vec::new();
        for (step, taken) in steps.into_iter().zip(taken) {
            match taken {
                Taken::Missing if step.event_seq.is_none() => replay.not_found.push(step.event),
                Taken::Missing | Taken::Skipped => {}
                Taken::Queued(row) => {
                    replay.queued += 1;
                    rows.extend(row.map(|row| *row));
                }
            }
        }
        self.services.wake(&rows, 0).await;
        replay.due_at = Some(self.services.now());
        if is_last {
            replay.finish();
        }
        Ok(())
    }

    /// Moves `replay`'s place past the steps that it returns, and says whether they are the last.
    async fn next_steps(&self, replay: &mut Replay, size: usize) -> Result<(Vec<Step>, bool)> {
        match &mut replay.selection {
            Selection::Ids { ids, done } => {
                let step = |id: &EventId| Step { name: "listed".into(), event: id.clone(), event_seq: None };
                let steps: Vec<Step> = ids.iter().skip(*done).take(size).map(step).collect();
                *done += steps.len();
                Ok((steps, *done == ids.len()))
            }
            Selection::Range { since, until, kind, after, .. } => {
                let feed = self.services.table.feed(&replay.tenant, *since, *until, after.as_ref());
                let mut entries = feed.in_pages_of(size + 1).take(size + 1).await?;
                let is_last = entries.len() <= size;
                entries.truncate(size);
                *after = entries.last().map(|entry| entry.position.clone()).or(after.take());
                entries.retain(|entry| entry.is_listed_under(kind.as_ref()));
                let step = |entry: Stored<FeedEntry>| {
                    let FeedEntry { position, event, event_seq, .. } = entry.into_inner();
                    Step { name: position.to_string(), event, event_seq: Some(event_seq) }
                };
                Ok((entries.into_iter().map(step).collect(), is_last))
            }
        }
    }

    async fn take(&self, replay: &Replay, step: &Step, subscription: &Subscription, policy: &Policy) -> Result<Taken> {
        let is_meant = |history: &History| {
            step.event_seq.as_ref().is_none_or(|seq| *seq == history.event.seq)
                && history.event.is_retained(policy, self.services.now())
        };
        let Some(history) = self.services.table.history(&replay.tenant, &step.event).await?.filter(is_meant) else {
            return Ok(Taken::Missing);
        };
        let is_wanted = match (history.pointer(&subscription.uid, &replay.id), &replay.selection) {
            // Begun by a sweep that died, unless this is the last look at what is already done.
            (Some(_), _) => replay.status == ReplayStatus::Running,
            (None, Selection::Ids { .. }) => true,
            (None, Selection::Range { include, .. }) => {
                let fate = self.services.fate(&history, subscription, policy).await?;
                include.contains(&fate)
                    && (fate != Fate::Delivered
                        || history.event.is_for(subscription, &Document::new(&payload::data_of(&history.event)?)))
            }
        };
        if !is_wanted {
            return Ok(Taken::Skipped);
        }
        let (pointer, row) =
            self.services.redeliver(&history.event, subscription, &replay.id, Some(&step.name)).await?;
        // An event can be in the feed twice.
        Ok(if pointer.step.as_ref() == Some(&step.name) { Taken::Queued(row.map(Box::new)) } else { Taken::Skipped })
    }
}
