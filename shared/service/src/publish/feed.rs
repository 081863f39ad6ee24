//! The last round of a publish: the events' places in the feed. Of racing calls, the one that takes an
//! event's place wakes the sender.

use futures::future::join_all;
use surehook_core::event::feed_block::FeedBlock;
use surehook_core::event::{Event, FeedEntry};
use surehook_core::subscription::{Subscription, gap};
use surehook_core::value::time::Time;
use surehook_store::error::{Error, Result};
use surehook_store::fresh;

use crate::publish::draft::Published;
use crate::publish::rounds::{Incomplete, Publication, PublishCall, Stage};
use crate::publish::routing;

#[derive(Clone, Copy, PartialEq)]
enum Listing {
    Written,
    WrittenByAnother,
    /// It is too late for its place, or its page does not list it.
    MustMove,
}

impl Incomplete {
    /// Only the call that stored a page's events writes that page.
    fn goes_into_block(&self, now: Time) -> bool {
        !self.duplicate && self.event.feed_position().block().is_some() && self.event.has_time_for_feed_entry(now)
    }
}

impl PublishCall<'_> {
    pub(crate) async fn store_feed_entries(&self, group: &mut [&mut Publication<'_>]) {
        let (table, now) = (&self.cx.table, self.cx.now());
        let incomplete = || group.iter().filter_map(|one| one.incomplete());
        let own = incomplete().filter(|one| one.event.can_have_own_feed_entry(now));
        let own: Vec<FeedEntry> = own.map(Incomplete::feed_entry).collect();
        let (own, paged) =
            (own.iter().collect::<Vec<_>>(), incomplete().filter(|one| one.goes_into_block(now)).collect());
        let (own, page) = tokio::join!(table.insert_all(&own), self.store_block(paged));

        let (mut own, mut completing) = (own.into_iter(), Vec::new());
        for one in group.iter_mut().filter(|one| one.incomplete().is_some()) {
            let Stage::Incomplete(incomplete) = std::mem::replace(&mut one.stage, Stage::New) else { continue };
            let listing = if incomplete.goes_into_block(now) {
                page.clone()
            } else if incomplete.event.can_have_own_feed_entry(now) {
                let written = own.next().expect("a result for each entry");
                written.map(|written| if written { Listing::Written } else { Listing::WrittenByAnother })
            } else {
                Ok(Listing::MustMove)
            };
            completing.push(async move { one.stage = Stage::Over(self.complete(incomplete, listing).await) });
        }
        join_all(completing).await;
    }

    /// A repeat that races this call takes the page first, and leaves it empty.
    async fn store_block(&self, events: Vec<&Incomplete>) -> Result<Listing> {
        let Some(mut page) = events.first().and_then(|first| FeedBlock::empty(&first.event)) else {
            return Ok(Listing::MustMove);
        };
        events.iter().for_each(|one| page.add(one.feed_entry()));
        Ok(self.cx.table.insert(&page).await?.map_or(Listing::MustMove, |_| Listing::Written))
    }

    async fn complete(&self, mut one: Incomplete, listing: Result<Listing>) -> Result<Published> {
        let listing = listing?;
        let mut wrote_entry = listing == Listing::Written;
        if listing == Listing::MustMove || one.event.is_late_for_feed(self.cx.now()) {
            self.recount_logs(&one.event).await?;
            wrote_entry |= self.move_feed_entry(&mut one).await?;
        }
        let rows = one.rows.into_iter().filter(|_| wrote_entry).map(|new| new.row).collect();
        Ok(Published::Accepted { id: one.event.into_inner().id, duplicate: one.duplicate, rows })
    }

    async fn recount_logs(&self, event: &Event) -> Result<()> {
        if !self.policy.bounds_the_log() {
            return Ok(());
        }
        let with_rows =
            Vec::from_iter(self.subscriptions.iter().filter(|one| event.first_delivery(&one.uid).is_some()));
        let recount =
            |subscription: &mut Subscription| subscription.recount_if_late(event.accepted_at(), self.cx.now());
        self.cx.table.modify_each(with_rows, recount).await.map(drop)
    }

    /// Its rows may have failed, or its subscriptions have been off, long before its new place in the feed.
    async fn widen_gaps(&self, event: &Event) -> Result<()> {
        let (moved_to, now) = (event.feed_position().time(), self.cx.now());
        let widen = |subscription: &mut Subscription| gap::widen(subscription, moved_to, moved_to, now);
        // The events of a call move together, and would otherwise race one another for each subscription.
        let mut known = self.widened.lock().await;
        let targets = self.subscriptions.iter().filter(|one| event.targets.contains_key(&one.uid) && !event.ping);
        let latest = Vec::from_iter(targets.map(|one| known.get(&one.uid).unwrap_or(one).clone()));
        let widened = self.cx.table.modify_each(&latest, widen).await;
        routing::forget_subscriptions(self.cx, &self.account.tenant);
        known.extend(widened?.into_iter().map(|one| (one.uid.clone(), one)));
        Ok(())
    }

    /// Puts the feed entry where no reader's mark can have passed yet. True if this call wrote one.
    async fn move_feed_entry(&self, one: &mut Incomplete) -> Result<bool> {
        let (cx, mut wrote) = (self.cx, false);
        for tries_left in (0..=3).rev() {
            let moving = |event: &mut Event| {
                if !event.can_have_own_feed_entry(cx.now()) {
                    event.moved_feed_position = Some(fresh::seq(cx.now()));
                }
            };
            let moved = cx.table.modify(&one.event, moving).await?;
            one.event = moved.ok_or_else(|| Error::new("publish", "the account is being erased"))?;
            // Giving up comes after the move, or a repeat would take the late entry for a good one.
            if tries_left == 0 {
                break;
            }
            self.widen_gaps(&one.event).await?;
            wrote |= cx.table.insert(&one.feed_entry()).await?.is_some();
            if !one.event.is_late_for_feed(cx.now()) {
                return Ok(wrote);
            }
        }
        Err(Error::new("publish", "the table is too slow for the feed entry to be in time"))
    }
}
