//! The rounds of writes for a group of events. An event that fails one takes no part in the next.

use futures::future::{join_all, try_join_all};
use serde_json::value::RawValue;
use surehook_core::account::Account;
use surehook_core::delivery::Delivery;
use surehook_core::event::{Event, FeedEntry};
use surehook_core::policy::Policy;
use surehook_core::subscription::Subscription;
use surehook_core::tags::TagEntry;
use surehook_store::table::{Item, Stored};
use surehook_store::{Error, Result, fresh, payload};

use super::draft::Published;
use crate::Services;

/// What the events of one call have in common.
pub(super) struct Publisher<'a> {
    pub services: &'a Services,
    pub account: &'a Account,
    pub policy: Policy,
    pub subscriptions: Vec<Stored<Subscription>>,
}

/// One event on its way into the table.
pub(super) struct Publication<'a> {
    /// As this call made it. If its id is taken, the stored event counts instead.
    pub event: Event,
    data: &'a RawValue,
    stage: Stage,
}

#[allow(clippy::large_enum_variant)]
enum Stage {
    New,
    Incomplete(Incomplete),
    Over(Result<Published>),
}

/// An event that is stored, and has no feed entry yet.
struct Incomplete {
    event: Stored<Event>,
    /// Whether an earlier call stored it.
    duplicate: bool,
    data_bytes: usize,
    rows: Vec<Delivery>,
    tag_entries: Vec<TagEntry>,
}

impl<'a> Publication<'a> {
    pub fn new(event: Event, data: &'a RawValue) -> Self {
        Self { event, data, stage: Stage::New }
    }

    pub fn into_result(self) -> (Event, Result<Published>) {
        match self.stage {
            Stage::Over(result) => (self.event, result),
            Stage::New | Stage::Incomplete(_) => unreachable!("the last round ends every publication"),
        }
    }

    fn incomplete(&self) -> Option<&Incomplete> {
        if let Stage::Incomplete(incomplete) = &self.stage { Some(incomplete) } else { None }
    }

    fn rows(&self) -> &[Delivery] {
        self.incomplete().map_or(&[], |incomplete| &incomplete.rows)
    }

    fn tag_entries(&self) -> &[TagEntry] {
        self.incomplete().map_or(&[], |incomplete| &incomplete.tag_entries)
    }
}

impl Incomplete {
    fn feed_entry(&self) -> FeedEntry {
        self.event.feed_entry(self.data_bytes)
    }
}

