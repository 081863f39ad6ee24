//! The feed: an account's events, oldest first, up to a mark behind which none can still appear.

use std::time::Duration;

use surehook_core::event::{Event, high_water_mark};
use surehook_core::subscription::matching::TypePattern;
use surehook_core::value::ids::Seq;
use surehook_core::value::time::Time;
use surehook_store::repo;

use crate::caller::Caller;
use crate::failure::Result;
use crate::hold;
use crate::hold::withholding::Stop;
use crate::log::MAX_EXAMINED;

/// At most what an event's body holds besides `data`.
pub(crate) const ENVELOPE_BYTES: usize = 480;

pub struct FeedQuery {
    /// Inclusive.
    pub since: Option<Time>,
    pub kind: Option<TypePattern>,
    /// The `next` of the page before.
    pub cursor: Option<Seq>,
    pub limit: usize,
    /// The most that the bodies of a page's events may come to.
    pub max_bytes: usize,
}

pub struct FeedPage {
    pub events: Vec<Event>,
    /// `None` on the last page.
    pub next: Option<Seq>,
    /// Every event before it is on this page or an earlier one.
    pub high_water_mark: Time,
    /// Events since `since` may be missing, because they are past retention.
    pub truncated: bool,
}

pub async fn page(caller: &Caller, query: &FeedQuery) -> Result<FeedPage> {
    let (table, now) = (&caller.cx.table, caller.cx.now());
    let oldest = now - caller.policy.retention();
    let (since, mut mark) = (query.since.map_or(oldest, |asked| asked.max(oldest)), high_water_mark(now));
    let size = if query.kind.is_some() { 200 } else { query.limit } + 1;
    let range_query =
        repo::feed::list(table, &caller.account, since, mark - Duration::from_millis(1), query.cursor.as_ref());
    let mut range_query = range_query.in_pages_of(size);

    let (mut entries, mut bytes, mut examined, mut last, mut next) = (Vec::new(), 0, 0, None, None);
    while let Some(entry) = range_query.next().await? {
        let is_wanted = entry.is_listed_under(query.kind.as_ref());
        bytes += if is_wanted { entry.bytes + ENVELOPE_BYTES } else { 0 };
        if entries.len() == query.limit || bytes > query.max_bytes || examined == MAX_EXAMINED {
            (mark, next) = (entry.position.time(), last);
            break;
        }
        (last, examined) = (Some(entry.position.clone()), examined + 1);
        entries.extend(is_wanted.then(|| entry.into_inner()));
    }
    let events = repo::events::of_entries(table, &entries).await?.into_iter().flatten();
    let mut events: Vec<Event> = events.filter(|event| event.is_retained(&caller.policy, now)).collect();
    // An entry without its event also shows the gaps of an account whose earlier retentions are unknown.
    let has_gap = |asked| events.len() < entries.len() || caller.account.retentions.has_gap_since(asked, now);
    let truncated = query.since.is_some_and(|asked| asked < oldest || has_gap(asked));
    events.retain(|event| !event.is_recalled());

    // An event that was completed late can be listed twice, and its first entry is what counts here.
    let place_of = |event: &Event| entries.iter().position(|entry| entry.event_seq == event.seq).expect("was listed");
    if let Some(stop @ (Stop::Held(index) | Stop::PageIsFull(index))) =
        hold::withholding::first_stop_in(caller, &events).await?
    {
        let place = place_of(&events[index]);
        mark = entries[place].position.time();
        next = matches!(stop, Stop::PageIsFull(_)).then(|| entries[place.saturating_sub(1)].position.clone());
        events.truncate(index);
    }
    Ok(FeedPage { events, next, high_water_mark: mark.max(since), truncated })
}
