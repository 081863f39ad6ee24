//! Earlier names and forms of methods.

use serde_json::value::RawValue;

use crate::delivery::Delivery;
use crate::document::Document;
use crate::event::Event;
use crate::format::Format;
use crate::ids::EventType;
use crate::matching::Filter;
use crate::policy::Policy;
use crate::subscription::Subscription;
use crate::time::Time;

impl Delivery {
    /// The same as [`closed_if_unsendable`](Self::closed_if_unsendable).
    pub fn overtaken(&self, subscription: &Subscription, policy: &Policy, now: Time) -> Option<Self> {
        self.closed_if_unsendable(subscription, policy, now)
    }
}

impl Filter {
    /// [`accepts`](Self::accepts), parsing `data` anew.
    pub fn matches(&self, data: &RawValue) -> bool {
        self.accepts(&Document::new(data))
    }
}

impl Subscription {
    /// [`asks_for`](Self::asks_for), parsing `data` anew.
    pub fn wants(&self, kind: &EventType, data: &RawValue) -> bool {
        self.asks_for(kind, &Document::new(data))
    }
}

impl Event {
    /// [`is_for`](Self::is_for) in the envelope, parsing `data` anew.
    pub fn concerns(&self, subscription: &Subscription, data: &RawValue) -> bool {
        self.is_for(subscription, &Format::default(), &Document::new(data))
    }
}
