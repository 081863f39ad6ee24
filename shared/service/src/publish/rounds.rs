//! Stores a group of events in rounds of writes: tag entries, events, rows, and last feed entries.
//!
//! A round writes its items for all events of the group at once. An event whose write fails takes no part in later
//! rounds.

use std::collections::BTreeMap;

use futures::future::{join_all, try_join_all};
use surehook_core::account::Account;
use surehook_core::account::policy::Policy;
use surehook_core::counts::account_hour::Booking;
use surehook_core::counts::hour::Hour;
use surehook_core::delivery::Delivery;
use surehook_core::event::content::Content;
use surehook_core::event::history::Pointer;
use surehook_core::event::tags::TagEntry;
use surehook_core::event::{Event, FeedEntry};
use surehook_core::planted::is_bug_planted;
use surehook_core::subscription::Subscription;
use surehook_core::timing::RESCUED_WITHIN;
use surehook_core::value::ids::Uid;
use surehook_core::value::time::Time;
use surehook_store::error::{Error, Result};
use surehook_store::repo::new_row::NewRow;
use surehook_store::retry::Tries;
use surehook_store::table::item::{Item, Stored};
use surehook_store::{payload, repo};
use tokio::sync::Mutex;

use crate::context::Context;
use crate::publish::draft::Published;
use crate::publish::routing;
use crate::publish::routing::Subscriptions;
use crate::{count, recall};

/// One call that publishes events for one account, with what those events have in common.
pub(crate) struct PublishCall<'a> {
    pub cx: &'a Context,
    pub account: &'a Account,
    pub policy: Policy,
    /// All of the account's subscriptions, perhaps from the cache.
    pub subscriptions: Subscriptions,
    /// The storage format that every running function knows.
    pub storage_format: u64,
    pub began: Time,
    /// Whether the call has booked its hour, so that its rows need no entries in the due index.
    pub rows_rely_on_hour: bool,
    /// The subscriptions whose gaps this call has widened, as they were then stored.
    pub widened_subscriptions: Mutex<BTreeMap<Uid, Stored<Subscription>>>,
}

/// One event on its way into the table.
pub(crate) struct Publication<'a> {
    /// The event as this call built it. If its id turns out to be taken, the rounds go on with the stored event
    /// instead.
    pub event: Event,
    content: &'a Content<'a>,
    /// The size of the event's content and headers.
    data_bytes: usize,
    /// The bytes to store in parts, if the event is large.
    parts: Option<Vec<u8>>,
    /// The number of the group that the event is stored with.
    group: usize,
    /// The event's entry in the list of each of its tags.
    tag_entries: Vec<TagEntry>,
    pub state: PublishState,
}

/// How far the publish of one event has got.
#[allow(clippy::large_enum_variant)]
pub(crate) enum PublishState {
    /// The event is yet to be stored.
    New,
    /// The event is stored, and has no feed entry yet.
    Incomplete(IncompletePublish),
    /// The publish has succeeded or failed, and no later round touches it.
    Finished(Result<Published>),
}

/// An event that is stored and has no feed entry yet, with the items that must be written before that entry.
pub(crate) struct IncompletePublish {
    pub event: Stored<Event>,
    /// Whether an earlier call stored the event.
    pub duplicate: bool,
    /// The size of the event's content and headers.
    pub data_bytes: usize,
    pub rows: Vec<NewRow>,
    /// Whether an earlier call may have written `rows`, and a trim may be removing them.
    races_a_trim: bool,
    /// Of a duplicate: the stored event's tag entries. A call of format 3 or before may have left those unwritten.
    tag_entries: Vec<TagEntry>,
}

impl<'a> Publication<'a> {
    pub(crate) fn new(event: Event, content: &'a Content<'a>, parts: Option<Vec<u8>>, group: usize) -> Self {
        let content_bytes = event.parts.as_ref().map_or_else(|| content.size(), |parts| parts.bytes);
        let data_bytes = content_bytes + event.headers.size();
        let tag_entries = event.tag_entries(data_bytes).collect();
        Self { event, content, data_bytes, parts, group, tag_entries, state: PublishState::New }
    }

    /// Returns the event as this call built it, and the result of its publish. Panics if the publish is not finished.
    pub(crate) fn into_result(self) -> (Event, Result<Published>) {
        match self.state {
            PublishState::Finished(result) => (self.event, result),
            PublishState::New | PublishState::Incomplete(_) => unreachable!("the last round ends every publication"),
        }
    }

    pub(crate) fn as_incomplete(&self) -> Option<&IncompletePublish> {
        match &self.state {
            PublishState::Incomplete(incomplete) => Some(incomplete),
            PublishState::New | PublishState::Finished(_) => None,
        }
    }

