//! Seeded histories under each preset. What is missing is worked out from what the endpoint itself has accepted.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use surehook_tests::*;

const STEPS: usize = 45;

struct History {
    world: World,
    hook: Hook,
    random: StdRng,
    retention: Duration,
    is_up: Arc<AtomicBool>,
    /// Until then, some events fail even while the others arrive.
    is_mended: Arc<AtomicBool>,
    /// Every event that the endpoint has answered 200 to.
    arrived: Arc<Mutex<Vec<String>>>,
    /// The events that matched, with their times.
    matched: BTreeMap<String, Time>,
    /// Those that were canceled, recalled or dismissed.
    unwanted: BTreeSet<String>,
    /// The type that the subscription asks for.
    asked: &'static str,
    dismissals: usize,
    steps: Vec<String>,
}

impl History {
    async fn new(policy: &Value, seed: u64) -> Self {
        let world = World::with_policy(policy.clone()).await;
        let retention =
            seconds(world.get("/v1/accounts/acme").await.json["effectivePolicy"]["retention"].as_u64().unwrap());
        let hook = world.hook_with(json!({"events": ["a"]})).await;
        let (is_up, arrived) = (Arc::new(AtomicBool::new(true)), Arc::new(Mutex::new(Vec::new())));
        let is_mended = Arc::new(AtomicBool::new(false));
        let (answers, takes_all, accepted) = (is_up.clone(), is_mended.clone(), arrived.clone());
        hook.script(move |request| {
            let id = request.header("webhook-id");
            if !answers.load(Ordering::Relaxed) || (id.starts_with("bad") && !takes_all.load(Ordering::Relaxed)) {
                return 503.into();
            }
            accepted.lock().unwrap().push(id.to_owned());
            200.into()
        });
        let (random, (matched, unwanted)) = (StdRng::seed_from_u64(seed), Default::default());
        let steps = vec![format!("{policy}, seed {seed}")];
        Self {
            world,
            hook,
            random,
            retention,
            is_up,
            is_mended,
            arrived,
            matched,
            unwanted,
            asked: "a",
            dismissals: 0,
            steps,
        }
    }

    /// The deliveries that wait, but for pings.
    async fn waiting(&self) -> Vec<Value> {
        let mut rows = self.hook.log_of("pending").await;
        rows.retain(|row| row["trigger"] != "ping");
        rows
    }

    async fn missing(&self) -> BTreeSet<String> {
        let (waiting, arrived) = (self.waiting().await, self.arrived.lock().unwrap().clone());
        let is_missing = |(id, at): &(&String, &Time)| {
            let is_on_its_way = each(&waiting, "eventId").contains(&id.as_str());
            self.world.now() < **at + self.retention
                && !arrived.contains(id)
                && !is_on_its_way
                && !self.unwanted.contains(*id)
        };
        self.matched.iter().filter(is_missing).map(|(id, _)| id.clone()).collect()
    }

    async fn check(&self) {
        let retries = self.waiting().await.iter().filter(|row| row["attempts"] != 0).count();
        let expected = json!({"missing": self.missing().await.len(), "waiting": retries, "complete": true});
        assert_eq!(self.hook.missing().await, expected, "{:#?}", self.steps);
    }

    async fn publish(&mut self) -> String {
        let (kind, amount) = (*["a", "a", "a", "b"].choose(&mut self.random).unwrap(), self.random.random_range(1..6));
        let prefix = format!("{}{}", if self.random.random_bool(0.15) { "bad" } else { "e" }, self.steps.len());
        let ids = self.world.publish_like(json!({"account": ACCOUNT, "type": kind}), &prefix, amount).await;
        if [kind, "*"].contains(&self.asked) {
            self.matched.extend(ids.into_iter().map(|id| (id, self.world.now())));
        }
        format!("publish {amount} of {kind} as {prefix}")
    }

    fn any_event(&mut self) -> Option<String> {
        Vec::from_iter(self.matched.keys().cloned()).choose(&mut self.random).cloned()
    }

