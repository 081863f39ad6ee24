//! Where a subscription's [missing](crate::subscription::missing) events may be, so that counting them need not read
//! its whole retention.
//!
//! The *gap* is a time range that includes every missing event, and every delivery that waits for a retry. A delivery
//! is *behind* once it has failed or is delayed, and the gap is widened before such a row is stored. Only a scan that
//! has checked each event narrows the gap. A *look* is the sweeper's chore of making such a scan.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::delivery::standing::Standing;
use crate::delivery::{Delivery, Trigger};
use crate::event::high_water_mark;
use crate::subscription::Subscription;
use crate::timing::{CLOCK_SKEW, RESCUED_WITHIN, TURNED_ON_WITHIN};
use crate::value::ids::Seq;
use crate::value::time::{Time, days, minutes};

/// A delivery that has had no attempt may wait for this long before it counts as behind.
const MAX_UNTRIED_WAIT: Duration = minutes(1);
/// The gap grows by this much more than it must, so that a stream of failures seldom writes the subscription.
const MARGIN: Duration = minutes(2);
/// How long after a gap opens the sweeper first looks at it. By then the first retries are over.
const FIRST_LOOK_DELAY: Duration = minutes(10);
const MIN_LOOK_INTERVAL: Duration = minutes(1);
const MAX_LOOK_INTERVAL: Duration = days(1);

/// The time range in which a subscription's events may be missing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Gap {
    /// Any event may be missing: functions of format 3 or earlier may have failed deliveries, and they widen no gap.
    #[default]
    Unknown,
    /// No event is missing, and no delivery waits for a retry.
    Closed,
    Open(OpenGap),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OpenGap {
    /// Where the gap starts in the feed and the log. Nothing up to this position is missing or waiting.
    after: Seq,
    /// Where the gap ends. While the subscription is off, the gap has no end, whatever this field says.
    until: Time,
    /// When the sweeper next tries to narrow the gap.
    look_at: Time,
    /// Since when there has been no reason to expect that a look will narrow the gap. The wait between looks grows from
    /// this time.
    stuck_since: Time,
}

impl OpenGap {
    fn new(after: Seq, until: Time, look_at: Time, now: Time) -> Self {
        Self { after, until, look_at, stuck_since: now }
    }
}

/// The part of the feed and the log that a count of missing events must scan.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Extent {
    pub after: Seq,
    pub until: Time,
}

impl Gap {
    pub fn is_unknown(&self) -> bool {
        *self == Self::Unknown
    }
}

impl Delivery {
    /// Whether the row has failed or is delayed, so that its subscription's gap must include it before it is stored. A
    /// ping is never behind.
    pub(crate) fn is_behind(&self) -> bool {
        let is_delayed = self.waiting().is_some_and(|waiting| {
            let is_late = waiting.rescues > 0 || waiting.next_at > self.created_at() + MAX_UNTRIED_WAIT;
            is_late || waiting.held_by.is_some() || waiting.put_offs > 0
        });
        let has_failed = matches!(self.standing(), Standing::Retrying | Standing::Failed);
        self.trigger != Trigger::Ping && (has_failed || is_delayed)
    }
}

/// The range to scan for missing events and waiting retries. `None` if the gap is closed.
pub fn extent(subscription: &Subscription, now: Time) -> Option<Extent> {
    // A publisher's clock may be ahead.
    let latest = now + CLOCK_SKEW;
    match &subscription.gap {
        Gap::Closed => None,
        Gap::Unknown => Some(Extent { after: earliest_position(subscription), until: latest }),
        Gap::Open(open) => {
            let until = if subscription.is_active() { open.until.min(latest) } else { latest };
            Some(Extent { after: open.after.clone(), until })
        }
    }
}

/// Widens the gap to include `row`, if the row is behind. If the subscription `is_written_anyway`, the gap's end also
/// moves a margin past the row, which saves later writes.
///
/// For a resend, the gap need not be widened to the event: if the event can still go missing, no scan has narrowed the
/// gap past it.
pub fn widen_for(subscription: &mut Subscription, row: &Delivery, is_written_anyway: bool, now: Time) {
    if row.is_behind() {
        let ahead = if is_written_anyway { MARGIN } else { Duration::ZERO };
        widen(subscription, row.created_at(), row.created_at(), now);
        extend_end(subscription, row.created_at() + ahead);
    }
}

