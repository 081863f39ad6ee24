//! Recalls some of one account's events, and erases them if asked. Each step is safe to repeat.
//!
//! The event is marked first, and its rows are looked for only then. A row that is made later meets the
//! mark, since a sender reads the event before each attempt.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use surehook_core::account::Account;
use surehook_core::delivery::Delivery;
use surehook_core::delivery::step::Step;
use surehook_core::event::Event;
use surehook_core::recall::sample::SampledEvent;
use surehook_core::value::ids::{EventId, Seq, Tag, Uid};
use surehook_store::error::Result;
use surehook_store::repo;

use crate::context::Context;
use crate::deliver::commit::Committer;

/// These two bound what is in memory.
const EVENTS_AT_ONCE: usize = 50;
const ROWS_AT_ONCE: usize = 500;

/// One stored event, among those that have had its id.
pub(crate) struct FoundEvent {
    pub id: EventId,
    pub seq: Seq,
    pub found: FoundBy,
}

/// How a recall came to an event. It can come to one in several ways, and only one of them counts it.
pub(crate) enum FoundBy {
    ByIdOrTag,
    /// The feed can list an event twice.
    InFeed(Seq),
    /// By a row in this log, with no feed entry at the event's own seq.
    InLog(Uid),
}

impl FoundBy {
    fn counts(&self, event: &Event) -> bool {
        match self {
            Self::ByIdOrTag => true,
            Self::InFeed(position) => position == event.feed_position(),
            Self::InLog(log) => {
                event.moved_feed_position.is_none()
                    && event.first_deliveries().next().is_some_and(|id| id.subscription == *log)
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct Recalled {
    /// The events that were changed, by this call or by one of the same job that died.
    pub matched: Vec<SampledEvent>,
    /// The seqs that name no stored event.
    pub missing: Vec<Seq>,
}

pub(crate) struct Recalling<'a> {
    pub cx: &'a Context,
    pub account: &'a Account,
    /// Goes into each event that it changes.
    pub by: &'a str,
    pub erase: bool,
    /// Goes with `erase`, and leaves the events listed.
    pub expunge: bool,
    pub dry_run: bool,
    /// The tag that the events were found by. The caller takes erased events off its list.
    pub tag: Option<&'a Tag>,
}

impl<'a> Recalling<'a> {
    /// For events that no job counts.
    pub(crate) fn at_once(cx: &'a Context, account: &'a Account, erase: bool, expunge: bool) -> Self {
        Self { cx, account, by: "", erase, expunge, dry_run: false, tag: None }
    }

    pub(crate) async fn run(&self, events: &[FoundEvent]) -> Result<Recalled> {
        let mut recalled = Recalled::default();
        for some in events.chunks(EVENTS_AT_ONCE) {
            let marked = try_join_all(some.iter().map(|named| self.mark(named)).collect::<Vec<_>>()).await?;
            for (named, event) in some.iter().zip(&marked) {
                match event {
                    Some(event) if event.was_recalled_by(self.by) && named.found.counts(event) => {
                        recalled.matched.push(event.into());
                    }
                    Some(_) => {}
                    None => recalled.missing.push(named.seq.clone()),
                }
            }
            if !self.dry_run {
                self.see_to_feed(some, &marked).await?;
                self.see_to_rows(&marked.into_iter().flatten().collect::<Vec<_>>()).await?;
            }
        }
        Ok(recalled)
    }

    /// The feed holds the channels of an event.
    async fn see_to_feed(&self, named: &[FoundEvent], marked: &[Option<Event>]) -> Result<()> {
        let mut positions = BTreeSet::new();
        for (named, event) in named.iter().zip(marked) {
            if let Some(event) = event.as_ref().filter(|event| event.is_erased() && !event.is_expunged()) {
                positions.extend([&event.seq, event.feed_position()]);
                if let FoundBy::InFeed(position) = &named.found {
                    positions.insert(position);
                }
            }
        }
        repo::feed::remove_channels_at(&self.cx.table, &self.account.tenant, positions).await
    }

    /// The event as it then stands, or in a dry run would.
    async fn mark(&self, FoundEvent { id, seq, .. }: &FoundEvent) -> Result<Option<Event>> {
        let (table, tenant) = (&self.cx.table, &self.account.tenant);
        let recall = |event: &mut Event| match self.tag {
            _ if self.expunge => event.expunge(self.by),
            Some(tag) if self.erase => event.erase_but_for_list(self.by, &tag.digest()),
            _ => event.recall(self.by, self.erase),
        };
        if self.dry_run {
            let mut event = repo::events::get_at(table, tenant, id, seq).await?;
            event.iter_mut().for_each(recall);
            return Ok(event);
        }
        // Only a tag's entry leads an erasure by tag to the event, and only the event leads to its entries. So the
        // data goes first, then the entries, and last the event's note of them.
        let mut to_leave = Vec::new();
        let mark = |event: &mut Event| to_leave = event.staying_in_lists(recall);
        let marked = repo::events::modify(table, tenant, id, seq, mark).await?;
        if marked.is_none() || to_leave.is_empty() {
            return Ok(marked);
        }
        try_join_all(to_leave.iter().map(|digest| repo::tags::remove(table, tenant, digest, seq)).collect::<Vec<_>>())
            .await?;
        repo::events::modify(table, tenant, id, seq, |event| {
            to_leave.iter().for_each(|digest| event.leave_list(digest))
        })
        .await
    }

    async fn see_to_rows(&self, events: &[Event]) -> Result<()> {
        let (table, policy) = (&self.cx.table, &self.cx.policy(self.account));
        let committer = Committer::new(self.cx, &[]);
        for ids in repo::history::delivery_ids_of(table, events).await?.chunks(ROWS_AT_ONCE) {
            let rows = repo::deliveries::get_all(table, &self.account.tenant, ids).await?;
            let recall = |row: &Delivery| {
                let event = events.iter().find(|event| event.seq == row.event_seq)?;
                Some(Step::Recall { event, policy })
            };
            committer.commit_until_won(rows, &recall).await?;
        }
        Ok(())
    }
}
