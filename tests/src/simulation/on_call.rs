//! What the engineer on call does in one run, and what must come of it.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use futures::FutureExt;
use futures::future::{LocalBoxFuture, join_all};
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};
use surehook_core::value::ids::Seq;

use super::chaos::Chaos;
use super::steered::number;
use super::story::{BRIEF, Event, Story, TRIMMED};
use crate::{Hook, World, text};

/// The notice account.
pub(super) const OPS: &str = "ops";
/// The type and the tag of the events that may be recalled.
pub(super) const WRONG: &str = "wrong";

pub(super) struct OnCall {
    /// `None` in a run without a notice account.
    pub told: Option<Hook>,
    /// Gives the notice account troubles of its own, which must not be told.
    _broken: Option<Hook>,
    asked: Mutex<Asked>,
    /// For each recalled event: how many requests there had been for it, once none was under way.
    requests_at_recall: HashMap<String, usize>,
}

#[derive(Default)]
struct Asked {
    holds: Vec<String>,
    jobs: Vec<String>,
    /// The ids of events that may have had a delivery canceled.
    canceled: HashSet<String>,
    /// The ids of events whose erasure was answered with 204.
    erased: Vec<String>,
}

impl OnCall {
    pub(super) async fn new(world: &World, has_notices: bool) -> Self {
        let (mut told, mut broken) = (None, None);
        if has_notices {
            world.put(&format!("/v1/accounts/{OPS}"), json!({"policy": {"retryDelays": [5, 5, 60, 600]}})).await;
            told = Some(world.for_account(OPS).subscribe(200).await);
            let fields = json!({"events": ["webhook.created"]});
            broken = Some(world.for_account(OPS).subscribe_with(crate::Endpoint::answering(500).await, fields).await);
        }
        Self { told, _broken: broken, asked: Mutex::default(), requests_at_recall: HashMap::new() }
    }

    /// One thing, perhaps twice at once. The answer may be any, as faults strike this too.
    pub(super) fn act<'a>(
        &'a self,
        world: &'a World,
        chaos: &Chaos,
        random: &mut StdRng,
        wrong: &[Event],
    ) -> LocalBoxFuture<'a, ()> {
        let mut asked = self.asked.lock().unwrap();
        let mut rows = chaos.state().ledger.waiting();
        rows.retain(|(account, ..)| ![BRIEF, OPS].contains(&account.as_str()));
        let (row, event) = (rows.choose(random), wrong.choose(random));
        let (account, since) = ([None, Some("acme"), Some(TRIMMED)].choose(random).unwrap(), "2020-01-01");
        let (mut client, none, mut erasing) = (world.operator(), json!({}), None);
        let (method, path, body) = match (random.random_range(0..16), row, event) {
            (0..2, ..) => {
                let kind = random.random_bool(0.5).then_some(WRONG);
                ("POST", "/v1/admin/holds".to_owned(), json!({"account": account, "type": kind}))
            }
            (2..5, ..) if !asked.holds.is_empty() => ("DELETE", asked.holds.remove(0), none),
            (5..7, ..) => {
                let mut fields = json!({"since": since, "account": account, "erase": random.random_bool(0.5)});
                fields[*["type", "tag"].choose(random).unwrap()] = WRONG.into();
                ("POST", "/v1/admin/recalls".into(), fields)
            }
            (7, _, Some(event)) => {
                (client, erasing) = (world.for_account(event.account), Some(event.id.clone()));
                ("DELETE", format!("/v1/events/{}", event.id), none)
            }
            (8..10, Some((account, event, id)), _) => {
                asked.canceled.insert(event.clone());
                client = world.for_account(account);
                ("POST", format!("/v1/deliveries/{id}/cancel"), none)
            }
            (10..13, Some((account, _, id)), _) => {
                client = world.for_account(account);
                ("POST", format!("/v1/deliveries/{id}/retry"), none)
            }
            (13, ..) if !asked.jobs.is_empty() => {
                ("POST", format!("/v1/jobs/{}/cancel", asked.jobs.pop().unwrap()), none)
            }
            _ => (
                "POST",
                "/v1/admin/replays".into(),
                json!({"since": since, "include": ["failed", "missed", "pending"]}),
            ),
        };
        if random.random_bool(0.3) {
            client = client.with("idempotency-key", &random.random::<u64>().to_string());
        }
        let clicks = if random.random_bool(0.3) { 2 } else { 1 };
        async move {
            for reply in join_all((0..clicks).map(|_| client.send(method, &path, body.to_string()))).await {
                let (mut asked, id) = (self.asked.lock().unwrap(), reply.json["id"].as_str().unwrap_or_default());
                asked.holds.extend(id.starts_with("hld_").then(|| format!("/v1/admin/holds/{id}")));
                asked.jobs.extend(id.starts_with("job_").then(|| id.to_owned()));
                asked.erased.extend(erasing.clone().filter(|_| reply.status == 204));
            }
        }
        .boxed_local()
    }

    pub(super) fn may_have_canceled(&self, event: &str) -> bool {
        self.asked.lock().unwrap().canceled.contains(event)
    }
}

