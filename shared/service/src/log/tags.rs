//! Finding an account's events by a tag.

use surehook_core::event::{Event, FeedEntry};
use surehook_core::value::ids::{Seq, Tag};
use surehook_core::value::time::Time;
use surehook_store::repo;

use crate::caller::Caller;
use crate::failure::Result;
use crate::hold;
use crate::log::feed::ENVELOPE_BYTES;
use crate::paging::Page;

/// Newest first.
pub type TagPage = Page<Event, Seq>;

/// `max_bytes` is the most that the bodies of the page's events may come to.
pub async fn page(caller: &Caller, tag: &Tag, cursor: Option<&Seq>, limit: usize, max_bytes: usize) -> Result<TagPage> {
    let (table, now) = (&caller.cx.table, caller.cx.now());
    let query =
        repo::tags::list(table, &caller.account.tenant, tag, now - caller.policy.retention(), Time::MAX, cursor);
    let listed = query.in_pages_of(limit + 1).take(limit + 1).await?;
    let mut bytes = 0;
    let fits = |entry: &FeedEntry| {
        bytes += ENVELOPE_BYTES + entry.bytes;
        bytes <= max_bytes
    };
    let entries: Vec<_> = listed.iter().map(|entry| entry.listed.clone()).take(limit).take_while(fits).collect();
    let next = entries.last().filter(|_| entries.len() < listed.len()).map(|entry| entry.position.clone());
    let events = repo::events::of_entries(table, &entries).await?.into_iter().flatten();
    let withheld = hold::withholding::withheld(caller).await?;
    let is_shown =
        |event: &Event| event.is_retained(&caller.policy, now) && !event.is_recalled() && !withheld.contains(event);
    let events = events.filter(is_shown).collect();
    Ok(Page { items: events, next })
}
