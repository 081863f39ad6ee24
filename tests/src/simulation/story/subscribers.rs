//! The accounts of a run, their endpoints, and what their owners do.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::busy::numbered_error_page;
use crate::simulation::mix::{Random, pick};
use crate::simulation::stack::Stack;
use crate::simulation::story::busy::WITH_PAGE;
use crate::simulation::story::publishing::WRONG;
use crate::simulation::story::{ACME, BRIEF, BUSY, LEAVING, Racer, TRIMMED};
use crate::simulation::watch::duplicates::Subject;
use crate::{Answer, Client, Hook};

pub(super) struct Subscriber {
    pub account: &'static str,
    pub hook: Hook,
    /// The serial numbers of the events that it answered 200 to.
    pub taken: Arc<Mutex<BTreeSet<u64>>>,
    pub failure_rate: Arc<Mutex<f64>>,
    pub is_deleted: bool,
}

/// Creates the accounts and their subscriptions through `api`, which may be another version's.
pub(super) async fn create(stack: &Stack, api: &Client, random: &mut Random) -> Vec<Subscriber> {
    let delays = pick(random, &[json!([5, 60, 1000]), json!([2, 2, 2, 2, 2, 2, 2, 2, 2, 2])]);
    let mut subscribers = Vec::new();
    for (account, policy, hooks) in [
        (ACME, json!({"preset": "full", "retryDelays": delays, "jitter": 1, "disableAfter": 900}), 2),
        (TRIMMED, json!({"preset": "compact", "retryDelays": [30], "keepFinished": 1, "maxWaiting": 3}), 1),
        (LEAVING, Value::Null, 1),
        (BUSY, json!({"retryDelays": [5, 1000]}), 1),
        (BRIEF, json!({"retryDelays": [100, 100, 100, 100], "retention": 60}), 1),
    ] {
        api.put(&format!("/v1/accounts/{account}"), json!({"policy": policy})).await.expect(201);
        for number in 0..hooks {
            let fields = json!({
                "id": format!("hook-{}", ["a", "b"][number]),
                "rateLimit": (account != BUSY && random.random_bool(0.3)).then_some(1),
                "events": (account == BUSY).then_some(["a", WRONG]),
                // Long enough to be stored apart.
                "description": (account == LEAVING || number == 1).then(|| "d".repeat(1000)),
            });
            let hook = api.for_account(account).subscribe_with(stack.cloud.endpoint(200).await, fields).await;
            let hook = Hook { api: stack.for_account(account), ..hook };
            let failure_rate = match account {
                BRIEF => 0.0,
                BUSY => 0.2,
                _ => pick(random, &[0.2, 0.6, 1.0]),
            };
            subscribers.push(Subscriber::new(account, hook, failure_rate, random.random()));
        }
    }
    subscribers
}

/// Has a user pause, resume, replay, ping or delete. The answer may be any, as faults strike this too.
pub(super) fn meddle<'a>(
    random: &mut Random,
    subscribers: &mut [Subscriber],
    api: &Client,
    may_delete: bool,
) -> Racer<'a> {
    let index = random.random_range(0..subscribers.len() - 1);
    let subscriber = &mut subscribers[index];
    let (method, action, body) = match random.random_range(0..20) {
        0..3 => ("PATCH", "", json!({"active": false})),
        3..10 => ("PATCH", "", json!({"active": true})),
        10..14 => ("POST", "/replay", json!({"since": "2020-01-01"})),
        14 => ("POST", "/ping", json!({})),
        15..18 if may_delete && subscriber.account == LEAVING => ("DELETE", "", Value::Null),
        15 if may_delete && index == 0 => ("DELETE", "", Value::Null),
        _ => ("GET", "/deliveries", Value::Null),
    };
    subscriber.is_deleted |= method == "DELETE";
    let is_leaving = subscriber.account == LEAVING && method == "DELETE";
    let path = if is_leaving { format!("/v1/accounts/{LEAVING}") } else { format!("{}{action}", subscriber.hook.path) };
    let api = api.for_account(subscriber.account);
    // A double click.
    let clicks = if random.random_bool(0.3) { 2 } else { 1 };
    async move { _ = join_all((0..clicks).map(|_| api.send(method, &path, body.to_string()))).await }.boxed_local()
}

impl Subscriber {
    fn new(account: &'static str, hook: Hook, failure_rate: f64, seed: u64) -> Self {
        let taken = Arc::new(Mutex::new(BTreeSet::new()));
        let failure_rate = Arc::new(Mutex::new(failure_rate));
        let (mut random, noted, rate) = (Random::seed_from_u64(seed), taken.clone(), failure_rate.clone());
        hook.script(move |request| {
            // Within an attempt's time-out.
            let slowly = Duration::from_millis(pick(&mut random, &[40, 600, 2000, 7000]));
            if !random.random_bool(*rate.lock().unwrap()) {
                noted.lock().unwrap().extend(request.json()["data"]["serial"].as_u64());
                return match random.random_range(0..6) {
                    0 => Answer::untidy(200, "Set-Cookie: a=\x01"),
                    1 => Answer::from(200).after(slowly),
                    _ => 200.into(),
                };
            }
            match random.random_range(0..60) {
                0 => Answer::Hang,
                1..10 => Answer::HangUp,
                10..20 => Answer::untidy(500, "X-Folded: a\r\n b").after(slowly),
                20..45 => Answer::body(WITH_PAGE, &numbered_error_page(request.header("webhook-id"), random.random())),
                _ => 500.into(),
            }
        });
        Self { account, hook, taken, failure_rate, is_deleted: false }
    }

    /// What each request that the endpoint got was for.
    pub(super) fn requests(&self) -> Vec<Subject> {
        self.hook.read_each(|request| Subject {
            account: self.account.into(),
            subscription: self.hook.id.clone(),
            event: request.header("webhook-id").into(),
        })
    }
}
