//! The rounds of writes for a group of events. An event that fails one takes no part in the next.

use std::collections::HashMap;

use futures::future::{join_all, try_join_all};
use serde_json::value::RawValue;
use surehook_core::account::Account;
use surehook_core::account::policy::Policy;
use surehook_core::delivery::Delivery;
use surehook_core::event::tags::TagEntry;
use surehook_core::event::{Event, FeedEntry};
use surehook_core::subscription::Subscription;
use surehook_core::value::ids::Uid;
use surehook_store::error::{Error, Result};
use surehook_store::repo::markers::NewRow;
use surehook_store::retry::Tries;
use surehook_store::table::item::{Item, Stored};
use surehook_store::{payload, repo};
use tokio::sync::Mutex;

use crate::context::Context;
use crate::publish::draft::Published;
use crate::publish::routing;
use crate::publish::routing::Subscriptions;
use crate::recall;

/// What the events of one call have in common.
pub(crate) struct PublishCall<'a> {
    pub cx: &'a Context,
    pub account: &'a Account,
    pub policy: Policy,
    pub subscriptions: Subscriptions,
    /// The storage format that every running function knows.
    pub format: u64,
    /// The subscriptions whose gaps this call has widened, as it has stored them.
    pub widened: Mutex<HashMap<Uid, Stored<Subscription>>>,
}

/// One event on its way into the table.
pub(crate) struct Publication<'a> {
    /// As this call made it. If its id is taken, the stored event counts instead.
    pub event: Event,
    data: &'a RawValue,
    tag_entries: Vec<TagEntry>,
    pub stage: Stage,
}

#[allow(clippy::large_enum_variant)]
pub(crate) enum Stage {
    New,
    Incomplete(Incomplete),
    Over(Result<Published>),
}

/// An event that is stored, and has no feed entry yet.
pub(crate) struct Incomplete {
    pub event: Stored<Event>,
    /// Whether an earlier call stored it.
    pub duplicate: bool,
    data_bytes: usize,
    pub rows: Vec<NewRow>,
    /// Those that the earlier call may have left unwritten, if it was of format 3 or before.
    tag_entries: Vec<TagEntry>,
}

impl<'a> Publication<'a> {
    pub(crate) fn new(event: Event, data: &'a RawValue) -> Self {
        Self { tag_entries: event.tag_entries(data.get().len()).collect(), event, data, stage: Stage::New }
    }

    pub(crate) fn into_result(self) -> (Event, Result<Published>) {
        match self.stage {
            Stage::Over(result) => (self.event, result),
            Stage::New | Stage::Incomplete(_) => unreachable!("the last round ends every publication"),
        }
    }

    /// Whether `stored`, which has its id, has its type and data too.
    fn is_repeat_of(&self, stored: &Event) -> Result<bool> {
        if stored.kind != self.event.kind || stored.content_type != self.event.content_type {
            return Ok(false);
        }
        match stored.is_erased() {
            true => Ok(stored.had_data(&self.event.data)),
            false => Ok(payload::data_of(stored)?.get() == self.data.get()),
        }
    }

    pub(crate) fn incomplete(&self) -> Option<&Incomplete> {
        if let Stage::Incomplete(incomplete) = &self.stage { Some(incomplete) } else { None }
    }

    fn rows(&self) -> &[NewRow] {
        self.incomplete().map_or(&[], |incomplete| &incomplete.rows)
    }

    fn tag_entries(&self) -> &[TagEntry] {
        match &self.stage {
            Stage::New => &self.tag_entries,
            Stage::Incomplete(incomplete) => &incomplete.tag_entries,
            Stage::Over(_) => &[],
        }
    }
}

impl Incomplete {
    pub(crate) fn feed_entry(&self) -> FeedEntry {
        self.event.feed_entry(self.data_bytes)
    }
}