    /// Whether `stored`, which has the same id as this event, also has the same type, data and headers.
    fn is_repeat_of(&self, stored: &Event) -> Result<bool> {
        let new = &self.event;
        if stored.kind != new.kind || stored.content_type != new.content_type || stored.raw != new.raw {
            return Ok(false);
        }
        if stored.is_erased() {
            return Ok(stored.had_data_of(new));
        }
        let has_same_content = match &stored.parts {
            Some(parts) => parts.hold(self.content),
            None => payload::inline(stored)?.is_some_and(|content| content.as_bytes() == self.content.as_bytes()),
        };
        Ok(has_same_content && stored.headers_of_a_repeat() == new.headers_of_a_repeat())
    }

    fn rows_to_batch(&self) -> &[NewRow] {
        self.as_incomplete().filter(|incomplete| !incomplete.races_a_trim).map_or(&[], |incomplete| &incomplete.rows)
    }

    fn tag_entries_to_write(&self) -> &[TagEntry] {
        match &self.state {
            PublishState::New => &self.tag_entries,
            PublishState::Incomplete(incomplete) => &incomplete.tag_entries,
            PublishState::Finished(_) => &[],
        }
    }
}

impl IncompletePublish {
    pub(crate) fn feed_entry(&self) -> FeedEntry {
        self.event.feed_entry(self.data_bytes)
    }
}

