//! What users, endpoints and the queues do in one run.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{LocalBoxFuture, OptionFuture, join_all};
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use surehook_store::clock::Deadline;

use super::busy::{Follower, Probe, WITH_PAGE};
use super::chaos::Chaos;
use super::imports;
use super::on_call::{OPS, OnCall, WRONG};
use super::owner::Owner;
use super::stalls::Stall;
use super::svix::SvixUser;
use super::upgrade::{Running, StartRelease};
use super::webhooks::Webhooks;
use crate::{Answer, Client, Endpoint, Hook, SECRET, Setup, World, error_page, minutes, seconds, sqs_event};

const ROUNDS: usize = 10;
/// Its events expire in a minute, and their ids are used again while they are still in the table.
pub(super) const BRIEF: &str = "brief";
/// It publishes in batches, and its feed is followed.
pub(super) const BUSY: &str = "busy";
/// Its log is trimmed.
pub(super) const TRIMMED: &str = "trimmed";
/// It has the stack's default policy, which changes at each restart. In the end it is deleted.
pub(super) const LEAVING: &str = "leaving";

pub(super) struct Subscriber {
    pub account: &'static str,
    pub hook: Hook,
    /// The serial numbers of the events that it answered 200 to.
    pub taken: Arc<Mutex<HashSet<u64>>>,
    pub failure_rate: Arc<Mutex<f64>>,
    pub is_deleted: bool,
}

#[derive(Clone)]
pub(super) struct Event {
    pub account: &'static str,
    pub id: String,
    pub serial: u64,
    /// Whether it may be recalled.
    pub is_wrong: bool,
}

pub(super) struct Story {
    pub world: World,
    pub chaos: Arc<Chaos>,
    pub subscribers: Vec<Subscriber>,
    pub outcomes: Outcomes,
    pub webhooks: Webhooks,
    pub on_call: OnCall,
    pub svix: SvixUser,
    pub owner: Owner,
    /// Nothing fails but endpoints, and nothing excuses a duplicate.
    pub is_calm: bool,
    pub probe: Probe,
    pub follower: Follower,
    pub random: StdRng,
    serial: u64,
    /// Messages that have been taken off the queues, to come late, early or twice.
    strays: Vec<String>,
}

#[derive(Default)]
pub(super) struct Outcomes {
    pub accepted: Vec<Event>,
    pub unanswered: Vec<Event>,
}