impl PublishCall<'_> {
    pub(crate) async fn store(&self, group: &mut [&mut Publication<'_>]) {
        // Before the events, so that an erasure by tag finds every stored event, wherever its publish is cut off.
        self.store_each(group, Publication::tag_entries).await;
        self.store_events(group).await;
        self.store_each(group, Publication::tag_entries).await;
        self.store_rows(group).await;
        self.store_feed_entries(group).await;
    }

    async fn store_events(&self, group: &mut [&mut Publication<'_>]) {
        let group = Vec::from_iter(group.iter_mut().filter(|one| matches!(one.stage, Stage::New)));
        let events: Vec<&Event> = group.iter().map(|one| &one.event).collect();
        let inserted = self.cx.table.insert_missing(&events).await;
        let mut beginning = Vec::new();
        for (one, inserted) in group.into_iter().zip(inserted) {
            beginning.push(async move {
                one.stage = self.begin(one, inserted).await.unwrap_or_else(|error| Stage::Over(Err(error)));
            });
        }
        join_all(beginning).await;
    }

    /// A failure of any of an event's items ends its publish.
    async fn store_each<'d, T: Item>(
        &self,
        group: &mut [&mut Publication<'d>],
        items_of: for<'p> fn(&'p Publication<'d>) -> &'p [T],
    ) {
        let items: Vec<&T> = group.iter().flat_map(|one| items_of(one)).collect();
        let mut inserted = self.cx.table.insert_missing(&items).await.into_iter();
        for one in group {
            if let Some(error) = inserted.by_ref().take(items_of(one).len()).filter_map(Result::err).last() {
                one.stage = Stage::Over(Err(error));
            }
        }
    }

    async fn store_rows(&self, group: &mut [&mut Publication<'_>]) {
        self.store_each(group, Publication::rows).await;
        // A repeat cannot know whether the rows of the call before it have entries.
        let incomplete = group.iter().filter_map(|one| one.incomplete());
        let unsure = incomplete.flat_map(|one| one.rows.iter().filter(|new| new.is_marked || one.duplicate));
        if let Err(error) = self.mark_again_if_late(unsure.map(|new| &new.row.id).collect()).await {
            let incomplete = group.iter_mut().filter(|one| one.incomplete().is_some());
            incomplete.for_each(|one| one.stage = Stage::Over(Err(error.clone())));
        }
    }

    /// `inserted` holds no event if the id was taken.
    async fn begin(&self, new: &Publication<'_>, inserted: Result<Option<Stored<Event>>>) -> Result<Stage> {
        let table = &self.cx.table;
        let mut event = match inserted? {
            Some(event) => event,
            None => self.holder_of_id(&new.event).await?,
        };
        let (duplicate, mut pointers) = (event.seq != new.event.seq, Vec::new());
        if duplicate {
            let id = event.id.clone();
            // This call's own entries lead to no event.
            try_join_all(new.tag_entries.iter().map(|entry| table.delete(entry)).collect::<Vec<_>>()).await?;
            if !new.is_repeat_of(&event)? {
                return Ok(Stage::Over(Ok(Published::Conflict(id))));
            }
            // Rows that were trimmed since must not come back.
            if repo::feed::close_block_unless_listed(table, &event).await? {
                return Ok(Stage::Over(Ok(Published::Accepted { id, duplicate, rows: Vec::new() })));
            }
            if recall::catch_up_with_recalls(self.cx, self.account, &event).await? {
                event =
                    table.reload(&*event).await?.ok_or_else(|| Error::new("publish", "the account is being erased"))?;
            }
            self.check_targets_are_known(&event).await?;
            pointers = repo::history::pointers_of(table, &event).await?;
        }
        let now = self.cx.now();
        let row_for = |subscription: &Stored<Subscription>| {
            let epoch = (*event.targets.get(&subscription.uid)?)?;
            // A trimmed row's pointer would go on saying that it failed, whatever became of a second one.
            let row = Delivery::first(&event, subscription, epoch, now);
            let is_trimmed = pointers.iter().any(|pointer| pointer.delivery == row.id);
            // A recalled event gets only its feed entry, by which a later erasure finds it.
            let is_needed = !is_trimmed && !event.is_recalled();
            is_needed.then(|| NewRow { is_marked: self.is_marked(&row.id, now), row })
        };
        let (rows, data_bytes) = (self.subscriptions.iter().filter_map(row_for).collect(), new.data.get().len());
        let tag_entries = if duplicate { event.tag_entries(data_bytes).collect() } else { Vec::new() };
        Ok(Stage::Incomplete(Incomplete { event, duplicate, data_bytes, rows, tag_entries }))
    }

    /// The call that stored `event` may have known of a subscription that this one does not, which would get no row.
    async fn check_targets_are_known(&self, event: &Event) -> Result<()> {
        let is_unknown =
            |uid: &Uid| event.targets.contains_key(uid) && self.subscriptions.iter().all(|one| one.uid != *uid);
        let table = &self.cx.table;
        if event.targets.keys().any(is_unknown)
            && repo::subscriptions::list(table, &event.tenant).await?.iter().any(|one| is_unknown(&one.uid))
        {
            routing::forget_subscriptions(self.cx, &event.tenant);
            return Err(Error::new("publish", "a subscription was created meanwhile"));
        }
        Ok(())
    }

    /// The event that has `new`'s id. If that is past retention, `new` takes its place.
    async fn holder_of_id(&self, new: &Event) -> Result<Stored<Event>> {
        let table = &self.cx.table;
        let mut tries = Tries::to("store an event");
        loop {
            let stored = match repo::events::get(table, &new.tenant, &new.id).await? {
                Some(old) if old.is_retained(&self.policy, self.cx.now()) => Some(old),
                Some(old) => repo::events::supersede(table, &old, new).await?,
                None => table.insert(new).await?,
            };
            if let Some(stored) = stored {
                return Ok(stored);
            }
            tries.lost().await?;
        }
    }
}