impl Story {
    /// The ids of the events that are stored as recalled.
    pub(super) fn recalled(&self) -> HashSet<String> {
        self.chaos.state().ledger.steered.recalled.clone()
    }

    fn requests_for(&self, event: &str) -> usize {
        let requests = self.subscribers.iter().flat_map(|subscriber| subscriber.hook.received());
        requests.filter(|request| request.header("webhook-id") == event).count()
    }

    /// Call when no attempt is under way.
    pub(super) fn note_recalls(&mut self) {
        for event in self.recalled() {
            let requests = self.requests_for(&event);
            self.on_call.requests_at_recall.entry(event).or_insert(requests);
        }
    }

    pub(super) async fn lift_holds(&self) {
        for hold in self.world.list("/v1/admin/holds").await {
            self.world.delete(&format!("/v1/admin/holds/{}", text(&hold["id"]))).await.expect(204);
        }
    }

    pub(super) fn judge_recalls(&self) {
        for (event, requests) in &self.on_call.requests_at_recall {
            assert_eq!(self.requests_for(event), *requests, "{event} was sent after its recall");
        }
        let (items, asked) = (self.world.items_with("pk"), self.on_call.asked.lock().unwrap());
        for item in items.iter().filter(|item| item["recall"].is_object()) {
            assert_eq!(item["type"]["S"], WRONG, "a good event was recalled");
        }
        // A recall that ran to its end took every event that it means, however its publish went.
        for job in items.iter().filter(|item| item["status"]["S"] == "done" && item["dryRun"]["BOOL"] == false) {
            let (range, only) =
                (&job["work"]["M"]["recall"]["M"]["events"]["M"]["range"]["M"], &job["accounts"]["M"]["only"]);
            let Some(until) = number(&range["until"]) else { continue };
            let is_its_own = |event: &&Event| only["L"][0]["S"].as_str().is_none_or(|own| own == event.account);
            for event in self.outcomes.accepted.iter().filter(|event| event.is_wrong).filter(is_its_own) {
                let stored = items.iter().find(|item| item["sk"]["S"] == "event" && item["id"]["S"] == event.id);
                // The moved clock stands still during a round, so an event of that very time may have come later.
                let is_meant = |item: &&Value| text(&item["seq"]["S"]).parse::<Seq>().unwrap().time().millis() < until;
                let is_missed = stored.filter(is_meant).is_some_and(|item| item["recall"].is_null());
                assert!(!is_missed, "{} was missed by the recall {}", event.id, job["id"]);
            }
        }
        for event in &asked.erased {
            let its_own = items.iter().filter(|item| item["event"]["S"] == **event || item["id"]["S"] == **event);
            for item in its_own {
                let has_body =
                    item["attempts"].to_string().contains(r#""body""#) || item["filed"]["M"]["key"].is_object();
                let has_data = item["data"]["B"].as_str().is_some_and(|data| !data.is_empty());
                assert!(!has_body && !has_data && item["tags"].is_null(), "{event} was not erased: {item}");
            }
        }
    }

    pub(super) fn judge_notices(&self) {
        let Some(told) = &self.on_call.told else { return };
        let notices: HashMap<String, Value> =
            told.received().iter().map(|request| (request.header("webhook-id").to_owned(), request.json())).collect();
        let mut arrived: HashMap<(&str, String), usize> = HashMap::new();
        // One without an account is the event that any account gets about its own subscriptions.
        for notice in notices.values().filter(|notice| notice["data"].get("account").is_some()) {
            let data = &notice["data"];
            assert_ne!(data["account"], OPS, "the notice account was told about itself");
            let subject = match data["jobId"].as_str().or(data["deliveryId"].as_str()) {
                Some(id) => id.to_owned(),
                None => format!("{}/{}", text(&data["account"]), text(&data["webhookId"])),
            };
            *arrived.entry((text(&notice["type"]), subject)).or_default() += 1;
        }
        for ((kind, subject), count) in &self.chaos.state().ledger.steered.due_notices {
            assert_eq!(arrived.get(&(kind, subject.clone())).unwrap_or(&0), count, "notices {kind} about {subject}");
        }
        for gone in self.subscribers.iter().filter(|subscriber| subscriber.account == "acme") {
            let is_stored = self
                .world
                .items_with("waitingFrom")
                .iter()
                .any(|item| item["account"]["S"] == "acme" && item["id"]["S"] == gone.hook.id);
            let told = arrived.get(&("webhook.deleted", format!("acme/{}", gone.hook.id)));
            assert_eq!(told, (!is_stored).then_some(&1), "notices of the deletion of {}", gone.hook.id);
        }
    }
}