    async fn act(&mut self) -> Option<String> {
        Some(match self.random.random_range(0..24) {
            0..7 => self.publish().await,
            7..10 => format!("endpoint was up: {}", self.is_up.fetch_xor(true, Ordering::Relaxed)),
            10..15 => {
                let spells = [minutes(1), minutes(12), hours(3), hours(11), hours(11), hours(60), days(9)];
                let spell = *spells.choose(&mut self.random)?;
                self.world.advance(spell).await;
                format!("quiet for {spell:?}")
            }
            15..18 => {
                let is_active = self.hook.fetch().await["active"] == true;
                self.hook.set_active(!is_active).await;
                format!("was active: {is_active}")
            }
            18 => {
                let row = self.waiting().await.choose(&mut self.random)?.clone();
                self.hook.steer(&row, "cancel").await.expect(200);
                self.unwanted.insert(text(&row["eventId"]).to_owned());
                format!("cancel {}", row["eventId"])
            }
            19 => {
                let replays = [
                    json!({"since": (self.world.now() - hours(24)).to_string()}),
                    json!({"eventIds": [self.any_event()?]}),
                ];
                let replay = replays.choose(&mut self.random)?.clone();
                format!("replay {replay}: {}", self.hook.call("replay", replay.clone()).await.status)
            }
            20 => format!(
                "recover, ping: {:?}",
                [self.hook.call("recover", json!({})).await.status, self.hook.call("ping", json!({})).await.status]
            ),
            21 => {
                self.asked = ["a", "b", "*"].choose(&mut self.random)?;
                self.world.patch(&self.hook.path, json!({"events": [self.asked]})).await.expect(200);
                format!("ask for {}", self.asked)
            }
            22 => {
                let id = self.any_event()?;
                self.world.run_job("recalls", json!({"account": ACCOUNT, "eventIds": [id]})).await;
                self.unwanted.insert(id.clone());
                format!("recall {id}")
            }
            _ if self.dismissals < 5 => {
                self.dismissals += 1;
                self.unwanted.extend(self.missing().await);
                self.world.delete(&format!("{}/missing", self.hook.path)).await.expect(204);
                "dismiss".into()
            }
            _ => return None,
        })
    }

    /// Returns how many events that brought.
    async fn recover(&mut self) -> usize {
        // Replays that are still running would send more than is missing.
        for job in self.world.list("/v1/jobs").await.iter().filter(|job| job["status"] == "running") {
            self.world.post(&format!("/v1/jobs/{}/cancel", text(&job["id"])), json!({})).await.expect(200);
        }
        self.hook.set_active(true).await;
        self.is_up.store(true, Ordering::Relaxed);
        self.is_mended.store(true, Ordering::Relaxed);
        let mut expected = Vec::from_iter(self.missing().await);
        expected.extend(each(&self.waiting().await, "eventId").into_iter().map(String::from));
        expected.sort();

        self.hook.take();
        self.hook.call("recover", json!({})).await.expect(202);
        for _ in 0..4 {
            self.world.advance(minutes(1)).await;
        }
        let mut got = self.hook.take_ids();
        got.retain(|id| !id.starts_with("evt_"));
        assert_eq!(got, expected, "{:#?}", self.steps);
        assert_eq!(self.hook.missing().await, json!({"missing": 0, "waiting": 0, "complete": true}));
        expected.len()
    }
}

/// `SEEDS=0..200` runs more.
async fn run_under(policy: Value) {
    let seeds = std::env::var("SEEDS").unwrap_or("0..4".into());
    let (first, end) = seeds.split_once("..").unwrap();
    let mut recovered = 0;
    for seed in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        let mut history = History::new(&policy, seed).await;
        while history.steps.len() < STEPS {
            let Some(step) = history.act().await else { continue };
            history.steps.push(step);
            history.world.advance(seconds(1)).await;
            // A count narrows the gap too. In every other history only the sweeper does, for most of the time.
            if seed % 2 == 0 || history.steps.len().is_multiple_of(8) {
                history.check().await;
            }
        }
        history.check().await;
        recovered += history.recover().await;
    }
    assert!(recovered > 0, "no history left anything to recover");
}

#[tokio::test]
async fn under_default() {
    run_under(json!("default")).await;
}

#[tokio::test]
async fn under_compact() {
    run_under(json!("compact")).await;
}

#[tokio::test]
async fn under_full() {
    run_under(json!("full")).await;
}

#[tokio::test]
async fn under_standard() {
    run_under(json!("standard")).await;
}

#[tokio::test]
async fn under_svix() {
    run_under(json!("svix")).await;
}

#[tokio::test]
async fn under_constant_trims_and_a_short_retention() {
    run_under(json!({"preset": "compact", "keepFinished": 2, "maxWaiting": 6, "retention": 4 * 86_400})).await;
}