/// Widens the gap to include the times from `since` to `until`. An end that has to move gets a margin too.
pub fn widen(subscription: &mut Subscription, since: Time, until: Time, now: Time) {
    let wider = OpenGap::new(Seq::first_at(since - MARGIN), until + MARGIN, now + FIRST_LOOK_DELAY, now);
    match &mut subscription.gap {
        Gap::Unknown => {}
        Gap::Closed => subscription.gap = Gap::Open(wider),
        Gap::Open(open) => {
            if since < open.after.time() {
                open.after = wider.after;
            }
            if until > open.until {
                open.until = wider.until;
            }
        }
    }
}

/// Widens the gap over the last few minutes, since turning a subscription off also closes the rows that are not behind
/// yet.
pub(crate) fn widen_at_turning_off(subscription: &mut Subscription, now: Time) {
    widen(subscription, now - RESCUED_WITHIN, now, now);
}

/// Widens the gap over the time in which publishers may still treat the subscription as off.
pub(crate) fn widen_at_turning_on(subscription: &mut Subscription, now: Time) {
    widen(subscription, now, now + TURNED_ON_WITHIN, now);
}

/// Replaces an unknown gap with an open gap over the subscription's whole life, for the sweeper to narrow. That is
/// sound only once the upgrade gate has risen, since functions of format 3 widen no gap.
pub fn open_if_unknown(subscription: &mut Subscription, now: Time) {
    if subscription.gap.is_unknown() {
        subscription.gap = Gap::Open(OpenGap::new(earliest_position(subscription), now + MARGIN, now, now));
    }
}

/// Narrows or closes the gap, after a scan of `scanned` has found nothing missing or waiting up to the position
/// `clear_to`. `began` is when the scan began.
pub fn narrow(subscription: &mut Subscription, scanned: &Extent, clear_to: &Seq, began: Time) {
    let is_active = subscription.is_active();
    let Gap::Open(open) = &mut subscription.gap else { return };
    // The gap has been widened meanwhile, to where the scan did not look.
    if open.after < scanned.after {
        return;
    }

    // Publishes may still be under way past the high-water mark.
    let clear_to = clear_to.clone().min(Seq::first_at(high_water_mark(began)));
    if is_active && clear_to >= Seq::last_at(open.until) {
        subscription.gap = Gap::Closed;
    } else if clear_to > open.after {
        open.after = clear_to;
        open.stuck_since = open.stuck_since.max(began - FIRST_LOOK_DELAY);
    }
}

/// When the sweeper should try to narrow the gap. `None` while the subscription is off, since its gap then only grows.
pub fn narrow_at(subscription: &Subscription) -> Option<Time> {
    match &subscription.gap {
        Gap::Open(open) if subscription.is_active() => Some(open.look_at),
        _ => None,
    }
}

/// Books the next look. The wait doubles with each look that gets no further.
///
/// If a missing event is in the way, `missing_until` is the end of that event's retention, and the look waits until
/// then. Only the owner can settle the event sooner, and the next count or replay then hastens the look.
pub fn put_off_look(subscription: &mut Subscription, missing_until: Option<Time>, now: Time) {
    if let Gap::Open(open) = &mut subscription.gap {
        let doubled = now + now.since(open.stuck_since).clamp(MIN_LOOK_INTERVAL, MAX_LOOK_INTERVAL);
        open.look_at = missing_until.map_or(doubled, |until| until.max(now + MAX_LOOK_INTERVAL));
    }
}

/// Makes the next look due now and resets the doubling wait, for when much of the gap has probably been settled.
pub fn narrow_soon(subscription: &mut Subscription, now: Time) {
    if let Gap::Open(open) = &mut subscription.gap {
        open.look_at = open.look_at.min(now);
        open.stuck_since = now;
    }
}

fn extend_end(subscription: &mut Subscription, until: Time) {
    if let Gap::Open(open) = &mut subscription.gap {
        open.until = open.until.max(until);
    }
}

