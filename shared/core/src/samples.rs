//! Records for unit tests. Times count in seconds from an arbitrary start.

use std::net::Ipv4Addr;
use std::time::Duration;

use serde_json::Value;

use crate::account::Account;
use crate::account::policy::{Policy, PolicyChoice, Preset};
use crate::delivery::Delivery;
use crate::delivery::attempt::{AttemptOutcome, AttemptResult};
use crate::event::Event;
use crate::hold::{Hold, NewHold};
use crate::job::operator_job::OperatorJob;
use crate::recall::NewRecall;
use crate::subscription::change::NewSubscription;
use crate::subscription::confidential::SealedConfidential;
use crate::subscription::url_rules::{PublicUrl, UrlRules};
use crate::subscription::{Sealed, Subscription};
use crate::value::ids::{EventId, HoldId, Seq, Tenant, Uid};
use crate::value::time::{Time, days, seconds};

pub(crate) const URL: &str = "http://localhost/hook";

/// The time that is `second` seconds after the start.
pub(crate) fn at(second: u64) -> Time {
    Time::MIN + days(20_000) + seconds(second)
}

/// The preset `full`, with these fields changed.
pub(crate) fn policy(mut fields: Value) -> Policy {
    if let Some(fields) = fields.as_object_mut() {
        fields.entry("preset").or_insert("full".into());
    }
    serde_json::from_value::<PolicyChoice>(fields).unwrap().policy()
}

pub(crate) fn url(text: &str) -> PublicUrl {
    UrlRules { allow_loopback: true, ..UrlRules::default() }
        .parse(text)
        .unwrap()
        .admit(vec![Ipv4Addr::LOCALHOST.into()])
        .unwrap()
}

pub(crate) fn subscription() -> Subscription {
    let account = Account::new("acme".parse().unwrap(), Tenant::from_random([1; 12]), at(0));
    let uid = Uid::from_random([2; 8]);
    let credentials = Sealed { key: String::new(), bytes: Vec::new() };
    let sealed = SealedConfidential { credentials, access: None };
    NewSubscription::default().build(&account, uid, &url(URL), sealed, &Preset::Full.policy(), at(0))
}

/// An event that was published for [`subscription`].
pub(crate) fn event(seq: Seq) -> Event {
    let subscription = subscription();
    Event {
        tenant: subscription.tenant.clone(),
        id: EventId::generated(&seq),
        kind: "order.paid".parse().unwrap(),
        data: Vec::new(),
        parts: None,
        leftover_parts: None,
        raw: false,
        headers: Default::default(),
        content_type: None,
        targets: [subscription.as_target()].into(),
        tags: Vec::new(),
        channels: Default::default(),
        alias: None,
        trace: None,
        recall: None,
        ping: false,
        test: false,
        moved_feed_position: None,
        first_moved_position: None,
        retained_until: seq.time() + days(30),
        data_until: None,
        seq,
    }
}

/// A first delivery, made at the start.
pub(crate) fn row() -> Delivery {
    Delivery::first(&event(Seq::first_at(at(0))), &subscription(), 0, at(0))
}

/// A hold that was put on at `second`, by a request with these fields.
pub(crate) fn hold(fields: Value, second: u64) -> Hold {
    let id = HoldId::generated(&Uid::from_random([3; 8]));
    Hold::new(id, serde_json::from_value::<NewHold>(fields).unwrap(), at(second))
}

/// A recall that was accepted at `second`, by a request with these fields.
pub(crate) fn recall(fields: Value, second: u64) -> OperatorJob {
    serde_json::from_value::<NewRecall>(fields).unwrap().job(Seq::first_at(at(second))).unwrap()
}

pub(crate) fn answered(status: u16, second: u64) -> AttemptResult {
    attempt_with(AttemptOutcome::Answered { status, body: String::new(), retry_after: None }, second)
}

pub(crate) fn timed_out(second: u64) -> AttemptResult {
    attempt_with(AttemptOutcome::TimedOut("timed out".into()), second)
}

/// An attempt that started at `second` and took no time.
pub(crate) fn attempt_with(outcome: AttemptOutcome, second: u64) -> AttemptResult {
    AttemptResult { url: URL.into(), started: at(second), ended: at(second), duration: Duration::ZERO, outcome }
}
