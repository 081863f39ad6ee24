//! The last round of a publish, which writes the events' feed entries.
//!
//! Readers follow the feed up to its *high-water mark*, a little in the past, and never look behind their cursor. So an
//! entry that is written too long after its position could be missed. Its event then *moves* to a new position.
//!
//! Of several calls that race to publish one event, only one sends the wake messages: the call that writes the feed
//! entry, or for a moved event, the item at its [deciding position](Event::deciding_position).

use futures::future::join_all;
use surehook_core::event::feed_block::FeedBlock;
use surehook_core::event::{Event, FeedEntry};
use surehook_core::subscription::{Subscription, gap};
use surehook_core::value::ids::Seq;
use surehook_core::value::time::Time;
use surehook_store::error::{Error, Result};
use surehook_store::retry::Tries;
use surehook_store::{fresh, repo};

use crate::publish::draft::Published;
use crate::publish::rounds::{IncompletePublish, Publication, PublishCall, PublishState};
use crate::publish::routing;

/// How many times a call writes a moved feed entry, if each write turns out to be late, before it gives up.
const MOVED_ENTRY_TRIES: u32 = 3;

/// The result of trying to write an event's feed entry at the event's current position.
#[derive(Clone, Copy, PartialEq)]
enum FeedWrite {
    ByThisCall,
    ByAnotherCall,
    /// Nothing was written: it is too late for the position, or the block at that position does not list the event.
    MustMove,
}

impl IncompletePublish {
    /// Whether this call is to list the event in a block. Only the call that stored a block's events writes that block.
    fn goes_into_block(&self, now: Time) -> bool {
        !self.duplicate && self.event.feed_position().block().is_some() && self.event.has_time_for_feed_entry(now)
    }
}

