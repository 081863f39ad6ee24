//! The job that erases what a deleted subscription or account leaves behind.
//!
//! A call that began before the deletion may still write. So the job ends only after a whole pass that began when all
//! such calls were over. Before it erases anything, it counts the hours that are still open.

use serde::{Deserialize, Serialize};

use crate::counts::hour::Hour;
use crate::timing::STRAGGLER_WAIT;
use crate::value::ids::{SubscriptionId, Tenant, Uid};
use crate::value::time::Time;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Erasure {
    pub tenant: Tenant,
    /// The subscription to erase, or `None` for the whole account.
    pub subscription: Option<Uid>,
    /// Whether the subscription's account is deleted too. Each row's event is then erased along with the row.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub with_events: bool,
    pub deleted_at: Time,
    pub due_at: Time,
    /// Whether all that is to be erased has been counted.
    #[serde(default)]
    pub is_counted: bool,
    /// The last hour that has been counted so far.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counted_to: Option<Hour>,
    /// Where the pass that is under way has got to.
    #[serde(default)]
    pub place: ErasurePlace,
    /// When the current pass began. `None` until the pass has had its first slice.
    #[serde(default)]
    pub pass_began: Option<Time>,
}

/// What an account's erasure deletes next. An item that leads to other items is deleted after them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ErasurePlace {
    /// The logs of the subscriptions that follow this id, or of all subscriptions if `None`.
    Logs(Option<SubscriptionId>),
    /// The events, with the feed that leads to them.
    Events,
    /// The subscriptions, keys, replays and limits.
    Rest,
}

impl Default for ErasurePlace {
    fn default() -> Self {
        Self::Logs(None)
    }
}

impl Erasure {
    pub fn new(tenant: &Tenant, subscription: Option<&Uid>, now: Time) -> Self {
        Self {
            tenant: tenant.clone(),
            subscription: subscription.cloned(),
            with_events: false,
            deleted_at: now,
            due_at: now,
            is_counted: false,
            counted_to: None,
            place: ErasurePlace::default(),
            pass_began: None,
        }
    }

    /// When no call that began before the deletion can still be writing.
    pub fn writes_over_at(&self) -> Time {
        self.deleted_at + STRAGGLER_WAIT
    }

    /// The erasure that makes the last pass over one log of this deleted account. That pass is a job of its own, since
    /// the account's first pass removes the subscription that leads to the log.
    pub fn last_pass_over(&self, log: &Uid) -> Self {
        let due_at = self.writes_over_at();
        Self {
            with_events: true,
            is_counted: self.is_counted,
            due_at,
            ..Self::new(&self.tenant, Some(log), self.deleted_at)
        }
    }

    /// The erasure as it stands after a slice that began at `began`, or `None` if the erasure is over. `next` is the
    /// place at which to go on, or `None` if the slice ended a pass.
    pub fn after_slice(&self, next: Option<ErasurePlace>, began: Time, now: Time) -> Option<Self> {
        let pass_began = self.pass_began.unwrap_or(began);
        let writes_over_at = self.writes_over_at();
        match next {
            Some(place) => Some(Self { due_at: now, place, pass_began: Some(pass_began), ..self.clone() }),
            None if pass_began >= writes_over_at => None,
            None => Some(Self {
                due_at: writes_over_at.max(now),
                place: ErasurePlace::default(),
                pass_began: None,
                ..self.clone()
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::time::minutes;

    #[test]
    fn it_ends_only_with_a_whole_pass_that_began_after_the_stragglers() {
        let at = |minute| Time::MIN + minutes(minute);
        let new = Erasure::new(&Tenant::from_random([0; 12]), None, at(0));
        assert_eq!(new.after_slice(None, at(0), at(0)).unwrap().due_at, at(2));

        let halfway = new.after_slice(Some(ErasurePlace::Events), at(1), at(1)).unwrap();
        let again = halfway.after_slice(None, at(5), at(5)).unwrap();
        assert_eq!(
            (&halfway.place, &again.place, again.due_at),
            (&ErasurePlace::Events, &ErasurePlace::Logs(None), at(5))
        );
        assert_eq!(again.after_slice(None, at(5), at(5)), None);
    }
}
