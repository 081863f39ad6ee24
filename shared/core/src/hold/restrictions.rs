//! What keeps events from going out for now: the holds that are on, and the recalls that are running.

use crate::event::Event;
use crate::hold::Hold;
use crate::recall::rule::RecallRule;
use crate::value::ids::AccountId;

#[derive(Debug, Default)]
pub struct Restrictions {
    pub holds: Vec<Hold>,
    pub recalls: Vec<RecallRule>,
}

/// Whether an account's own keys are kept from reading an event.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Withholding {
    No,
    Yes,
    /// The event is withheld only if a delivery of it still waits. The hold that covers the event began after it was
    /// published, and what had gone out by then is not taken back.
    IfADeliveryWaits,
}

impl Restrictions {
    /// Whether a running recall covers `event`. The recall's job may not have reached the event yet.
    pub fn is_being_recalled(&self, account: &AccountId, event: &Event) -> bool {
        self.recalls.iter().any(|rule| rule.covers(account, event))
    }

    /// Whether a hold or a running recall keeps the keys of `account` from reading `event`.
    pub fn withholding(&self, account: &AccountId, event: &Event) -> Withholding {
        // A recalled event need not be withheld: readers leave it out, or show it as expunged.
        if event.is_recalled() {
            return Withholding::No;
        }
        if self.is_being_recalled(account, event) {
            return Withholding::Yes;
        }

        let covering = self.holds.iter().filter(|hold| hold.covers(account, &event.kind));
        match covering.map(|hold| hold.created_at).min() {
            Some(held_since) if event.feed_position().time() >= held_since => Withholding::Yes,
            Some(_) => Withholding::IfADeliveryWaits,
            None => Withholding::No,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::samples::*;
    use crate::value::ids::Seq;

    #[test]
    fn a_hold_withholds_what_comes_after_it_and_a_recall_what_it_means() {
        let of = |restrictions: &Restrictions, second| {
            restrictions.withholding(&row().account, &event(Seq::first_at(at(second))))
        };
        let held = Restrictions { holds: vec![hold(json!({}), 10)], ..Restrictions::default() };
        assert_eq!([9, 10].map(|second| of(&held, second)), [Withholding::IfADeliveryWaits, Withholding::Yes]);

        let rule = RecallRule::of(&recall(json!({"since": "2020-01-01"}), 10), None).unwrap();
        let recalled = Restrictions { holds: vec![hold(json!({"type": "other"}), 0)], recalls: vec![rule] };
        assert_eq!([10, 11].map(|second| of(&recalled, second)), [Withholding::Yes, Withholding::No]);
    }
}