impl PublishCall<'_> {
    /// Stores `publications` one group after another, which leaves each of them finished.
    pub(crate) async fn store_in_groups(&self, publications: &mut [Publication<'_>]) {
        let mut by_group = Vec::from_iter(publications);
        by_group.sort_by_key(|publication| publication.group);
        let groups = Vec::from_iter(by_group.chunk_by_mut(|first, second| first.group == second.group));
        for group in groups {
            self.store_group(group).await;
        }
    }

    async fn store_group(&self, group: &mut [&mut Publication<'_>]) {
        // Tag entries go before their events. So an erasing recall by tag finds every stored event, wherever a publish
        // dies.
        self.insert_items(group, Publication::tag_entries_to_write).await;
        self.store_events(group).await;
        // Only duplicates still have tag entries to write: those of the event that an earlier call stored.
        self.insert_items(group, Publication::tag_entries_to_write).await;
        self.store_rows(group).await;
        self.store_feed_entries(group).await;
    }

    /// Inserts the items that `items_of` gives for each publication, unless they exist.
    /// A publication fails if the write of any of its items fails.
    async fn insert_items<'d, T: Item>(
        &self,
        group: &mut [&mut Publication<'d>],
        items_of: for<'p> fn(&'p Publication<'d>) -> &'p [T],
    ) {
        let items: Vec<&T> = group.iter().flat_map(|publication| items_of(publication)).collect();
        let mut results = self.cx.table.insert_each_unsure_if_taken(&items).await.into_iter();
        for publication in group {
            let its_results = results.by_ref().take(items_of(publication).len());
            if let Some(error) = its_results.filter_map(Result::err).last() {
                publication.state = PublishState::Finished(Err(error));
            }
        }
    }

    /// Inserts the group's events, and works out what is left to write for each.
    async fn store_events(&self, group: &mut [&mut Publication<'_>]) {
        let new = Vec::from_iter(group.iter_mut().filter(|publication| matches!(publication.state, PublishState::New)));
        let small = new.iter().filter(|publication| publication.parts.is_none());
        let small_events: Vec<&Event> = small.map(|publication| &publication.event).collect();
        let mut results =
            repo::events::insert_each(&self.cx.table, &small_events, self.storage_format).await.into_iter();

        let mut advancing = Vec::new();
        for publication in new {
            let batched = if publication.parts.is_none() { results.next() } else { None };
            advancing.push(async move {
                let inserted = match publication.parts.take() {
                    Some(parts) => self.store_large_event(&publication.event, parts).await.map(Some),
                    None => batched.expect("a result for each small event"),
                };
                let state = self.state_after_insert(publication, inserted).await;
                publication.state = state.unwrap_or_else(|error| PublishState::Finished(Err(error)));
            });
        }
        join_all(advancing).await;
    }

    /// Inserts the group's rows, and makes sure that the sweeper will find those without an entry in the due index.
    async fn store_rows(&self, group: &mut [&mut Publication<'_>]) {
        self.insert_items(group, Publication::rows_to_batch).await;
        self.insert_rows_that_race_a_trim(group).await;

        let stored = group.iter().filter_map(|publication| publication.as_incomplete());
        let rows = Vec::from_iter(stored.flat_map(|incomplete| &incomplete.rows).map(|new| &new.row));
        if let Err(error) = self.book_again_if_late(rows).await {
            for publication in group.iter_mut().filter(|publication| publication.as_incomplete().is_some()) {
                publication.state = PublishState::Finished(Err(error.clone()));
            }
        }
    }

    /// Books the hours of `rows` again, and gives them entries, if a count may have read past them before they landed.
    async fn book_again_if_late(&self, mut rows: Vec<&Delivery>) -> Result<()> {
        let now = self.cx.now();
        rows.retain(|row| Booking::of(Hour::of(row.created_at())).has_lapsed(self.began, now));
        if rows.is_empty() || is_bug_planted("a late row is not booked again") {
            return Ok(());
        }
        self.give_entries(&Vec::from_iter(rows.iter().map(|row| row.id.clone()))).await?;
        count::booking::book_rows(self.cx, rows).await
    }

    async fn insert_rows_that_race_a_trim(&self, group: &mut [&mut Publication<'_>]) {
        let mut inserting = Vec::new();
        for publication in group {
            inserting.push(async move {
                if let Some(incomplete) = publication.as_incomplete().filter(|incomplete| incomplete.races_a_trim)
                    && let Err(error) = repo::history::insert_unless_trimmed(&self.cx.table, &incomplete.rows).await
                {
                    publication.state = PublishState::Finished(Err(error));
                }
            });
        }
        join_all(inserting).await;
    }

    /// Returns the state of `publication` once the insert of its event has been tried.
    /// `inserted` is `Ok(None)` if the event's id was taken, perhaps by this very write if the SDK has retried it.
    async fn state_after_insert(
        &self,
        publication: &Publication<'_>,
        inserted: Result<Option<Stored<Event>>>,
    ) -> Result<PublishState> {
        let event = match inserted? {
            Some(event) => event,
            None => self.read_or_replace_event(&publication.event).await?,
        };
        let is_from_earlier_call = event.seq != publication.event.seq;
        if is_from_earlier_call {
            return self.resume_earlier_publish(publication, event).await;
        }

        let new_row = |row| NewRow { row, relies_on_hour: self.rows_rely_on_hour };
        let rows = self.first_rows(&event, &[]).into_iter().map(new_row).collect();
        let data_bytes = publication.data_bytes;
        let incomplete = IncompletePublish {
            event,
            duplicate: false,
            data_bytes,
            rows,
            races_a_trim: false,
            tag_entries: Vec::new(),
        };
        Ok(PublishState::Incomplete(incomplete))
    }

    /// Handles a publication whose id belongs to `event`, which an earlier call stored. The publication ends as a
    /// conflict if the two differ, and as a duplicate if the earlier call got through. Otherwise it goes on with
    /// `event`, to write what the earlier call may have left out.
    async fn resume_earlier_publish(
        &self,
        publication: &Publication<'_>,
        mut event: Stored<Event>,
    ) -> Result<PublishState> {
        let table = &self.cx.table;
        // The tag entries that this call has written have a seq under which no event will be stored.
        try_join_all(publication.tag_entries.iter().map(|entry| table.delete(entry)).collect::<Vec<_>>()).await?;

        if !publication.is_repeat_of(&event)? {
            return Ok(PublishState::Finished(Ok(Published::Conflict(event.id.clone()))));
        }
        // A complete publish gets no further rows, or those that were trimmed since would come back.
        let is_in_feed = repo::feed::is_listed_or_close_block(table, &event).await?;
        if is_in_feed {
            // The earlier call may have died just before it sent its messages.
            if self.cx.now() < event.accepted_at() + RESCUED_WITHIN {
                self.give_entries(&Vec::from_iter(event.first_deliveries())).await?;
            }
            let accepted = Published::Accepted { id: event.id.clone(), duplicate: true, rows: Vec::new() };
            return Ok(PublishState::Finished(Ok(accepted)));
        }

        let was_recalled = recall::apply_later_recalls(self.cx, self.account, &event).await?;
        if was_recalled {
            event =
                table.reload(&*event).await?.ok_or_else(|| Error::new("publish", "the account is being deleted"))?;
        }
        self.check_targets_are_known(&event).await?;

        let pointers = repo::history::pointers_of(table, &event).await?;
        let rows = self.first_rows(&event, &pointers);
        count::booking::book_rows(self.cx, Vec::from_iter(&rows)).await?;
        // The count of the rows' hour may be over, so they get entries of their own.
        let completed_at = Some(self.cx.now());
        let new_row = |row| NewRow { row: Delivery { completed_at, ..row }, relies_on_hour: false };
        let rows = rows.into_iter().map(new_row).collect();
        let data_bytes = publication.data_bytes;
        let tag_entries = self.tag_entries_to_restore(&event, data_bytes).await?;
        let races_a_trim = self.policy.bounds_the_log();
        let incomplete = IncompletePublish { event, duplicate: true, data_bytes, rows, races_a_trim, tag_entries };
        Ok(PublishState::Incomplete(incomplete))
    }

    /// Returns the tag entries of the stored `event` if it lacks any, and otherwise none.
    async fn tag_entries_to_restore(&self, event: &Event, data_bytes: usize) -> Result<Vec<TagEntry>> {
        let table = &self.cx.table;
        let entries = Vec::from_iter(event.tag_entries(data_bytes));
        let stored = try_join_all(Vec::from_iter(entries.iter().map(|entry| table.reload(entry)))).await?;
        if stored.iter().all(Option::is_some) {
            return Ok(Vec::new());
        }
        // An erasure may have just removed them. It takes the tags off the event first, so a fresh read shows that.
        let current = table.reload(event).await?.filter(|current| current.seq == event.seq);
        Ok(current.map(|current| current.tag_entries(data_bytes).collect()).unwrap_or_default())
    }

    /// Builds a row for each target of `event` that was turned on when the event was accepted.
    /// `pointers` are those stored beside the event, which show the rows that have been trimmed already.
    fn first_rows(&self, event: &Event, pointers: &[Pointer]) -> Vec<Delivery> {
        let now = self.cx.now();
        // A recalled event gets only its feed entry, by which its account's deletion later finds it.
        if event.is_recalled() {
            return Vec::new();
        }

        let mut rows = Vec::new();
        for subscription in self.subscriptions.iter() {
            let Some(&Some(epoch)) = event.targets.get(&subscription.uid) else { continue };
            let row = Delivery::first(event, subscription, epoch, now);
            // A trimmed row is not written again. Its pointer would go on saying "failed", whatever became of the row.
            let was_trimmed = pointers.iter().any(|pointer| pointer.delivery == row.id);
            if !was_trimmed {
                rows.push(row);
            }
        }
        rows
    }

    /// Fails if a target of `event` is still in the table, but is missing from this call's subscriptions, and so would
    /// get no row. That can happen when the call that stored `event` had a newer list of subscriptions.
    async fn check_targets_are_known(&self, event: &Event) -> Result<()> {
        let is_unknown_target = |uid: &Uid| {
            event.targets.contains_key(uid) && self.subscriptions.iter().all(|subscription| subscription.uid != *uid)
        };
        if !event.targets.keys().any(is_unknown_target) {
            return Ok(());
        }

        // An unknown target may also have been deleted, and then it needs no row.
        let current = repo::subscriptions::list(&self.cx.table, &event.tenant).await?;
        if current.iter().any(|subscription| is_unknown_target(&subscription.uid)) {
            routing::forget_subscriptions(self.cx, &event.tenant);
            return Err(Error::new("publish", "a subscription was created meanwhile"));
        }
        Ok(())
    }

    /// Returns the stored event that has the id of `new`. If that event is past its retention or is gone, this stores
    /// `new` in its place, and returns `new` as stored.
    async fn read_or_replace_event(&self, new: &Event) -> Result<Stored<Event>> {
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

    /// Like [`read_or_replace_event`](Self::read_or_replace_event), for an event whose `parts` must be written first.
    /// The id is looked up before that, so a repeat writes no part.
    async fn store_large_event(&self, new: &Event, parts: Vec<u8>) -> Result<Stored<Event>> {
        let table = &self.cx.table;
        let holds_the_id = |old: &mut Stored<Event>| old.seq == new.seq || old.is_retained(&self.policy, self.cx.now());
        let mut old = repo::events::get(table, &new.tenant, &new.id).await?;
        if let Some(holder) = old.take_if(holds_the_id) {
            return Ok(holder);
        }
        let upload = repo::event_parts::upload(table, new, &parts, self.cx.now()).await?;
        drop(parts);

        let mut tries = Tries::to("store an event");
        loop {
            if let Some(stored) = repo::events::store_with_parts(table, old.as_ref(), new, &upload).await? {
                return Ok(stored);
            }
            old = repo::events::get(table, &new.tenant, &new.id).await?;
            if let Some(holder) = old.take_if(holds_the_id) {
                repo::event_parts::abandon(table, &upload).await?;
                return Ok(holder);
            }
            tries.lost().await?;
        }
    }
}