impl Publisher<'_> {
    pub async fn store(&self, group: &mut [&mut Publication<'_>]) {
        self.store_events(group).await;
        // Before the rows, so that a recall by tag finds whatever can be sent.
        self.store_each(group, Publication::tag_entries).await;
        self.store_each(group, Publication::rows).await;
        self.store_feed_entries(group).await;
    }

    async fn store_events(&self, group: &mut [&mut Publication<'_>]) {
        let events: Vec<&Event> = group.iter().map(|one| &one.event).collect();
        let inserted = self.services.table.insert_missing(&events).await;
        let mut beginning = Vec::new();
        for (one, inserted) in group.iter_mut().zip(inserted) {
            beginning.push(async move {
                one.stage = self.begin(one, inserted).await.unwrap_or_else(|error| Stage::Over(Err(error)));
            });
        }
        join_all(beginning).await;
    }

    async fn store_each<'d, T: Item>(
        &self,
        group: &mut [&mut Publication<'d>],
        items_of: for<'p> fn(&'p Publication<'d>) -> &'p [T],
    ) {
        let items: Vec<&T> = group.iter().flat_map(|one| items_of(one)).collect();
        let mut inserted = self.services.table.insert_missing(&items).await.into_iter();
        for one in group {
            if let Some(error) = inserted.by_ref().take(items_of(one).len()).filter_map(Result::err).last() {
                one.stage = Stage::Over(Err(error));
            }
        }
    }

    async fn store_feed_entries(&self, group: &mut [&mut Publication<'_>]) {
        let now = self.services.now();
        let in_time = |one: &&Incomplete| one.event.has_time_for_feed_entry(now);
        let entries = group.iter().filter_map(|one| one.incomplete()).filter(in_time).map(Incomplete::feed_entry);
        let entries: Vec<FeedEntry> = entries.collect();
        let mut inserted = self.services.table.insert_all(&entries.iter().collect::<Vec<_>>()).await.into_iter();
        let mut completing = Vec::new();
        for one in group.iter_mut().filter(|one| one.incomplete().is_some()) {
            let Stage::Incomplete(incomplete) = std::mem::replace(&mut one.stage, Stage::New) else { continue };
            let insert = match in_time(&&incomplete).then(|| inserted.next().expect("a result for each entry")) {
                None => Ok(FeedInsert::TooLateToTry),
                Some(Ok(true)) => Ok(FeedInsert::Written),
                Some(Ok(false)) => Ok(FeedInsert::WrittenByAnother),
                Some(Err(error)) => Err(error),
            };
            completing.push(async move { one.stage = Stage::Over(self.complete(incomplete, insert).await) });
        }
        join_all(completing).await;
    }

    /// `inserted` holds no event if the id was taken.
    async fn begin(&self, new: &Publication<'_>, inserted: Result<Option<Stored<Event>>>) -> Result<Stage> {
        let event = match inserted? {
            Some(event) => event,
            None => self.holder_of_id(&new.event).await?,
        };
        let (duplicate, mut pointers) = (event.seq != new.event.seq, Vec::new());
        if event.is_recalled() {
            return Ok(Stage::Over(Ok(Published::Accepted { id: event.id.clone(), duplicate, rows: Vec::new() })));
        }
        if duplicate {
            let id = event.id.clone();
            let has_same_types = event.kind == new.event.kind && event.content_type == new.event.content_type;
            if !has_same_types || payload::data_of(&event)?.get() != new.data.get() {
                return Ok(Stage::Over(Ok(Published::Conflict(id))));
            }
            // Rows that were trimmed since must not come back.
            if self.services.table.has_feed_entry(&event).await? {
                return Ok(Stage::Over(Ok(Published::Accepted { id, duplicate, rows: Vec::new() })));
            }
            pointers = self.services.table.pointers_of(&event).await?;
        }
        let now = self.services.now();
        let row_for = |subscription: &Stored<Subscription>| {
            let epoch = (*event.targets.get(&subscription.uid)?)?;
            // A trimmed row's pointer would go on saying that it failed, whatever became of a second one.
            let row = Delivery::first(&event, subscription, epoch, now);
            pointers.iter().all(|pointer| pointer.delivery != row.id).then_some(row)
        };
        let (rows, data_bytes) = (self.subscriptions.iter().filter_map(row_for).collect(), new.data.get().len());
        let tag_entries = event.tag_entries(data_bytes).collect();
        Ok(Stage::Incomplete(Incomplete { event, duplicate, data_bytes, rows, tag_entries }))
    }

    /// The event that has `new`'s id. If that is past retention, `new` takes its place.
    async fn holder_of_id(&self, new: &Event) -> Result<Stored<Event>> {
        let table = &self.services.table;
        for _ in 0..3 {
            let stored = match table.event(&new.tenant, &new.id).await? {
                Some(old) if old.is_retained(&self.policy, self.services.now()) => Some(old),
                Some(old) => table.supersede_event(&old, new).await?,
                None => table.insert(new).await?,
            };
            if let Some(stored) = stored {
                return Ok(stored);
            }
        }
        Err(Error::new("store an event", "other calls kept changing its item"))
    }

    async fn complete(&self, mut one: Incomplete, insert: Result<FeedInsert>) -> Result<Published> {
        let insert = insert?;
        let mut wrote_entry = insert == FeedInsert::Written;
        if insert == FeedInsert::TooLateToTry || one.event.is_late_for_feed(self.services.now()) {
            self.recount_logs(&one.event).await?;
            wrote_entry |= self.move_feed_entry(&mut one).await?;
        }
        // Of racing calls, the one that writes the feed entry wakes the sender.
        let rows = if wrote_entry { one.rows } else { Vec::new() };
        Ok(Published::Accepted { id: one.event.into_inner().id, duplicate: one.duplicate, rows })
    }

    async fn recount_logs(&self, event: &Event) -> Result<()> {
        let position =
            |subscription: &'_ Stored<Subscription>| event.first_delivery(&subscription.uid).map(|id| id.seq.time());
        let recounting =
            self.subscriptions.iter().map(|one| self.services.recount_if_late(one, &self.policy, position(one)));
        try_join_all(recounting.collect::<Vec<_>>()).await.map(drop)
    }

    /// Puts the feed entry where no reader's mark can have passed yet. True if this call wrote one.
    async fn move_feed_entry(&self, one: &mut Incomplete) -> Result<bool> {
        let (services, mut wrote) = (self.services, false);
        for tries_left in (0..=3).rev() {
            let moving = |event: &mut Event| {
                if !event.has_time_for_feed_entry(services.now()) {
                    event.refed = Some(fresh::seq(services.now()));
                }
            };
            let moved = services.table.modify(&one.event, moving).await?;
            one.event = moved.ok_or_else(|| Error::new("publish", "the account is being erased"))?;
            // Giving up comes after the move, or a repeat would take the late entry for a good one.
            if tries_left == 0 {
                break;
            }
            wrote |= services.table.insert(&one.feed_entry()).await?.is_some();
            if !one.event.is_late_for_feed(services.now()) {
                return Ok(wrote);
            }
        }
        Err(Error::new("publish", "the table is too slow for the feed entry to be in time"))
    }
}

#[derive(PartialEq)]
enum FeedInsert {
    Written,
    WrittenByAnother,
    TooLateToTry,
}