impl Story {
    pub(super) async fn begin(seed: u64, chaos: Arc<Chaos>, release: Option<StartRelease>) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let has_notices = seed % 3 != 2;
        let begins_with_notices = has_notices && release.is_none();
        let setup = Setup::new(&[("SUREHOOK_NOTICE_ACCOUNT", if begins_with_notices { OPS } else { "" })]);
        let mut setup = setup.receiving(&json!({"upstream": {"scheme": "standard", "secrets": [SECRET]}}));
        setup.options.interference = Some(chaos.clone());
        setup.options.egress.usual_timeout = Duration::from_millis(700);
        let (mut world, mut subscribers) = (setup.start().await, Vec::new());
        if release.is_some() {
            world = world.beside_the_release().await;
        }
        let on_call = OnCall::new(&world, begins_with_notices).await;
        let old = OptionFuture::from(release.map(|start| Running::new(start(&world)))).await;
        let api = old.as_ref().map_or(&world.api, |old| &old.api);
        let delays = [json!([5, 60, 1000]), json!([2, 2, 2, 2, 2, 2, 2, 2, 2, 2])].choose(&mut random).unwrap().clone();
        for (account, policy, hooks) in [
            ("acme", json!({"preset": "full", "retryDelays": delays, "jitter": 1, "disableAfter": 900}), 2),
            (TRIMMED, json!({"preset": "compact", "retryDelays": [30], "keepFinished": 1, "maxWaiting": 3}), 1),
            (LEAVING, Value::Null, 1),
            (BUSY, json!({"retryDelays": [5, 1000]}), 1),
            (BRIEF, json!({"retryDelays": [100, 100, 100, 100], "retention": 60}), 1),
        ] {
            api.put(&format!("/v1/accounts/{account}"), json!({"policy": policy})).await;
            for number in 0..hooks {
                let rate_limit = (account != BUSY && random.random_bool(0.3)).then_some(1);
                // Long enough to be stored apart.
                let description = (account == LEAVING || number == 1).then(|| "d".repeat(1000));
                let events = (account == BUSY).then_some(["a", WRONG]);
                let fields = json!({"id": format!("hook-{number}"), "rateLimit": rate_limit, "events": events, "description": description});
                let hook = api.for_account(account).subscribe_with(Endpoint::answering(200).await, fields).await;
                let hook = Hook { api: world.for_account(account), ..hook };
                let failure_rate = match account {
                    BRIEF => 0.0,
                    BUSY => 0.2,
                    _ => *[0.2, 0.6, 1.0].choose(&mut random).unwrap(),
                };
                subscribers.push(Subscriber::new(account, hook, failure_rate, random.random()));
            }
        }
        let (svix, owner) = (SvixUser::new(&world, seed).await, Owner::new(&world).await);
        let probe = Probe::new(api).await;
        let is_calm = seed.is_multiple_of(4);
        chaos.state().rate = *[0.01, 0.03, 0.08].choose(&mut random).filter(|_| !is_calm).unwrap_or(&0.0);
        let (outcomes, webhooks, strays, follower, serial) = Default::default();
        let story = Self {
            world,
            chaos,
            subscribers,
            outcomes,
            webhooks,
            on_call,
            svix,
            owner,
            is_calm,
            probe,
            follower,
            random,
            serial,
            strays,
        };
        match old {
            Some(old) => story.upgrade(old, has_notices).await,
            None => story,
        }
    }

    pub(super) async fn tell(mut self) -> Self {
        for round in 0..ROUNDS {
            if self.random.random_bool(0.25) {
                self.world.count_as_busy(BUSY).await;
            }
            if !self.is_calm && self.random.random_bool(0.1) {
                match self.random.random_bool(0.6) {
                    true => self.outlast_a_marker().await,
                    false => self.be_overtaken_by_a_marker().await,
                }
            }
            // A queue that is slow is no fault. Its messages meet their own rescues.
            let is_slow = self.random.random_bool(0.2);
            self.world.pause_sender(is_slow);
            self.round(round).await;
            if is_slow {
                self.world.advance(minutes(3)).await;
                self.world.pause_sender(false);
            }
            if !self.is_calm && self.random.random_bool(0.15) {
                let retention = self.random.random_range(10..30) * 86_400;
                self.world.setup.options.settings.policy = json!({"retention": retention}).to_string().parse().unwrap();
                self.chaos.state().ledger.excuse(None);
                self.world = self.world.restart().await;
            }
            let wait = *[0, 1, 3, 10, 40, 130, 400].choose(&mut self.random).unwrap();
            self.world.advance(seconds(wait)).await;
            self.note_recalls();
            self.judge_markers();
        }
        self
    }

    /// Enough events for their log to be marked.
    fn next_batch(&mut self, account: &'static str, prefix: &str) -> Vec<Event> {
        let serials = self.serial + 1..=self.serial + self.random.random_range(8..11);
        self.serial = *serials.end();
        let event = |serial| Event { account, id: format!("{prefix}{serial}"), serial, is_wrong: serial % 9 == 0 };
        serials.map(event).collect()
    }

    /// Its marker falls due while it is frozen.
    async fn outlast_a_marker(&mut self) {
        let events = self.next_batch(BUSY, Stall::TAG);
        self.publish_stalled(events, minutes(4), None).await;
    }

    /// It has no marker, and the next minute's names its log.
    async fn be_overtaken_by_a_marker(&mut self) {
        let mut alone = self.next_batch(BUSY, Stall::EARLY_TAG);
        alone.truncate(1);
        let overtaking = self.next_batch(BUSY, "e");
        self.publish_stalled(alone, minutes(1), Some(overtaking)).await;
    }

    async fn publish_stalled(&mut self, events: Vec<Event>, stall: Duration, overtaking: Option<Vec<Event>>) {
        let (world, outcomes) = (&self.world, Mutex::new(&mut self.outcomes));
        let meanwhile = async {
            world.advance(stall).await;
            OptionFuture::from(overtaking.map(|events| publish(world, events, &outcomes))).await
        };
        // Or its messages would hide a row that nothing else leads to.
        world.pause_sender(true);
        self.chaos.stall.during(publish(world, events, &outcomes), meanwhile).await;
        self.judge_markers();
    }

    /// The events of each call that publishers make in a round.
    pub(super) fn next_calls(&mut self) -> Vec<Vec<Event>> {
        // They repeat what was not answered.
        let mut events = std::mem::take(&mut self.outcomes.unanswered);
        for _ in 0..self.random.random_range(0..4) {
            self.serial += 1;
            let account = *["acme", "acme", TRIMMED, TRIMMED, LEAVING, BUSY, BRIEF].choose(&mut self.random).unwrap();
            let id = if account == BRIEF { format!("b{}", self.serial % 2) } else { format!("e{}", self.serial) };
            let copies = self.random.random_range(1..3);
            let is_wrong = account != BRIEF && self.random.random_bool(0.3);
            events.extend(std::iter::repeat_n(Event { account, id, serial: self.serial, is_wrong }, copies));
        }
        let mut calls: Vec<Vec<Event>> = events.into_iter().map(|event| vec![event]).collect();
        if let Some(account) = [BUSY, BUSY, TRIMMED, LEAVING].get(self.random.random_range(0..12)) {
            let batch = self.next_batch(account, "e");
            calls.extend(std::iter::repeat_n(batch, self.random.random_range(1..3)));
        }
        calls
    }

    /// All that it starts races, with the attempts under way too.
    async fn round(&mut self, round: usize) {
        let calls = self.next_calls();
        if let Some(batch) = calls.iter().find(|events| events.len() > 1).filter(|_| self.random.random()) {
            self.world.count_as_busy(batch[0].account).await;
        }
        let webhook = self.random.random_bool(0.5).then_some(self.serial / 2);

        let Self {
            world,
            chaos,
            random,
            subscribers,
            strays,
            outcomes,
            webhooks,
            on_call,
            svix,
            owner,
            is_calm,
            probe,
            follower,
            ..
        } = self;
        let wrong: Vec<Event> =
            outcomes.accepted.iter().chain(calls.iter().flatten()).filter(|event| event.is_wrong).cloned().collect();
        let (world, outcomes) = (&*world, Mutex::new(outcomes));
        let mut racers =
            vec![meddle(random, subscribers, world, true), svix.act(world, random), owner.act(world, random)];
        racers.extend(random.random_bool(0.3).then(|| probe.act(world, world, format!("probe.{round}"))));
        racers.extend(random.random_bool(0.3).then(|| follower.catch_up(world).map(drop).boxed_local()));
        for _ in 0..random.random_range(0..3) {
            racers.push(on_call.act(world, chaos, random, &wrong));
        }
        racers.extend(random.random_bool(0.2).then(|| imports::begin(world, random)));
        racers.extend((!*is_calm).then(|| misdeliver(world, chaos, random, strays)));
        for _ in 0..*[0, 0, 2].choose(random).unwrap() {
            let sweeper = world.another_sweeper(random.random_range(-8..=8));
            let sweep = tokio::spawn(async move { sweeper.sweep(Deadline::after(minutes(1))).await });
            racers.push(sweep.map(|ended| _ = ended.unwrap()).boxed_local());
        }
        let publishing = calls.into_iter().map(|events| publish(world, events, &outcomes));
        tokio::join!(join_all(racers), join_all(publishing), webhooks.send(world, webhook));
    }
}