/// A position before all of the subscription's events and rows.
fn earliest_position(subscription: &Subscription) -> Seq {
    Seq::first_at(subscription.created_at - MARGIN)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::delivery::{closing, manual, schedule};
    use crate::samples::*;
    use crate::value::ids::{HoldId, Uid};

    fn extent(subscription: &Subscription, second: u64) -> Option<(Time, Time)> {
        super::extent(subscription, at(second)).map(|extent| (extent.after.time(), extent.until))
    }

    fn with_gap(since: u64, until: u64) -> Subscription {
        let mut subscription = subscription();
        widen(&mut subscription, at(since), at(until), at(until));
        subscription
    }

    #[test]
    fn a_row_is_behind_once_it_has_failed_or_is_put_aside() {
        let policy = policy(json!({}));
        let tried = |row: Delivery, status| schedule::after_attempt(&row, &answered(status, 0), &policy, 0, 0);
        let behind = [
            tried(row(), 500),
            closing::closed(&row(), "", &policy, at(0)),
            manual::parked_when_due(&row(), &HoldId::generated(&Uid::from_random([1; 8])), &policy, at(0)),
            schedule::put_off(&row(), at(15), 0, at(0), 0),
            schedule::given_slot(&row(), at(61), 0, at(0)),
            schedule::swept(&row(), at(120)).unwrap(),
        ];
        let not_behind = [
            row(),
            tried(row(), 200),
            tried(Delivery { trigger: Trigger::Ping, ..row() }, 500),
            manual::after_cancel(&row(), &policy, at(0)).unwrap(),
            schedule::given_slot(&row(), at(60), 0, at(0)),
        ];
        assert_eq!(behind.map(|row| row.is_behind()), [true; 6]);
        assert_eq!(not_behind.map(|row| row.is_behind()), [false; 5]);
    }

    #[test]
    fn it_changes_only_for_a_time_that_it_does_not_take_in_yet() {
        let mut subscription = with_gap(1000, 1000);
        let before = subscription.clone();
        widen(&mut subscription, at(880), at(1120), at(1120));
        assert_eq!(subscription, before);
        widen(&mut subscription, at(879), at(1121), at(1121));
        assert_eq!(extent(&subscription, 5000), Some((at(759), at(1241))));
    }

    #[test]
    fn it_has_no_end_while_the_subscription_is_off() {
        let mut subscription = subscription();
        subscription.pause(&policy(json!({})), at(1000));
        let walked = super::extent(&subscription, at(5000)).unwrap();
        narrow(&mut subscription, &walked, &Seq::last_at(walked.until), at(5000));
        assert_eq!(extent(&subscription, 9000), Some((at(4970), at(9010))));
        subscription.resume(at(9000));
        assert_eq!(extent(&subscription, 20_000), Some((at(4970), at(9180))));
    }

    #[test]
    fn a_walk_closes_it_unless_it_has_grown_or_publishes_may_still_land_in_it() {
        let narrowed = |mut subscription: Subscription, second| {
            let walked = super::extent(&with_gap(1000, 1000), at(second)).unwrap();
            narrow(&mut subscription, &walked, &Seq::last_at(walked.until), at(second));
            extent(&subscription, 9000)
        };
        assert_eq!(narrowed(with_gap(1000, 1000), 5000), None);
        assert_eq!(narrowed(with_gap(1000, 1000), 1140), Some((at(1110), at(1120))));
        assert_eq!(narrowed(with_gap(1000, 2000), 5000), Some((at(1120), at(2120))));
        assert_eq!(narrowed(with_gap(500, 1000), 5000), Some((at(380), at(1120))));
    }

    #[test]
    fn looks_that_get_no_further_come_ever_more_seldom_until_one_is_hastened() {
        let mut subscription = with_gap(1000, 1000);
        let next_look = |subscription: &mut Subscription| {
            let look_at = super::narrow_at(subscription).unwrap();
            put_off_look(subscription, None, look_at);
            super::narrow_at(subscription).unwrap()
        };
        assert_eq!([(); 3].map(|()| next_look(&mut subscription)), [at(2200), at(3400), at(5800)]);
        narrow_soon(&mut subscription, at(4000));
        assert_eq!([(); 3].map(|()| next_look(&mut subscription)), [at(4060), at(4120), at(4240)]);
        put_off_look(&mut subscription, Some(at(900_000)), at(4240));
        assert_eq!(super::narrow_at(&subscription), Some(at(900_000)));
    }

    #[test]
    fn an_unknown_one_takes_in_everything_until_it_is_opened() {
        let mut subscription = Subscription { gap: Gap::Unknown, created_at: at(1000), ..subscription() };
        let walked = super::extent(&subscription, at(5000)).unwrap();
        widen(&mut subscription, at(2000), at(2000), at(2000));
        narrow(&mut subscription, &walked, &Seq::last_at(walked.until), at(5000));
        assert_eq!((extent(&subscription, 6000), super::narrow_at(&subscription)), (Some((at(880), at(6010))), None));
        open_if_unknown(&mut subscription, at(6000));
        assert_eq!(extent(&subscription, 9000), Some((at(880), at(6120))));
        assert_eq!(super::narrow_at(&subscription), Some(at(6000)));
    }
}
