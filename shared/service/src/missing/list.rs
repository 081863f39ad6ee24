//! Listing the missing events of some subscriptions.

use std::fmt;
use std::str::FromStr;

use surehook_core::subscription::Subscription;
use surehook_core::value::ids::{Seq, SubscriptionId};
use surehook_core::value::invalid::Invalid;
use surehook_core::value::time::Time;
use surehook_store::table::item::Stored;

use crate::caller::Caller;
use crate::failure::Result;
use crate::missing::scan::{GapScan, Goal, MissingEvent};
use crate::paging::{Page, TimeRange};

const PAGE_UNITS: u64 = 1500;

/// The place after which a list goes on.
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

/// Subscription after subscription, and oldest first.
pub type MissingPage = Page<MissingEvent, MissingCursor>;

/// Up to `limit` of those that were published within `window`. `subscriptions` are in the order of their ids.
pub async fn page(
    caller: &Caller,
    subscriptions: &[Stored<Subscription>],
    window: TimeRange,
    cursor: Option<&MissingCursor>,
    limit: usize,
) -> Result<MissingPage> {
    let (mut events, mut units) = (Vec::new(), PAGE_UNITS);
    for subscription in subscriptions.iter().filter(|one| cursor.is_none_or(|at| at.subscription <= one.id)) {
        let Some(mut scan) = GapScan::new(&caller.cx, &caller.account, subscription, &caller.policy, units) else {
            continue;
        };
        let page_ending_at = |events, after| {
            Ok(Page { items: events, next: Some(MissingCursor { subscription: subscription.id.clone(), after }) })
        };
        if units == 0 || events.len() == limit {
            return page_ending_at(events, Seq::first_at(Time::MIN));
        }
        scan.keep_within(window, cursor.filter(|at| at.subscription == subscription.id).map(|at| &at.after));
        scan.run(Goal::Events(limit - events.len())).await?;
        units = units.saturating_sub(scan.units_read());
        let (found, rest) = scan.into_events(limit - events.len());
        events.extend(found);
        if let Some(after) = rest {
            return page_ending_at(events, after);
        }
    }
    Ok(Page { items: events, next: None })
}