pub(super) async fn publish(api: &Client, events: Vec<Event>, outcomes: &Mutex<&mut Outcomes>) {
    let body = |event: &Event| {
        let data = json!({"account": event.account, "serial": event.serial});
        let mut body = json!({"account": event.account, "type": "a", "id": event.id, "data": data});
        if event.is_wrong {
            (body["type"], body["tags"]) = (WRONG.into(), [WRONG].into());
        }
        body
    };
    let reply = match &events[..] {
        [event] => api.post("/v1/events", body(event)).await,
        _ => api.post("/v1/events/batch", json!({"events": Vec::from_iter(events.iter().map(body))})).await,
    };
    for (index, event) in events.into_iter().enumerate() {
        match reply.json["data"][index]["error"]["status"].as_u64().unwrap_or(reply.status.into()) {
            202 => outcomes.lock().unwrap().accepted.push(event),
            503 => outcomes.lock().unwrap().unanswered.push(event),
            status => assert!([(409, BRIEF), (404, LEAVING)].contains(&(status, event.account)), "{}", reply.text),
        }
    }
}

/// Takes the queues' messages away, and hands some that were taken, in any order, to two skewed senders.
fn misdeliver<'a>(
    world: &'a World,
    chaos: &Chaos,
    random: &mut StdRng,
    strays: &mut Vec<String>,
) -> LocalBoxFuture<'a, ()> {
    if random.random_bool(0.5) {
        strays.extend(world.purge_queues());
    }
    strays.shuffle(random);
    let batch = strays.split_off(strays.len().saturating_sub(random.random_range(0..=10)));
    batch.iter().for_each(|message| chaos.state().ledger.excuse(Some(message)));
    let invoke = |_| {
        let (sender, batch) = (world.another_sender(random.random_range(-8..=8)), sqs_event(&batch));
        tokio::spawn(async move { sender.handle(batch).await })
    };
    join_all((0..2).filter(|_| !batch.is_empty()).map(invoke))
        .map(|ended| ended.into_iter().for_each(|one| _ = one.unwrap()))
        .boxed_local()
}

