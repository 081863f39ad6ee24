//! Listing the missing events of some subscriptions.

use std::fmt;
use std::str::FromStr;

use async_recursion::async_recursion as boxed;
use surehook_core::subscription::Subscription;
use surehook_core::value::ids::{Seq, SubscriptionId};
use surehook_core::value::invalid::Invalid;
use surehook_core::value::time::Time;
use surehook_store::table::item::Stored;

use crate::caller::Caller;
use crate::failure::Result;
use crate::missing::scan::{GapScan, Goal, MissingEvent};
use crate::paging::{ListPage, TimeRange};

/// The read budget of one page, for all of its subscriptions together.
const PAGE_UNITS: u64 = 1500;

/// Where a list of missing events goes on: in the gap of `subscription`, just past the place `after`.
pub struct MissingCursor {
    subscription: SubscriptionId,
    after: Seq,
}

impl fmt::Display for MissingCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.after, self.subscription)
    }
}

impl FromStr for MissingCursor {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (after, subscription) = text.split_once('.').unwrap_or_default();
        Ok(Self { subscription: subscription.parse()?, after: after.parse()? })
    }
}

/// A page of missing events, ordered by subscription and then oldest first.
pub type MissingPage = ListPage<MissingEvent, MissingCursor>;

/// Returns up to `limit` of the missing events that were published within `window`. `subscriptions` must be in the
/// order of their ids.
#[boxed]
pub async fn page(
    caller: &Caller,
    subscriptions: &[Stored<Subscription>],
    window: TimeRange,
    cursor: Option<&MissingCursor>,
    limit: usize,
) -> Result<MissingPage> {
    let mut events = Vec::new();
    let mut units_left = PAGE_UNITS;
    for subscription in subscriptions {
        if cursor.is_some_and(|cursor| subscription.id < cursor.subscription) {
            continue;
        }
        let Some(mut scan) = GapScan::new(&caller.cx, &caller.account, subscription, &caller.policy, units_left) else {
            continue;
        };
        let page_ending_at = |events, after| {
            Ok(ListPage { items: events, next: Some(MissingCursor { subscription: subscription.id.clone(), after }) })
        };
        if units_left == 0 || events.len() == limit {
            return page_ending_at(events, Seq::first_at(Time::MIN));
        }

        let own_cursor = cursor.filter(|cursor| cursor.subscription == subscription.id);
        scan.restrict_to(window, own_cursor.map(|cursor| &cursor.after));
        let room = limit - events.len();
        scan.run(Goal::MoreEventsThan(room)).await?;
        units_left = units_left.saturating_sub(scan.units_read());

        let (found, more_after) = scan.into_events(room);
        events.extend(found);
        if let Some(after) = more_after {
            return page_ending_at(events, after);
        }
    }
    Ok(ListPage { items: events, next: None })
}