impl PublishCall<'_> {
    /// Lists the group's events in the feed, which finishes each publication.
    pub(crate) async fn store_feed_entries(&self, group: &mut [&mut Publication<'_>]) {
        let now = self.cx.now();
        let mut single_entries: Vec<FeedEntry> = Vec::new();
        let mut in_block = Vec::new();
        for incomplete in group.iter().filter_map(|publication| publication.as_incomplete()) {
            if incomplete.goes_into_block(now) {
                in_block.push(incomplete);
            } else if incomplete.event.can_have_own_feed_entry(now) {
                single_entries.push(incomplete.feed_entry());
            }
        }

        let single_entries = Vec::from_iter(&single_entries);
        let (single_results, block_result) =
            tokio::join!(self.cx.table.insert_each(&single_entries), self.store_block(in_block));

        // The events are classified here as above, by the same `now`, so each meets its own result.
        let mut single_results = single_results.into_iter();
        let mut completing = Vec::new();
        for publication in group.iter_mut().filter(|publication| publication.as_incomplete().is_some()) {
            // `New` only fills the place until the result is known.
            let state = std::mem::replace(&mut publication.state, PublishState::New);
            let PublishState::Incomplete(incomplete) = state else { continue };
            let write = if incomplete.goes_into_block(now) {
                block_result.clone()
            } else if incomplete.event.can_have_own_feed_entry(now) {
                let inserted = single_results.next().expect("a result for each entry");
                inserted.map(|is_inserted| if is_inserted { FeedWrite::ByThisCall } else { FeedWrite::ByAnotherCall })
            } else {
                Ok(FeedWrite::MustMove)
            };
            completing.push(async move {
                publication.state = PublishState::Finished(self.complete(incomplete, write).await);
            });
        }
        join_all(completing).await;
    }

    /// Writes one block that lists the events of `publishes`.
    ///
    /// A repeat that races this call may have stored an empty block there first. The events must then move.
    async fn store_block(&self, publishes: Vec<&IncompletePublish>) -> Result<FeedWrite> {
        let Some(mut block) = publishes.first().and_then(|first| FeedBlock::empty(&first.event)) else {
            return Ok(FeedWrite::MustMove);
        };
        for incomplete in &publishes {
            block.add(incomplete.feed_entry());
        }
        let is_inserted = repo::feed::insert_block(&self.cx.table, &block, self.storage_format).await?;
        Ok(if is_inserted { FeedWrite::ByThisCall } else { FeedWrite::MustMove })
    }

    /// Finishes one event's publish. If its feed entry was not written, or was written late, the event moves first.
    async fn complete(&self, mut incomplete: IncompletePublish, write: Result<FeedWrite>) -> Result<Published> {
        let write = write?;
        let mut written =
            Vec::from_iter((write == FeedWrite::ByThisCall).then(|| incomplete.event.feed_position().clone()));
        if write == FeedWrite::MustMove || incomplete.event.is_late_for_feed(self.cx.now()) {
            self.request_recounts(&incomplete.event).await?;
            written.extend(self.move_feed_entry(&mut incomplete).await?);
        }

        let sends_messages = self.wins_the_race(&incomplete.event, &written).await?;
        let rows = if sends_messages { incomplete.rows.into_iter().map(|new| new.row).collect() } else { Vec::new() };
        Ok(Published::Accepted { id: incomplete.event.into_inner().id, duplicate: incomplete.duplicate, rows })
    }

    /// Whether this call, which has listed `event` at the positions `written`, is the one to send its wake messages.
    ///
    /// A call with a slower clock may still be about to write at a position that the event has left. A placeholder there
    /// makes that write fail. It comes after the real entry, since that call then takes the publish for complete.
    async fn wins_the_race(&self, event: &Event, written: &[Seq]) -> Result<bool> {
        if written.contains(&event.seq) || written.contains(event.deciding_position()) {
            return Ok(true);
        }
        let has_left_it = event.deciding_position() != event.feed_position();
        Ok(has_left_it && !written.is_empty() && self.cx.table.insert(&event.placeholder_entry()).await?.is_some())
    }

    /// Asks for the logs with a row of `event` to be counted again, if their trims may have passed the row's position
    /// before the row was written.
    async fn request_recounts(&self, event: &Event) -> Result<()> {
        if !self.policy.bounds_the_log() {
            return Ok(());
        }
        let with_rows = Vec::from_iter(
            self.subscriptions.iter().filter(|subscription| event.first_delivery(&subscription.uid).is_some()),
        );
        let recount =
            |subscription: &mut Subscription| subscription.recount_if_late(event.accepted_at(), self.cx.now());
        self.cx.table.modify_each(with_rows, recount).await.map(drop)
    }

    /// Gives the event a feed entry at a position that the high-water mark has not passed.
    /// Returns the positions at which this call wrote an entry, and not a call that races it.
    async fn move_feed_entry(&self, incomplete: &mut IncompletePublish) -> Result<Vec<Seq>> {
        let mut written = Vec::new();
        for _ in 0..MOVED_ENTRY_TRIES {
            written.extend(self.list_in_time(incomplete).await?);
            if !incomplete.event.is_late_for_feed(self.cx.now()) {
                return Ok(written);
            }
        }

        // The event moves once more. Otherwise a repeat would find the late entry, and take the publish for complete.
        let move_to_now = |event: &mut Event| {
            if event.is_late_for_feed(self.cx.now()) {
                event.move_in_feed(fresh::seq(self.cx.now()));
            }
        };
        self.cx.table.modify(&incomplete.event, move_to_now).await?;
        Err(Error::new("publish", "the table is too slow for the feed entry to be in time"))
    }

    /// Lists the event at a new position, or at its current one if it can still get an entry of its own there.
    /// Returns the position, unless another call has written the entry.
    async fn list_in_time(&self, incomplete: &mut IncompletePublish) -> Result<Option<Seq>> {
        let table = &self.cx.table;
        let mut tries = Tries::to("move an event in the feed");
        while !incomplete.event.can_have_own_feed_entry(self.cx.now()) {
            let mut moved = Event::clone(&incomplete.event);
            moved.move_in_feed(fresh::seq(self.cx.now()));
            tokio::try_join!(self.widen_gaps(&moved), self.book_hour(&[], moved.feed_position().time()))?;
            if let Some(stored) =
                repo::feed::store_move(table, &incomplete.event, &moved, incomplete.data_bytes).await?
            {
                incomplete.event = stored;
                return Ok(Some(moved.feed_position().clone()));
            }
            tries.lost().await?;
            let reloaded = table.reload(&moved).await?;
            incomplete.event = reloaded.ok_or_else(|| Error::new("publish", "the account is being deleted"))?;
        }

        self.widen_gaps(&incomplete.event).await?;
        Ok(table.insert(&incomplete.feed_entry()).await?.map(|entry| entry.into_inner().position))
    }

    /// Widens the gap of each target of a moved `event` to take in the event's new position.
    ///
    /// A subscription's *gap* is the part of the feed that is searched for its missing events. The event's row may have
    /// failed, or the subscription have been off, long before the new position, so the gap may not reach that far.
    async fn widen_gaps(&self, event: &Event) -> Result<()> {
        let moved_to = event.feed_position().time();
        let now = self.cx.now();
        let widen = |subscription: &mut Subscription| gap::widen(subscription, moved_to, moved_to, now);

        // The events of a call move together. Without the lock they would race one another for each subscription.
        let mut already_widened = self.widened_subscriptions.lock().await;
        let mut targets = Vec::new();
        for subscription in self.subscriptions.iter() {
            if !event.ping && event.targets.contains_key(&subscription.uid) {
                targets.push(already_widened.get(&subscription.uid).unwrap_or(subscription).clone());
            }
        }

        let widened = self.cx.table.modify_each(&targets, widen).await;
        routing::forget_subscriptions(self.cx, &self.account.tenant);
        already_widened.extend(widened?.into_iter().map(|subscription| (subscription.uid.clone(), subscription)));
        Ok(())
    }
}