/// Has a user pause, resume, replay, ping or delete. The answer may be any, as faults strike this too.
pub(super) fn meddle<'a>(
    random: &mut StdRng,
    subscribers: &'a mut [Subscriber],
    api: &Client,
    may_delete: bool,
) -> LocalBoxFuture<'a, ()> {
    let index = random.random_range(0..subscribers.len() - 1);
    let (subscriber, none) = (&mut subscribers[index], Value::Null);
    let (method, action, body) = match random.random_range(0..20) {
        0..3 => ("PATCH", "", json!({"active": false})),
        3..10 => ("PATCH", "", json!({"active": true})),
        10..14 => ("POST", "/replay", json!({"since": "2020-01-01"})),
        14 => ("POST", "/ping", json!({})),
        15..18 if may_delete && subscriber.account == LEAVING => ("DELETE", "", none),
        15 if may_delete && index == 0 => ("DELETE", "", none),
        _ => ("GET", "/deliveries", none),
    };
    subscriber.is_deleted |= method == "DELETE";
    let (hook, api) = (&subscriber.hook, api.for_account(subscriber.account));
    let is_leaving = subscriber.account == LEAVING && method == "DELETE";
    let path = if is_leaving { format!("/v1/accounts/{LEAVING}") } else { format!("{}{action}", hook.path) };
    // A double click.
    let clicks = if random.random_bool(0.3) { 2 } else { 1 };
    async move { _ = join_all((0..clicks).map(|_| api.send(method, &path, body.to_string()))).await }.boxed_local()
}

impl Subscriber {
    fn new(account: &'static str, hook: Hook, failure_rate: f64, seed: u64) -> Self {
        let (taken, failure_rate) = (Arc::new(Mutex::new(HashSet::new())), Arc::new(Mutex::new(failure_rate)));
        let (mut random, noted, rate) = (StdRng::seed_from_u64(seed), taken.clone(), failure_rate.clone());
        hook.script(move |request| match random.random_range(0..60) {
            _ if !random.random_bool(*rate.lock().unwrap()) => {
                noted.lock().unwrap().extend(request.json()["data"]["serial"].as_u64());
                match random.random_range(0..6) {
                    0 => Answer::untidy(200, "Set-Cookie: a=\x01"),
                    1 => Answer::from(200).after(Duration::from_millis(40)),
                    _ => 200.into(),
                }
            }
            0 => Answer::Hang,
            1..10 => Answer::HangUp,
            10..20 => Answer::untidy(500, "X-Folded: a\r\n b").after(Duration::from_millis(40)),
            20..45 => Answer::body(WITH_PAGE, &error_page(request.header("webhook-id"))),
            _ => 500.into(),
        });
        Self { account, hook, taken, failure_rate, is_deleted: false }
    }
}
