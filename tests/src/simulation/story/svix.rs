//! A company on Svix's API. Its calls race, die and are repeated, under the same key or a new one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use futures::future::join_all;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use surehook_store::db::value::Attributes;

use crate::simulation::fields::Fields;
use crate::simulation::mix::Random;
use crate::simulation::stack::Stack;
use crate::simulation::story::on_call::OnCall;
use crate::simulation::story::{KILLED, Racer};
use crate::{App, SvixEndpoint, each, minutes, text};

pub(super) struct SvixUser {
    app: App,
    endpoint: SvixEndpoint,
    /// The `svix-id` of each message that the endpoint answered 200 to.
    taken: Arc<Mutex<BTreeSet<String>>>,
    /// Each eventId that is known to have a message, with the ids that a 202 gave it.
    promised: Mutex<BTreeMap<String, BTreeSet<String>>>,
}

impl SvixUser {
    pub(super) async fn new(stack: &Stack, seed: u64) -> Self {
        let app = stack.new_app("svix").await;
        stack.put(&format!("/v1/accounts/{}", app.id), json!({"policy": {"retryDelays": [5, 200]}})).await.expect(200);
        let endpoint = app.endpoint_at(stack.cloud.endpoint(200).await, json!({})).await;
        let taken = Arc::new(Mutex::new(BTreeSet::new()));
        let (mut random, noted) = (Random::seed_from_u64(seed), taken.clone());
        endpoint.script(move |request| {
            let is_taken = random.random_bool(0.4);
            noted.lock().unwrap().extend(is_taken.then(|| request.header("svix-id").to_owned()));
            if is_taken { 200 } else { 500 }.into()
        });
        Self { app, endpoint, taken, promised: Mutex::default() }
    }

    /// Few names and keys, so that calls meet.
    pub(super) fn act<'a>(&'a self, stack: &'a Stack, random: &mut Random) -> Racer<'a> {
        let mut calls: Vec<Racer<'a>> = Vec::new();
        for _ in 0..random.random_range(0..4) {
            let (name, key) = (format!("n{}", random.random_range(0..4)), random.random_range(0..2));
            let (app, since) =
                (format!("/app/{}", self.app.id), json!({"since": (stack.now() - minutes(600)).to_string()}));
            let (endpoint, other) = (format!("{app}{}", self.endpoint.path), format!("n{}", random.random_range(0..4)));
            let others = [
                ("POST", format!("{endpoint}/recover"), since),
                ("PATCH", endpoint, json!({"uid": name})),
                ("POST", "/app".into(), json!({"name": "a", "uid": name})),
                ("PATCH", format!("/app/{other}"), json!({"uid": name})),
                ("DELETE", format!("/app/{name}"), Value::Null),
                ("PUT", format!("/event-type/{name}"), json!({"description": other})),
                ("DELETE", format!("/event-type/{name}?expunge={}", key == 0), Value::Null),
                ("POST", format!("/auth{app}/expire-all"), json!({})),
            ];
            let (method, path, body) = others.choose(random).unwrap().clone();
            calls.push(match random.random_range(0..6) {
                0..3 => self.create(name, key).boxed_local(),
                3 => self.expunge_an_answer().boxed_local(),
                _ => async move { _ = stack.svix().send(method, &path, body.to_string()).await }.boxed_local(),
            });
        }
        join_all(calls).map(drop).boxed_local()
    }

    async fn create(&self, name: String, key: u32) {
        let reply = self
            .app
            .keyed(&format!("{name}-{key}"))
            .try_message(json!({"eventId": name, "payload": {"key": key}}))
            .await;
        assert!([202, 409, 500, KILLED].contains(&reply.status), "{}", reply.text);
        if reply.status < 500 {
            self.promised.lock().unwrap().entry(name).or_default().extend(reply.json["id"].as_str().map(str::to_owned));
        }
    }

    async fn expunge_an_answer(&self) {
        let listed = self.app.get(&format!("/attempt{}", self.endpoint.path)).await.json;
        if let Some((message, id)) = listed["data"][0]["msgId"].as_str().zip(listed["data"][0]["id"].as_str()) {
            self.app.delete(&format!("/msg/{message}/attempt/{id}/content")).await;
        }
    }

    /// Call once the faults have stopped, and nothing waits.
    pub(super) async fn judge(&self, stack: &Stack, on_call: &OnCall) {
        let (app, path) = (&self.app, &self.endpoint.path);
        let (messages, promised) = (app.walk("/msg?limit=2").await, self.promised.lock().unwrap().clone());
        let failed = app.walk(&format!("{path}/msg?status=2")).await;
        for (name, answered) in promised {
            let listed: Vec<&str> =
                messages.iter().filter(|one| one["eventId"] == name).map(|one| text(&one["id"])).collect();
            assert!(
                listed.len() == 1 && answered.iter().all(|id| id == listed[0]),
                "{name} is {listed:?}, and was {answered:?}"
            );
            let is_accounted_for =
                self.taken.lock().unwrap().contains(listed[0]) || each(&failed, "id").contains(&listed[0]);
            assert!(is_accounted_for || on_call.may_have_canceled(listed[0]), "{name} was lost");
        }
        let rows = stack.for_account(&app.id).list("/v1/deliveries").await;
        let made: u64 = rows.iter().map(|row| row["attempts"].as_u64().unwrap()).sum();
        assert_eq!(
            app.walk(&format!("/attempt{path}?limit=2")).await.len() as u64,
            made,
            "attempts are listed twice, or not at all"
        );
        judge_entries(stack);
    }
}

/// Each alias of an account or a subscription has its entry, each event type its summary, and no other is left.
fn judge_entries(stack: &Stack) {
    let pairs = |attribute: &str, second: &str, is_meant: &dyn Fn(&Attributes) -> bool| -> BTreeSet<String> {
        let items = stack.items_with(attribute).into_iter().filter(|item| is_meant(item));
        items.map(|item| format!("{} {:?}", item.text(attribute), item.at(second))).collect()
    };
    let owners = pairs("alias", "id", &|item| !item.text("alias").is_empty());
    assert_eq!(pairs("name", "id", &|item| !item.text("of").is_empty()), owners, "aliases and their entries differ");
    let of_types = |prefix: &'static str| pairs("name", "archived", &|item| item.text("sk").starts_with(prefix));
    assert_eq!(of_types("type#"), of_types("name#"), "event types and their summaries differ");
}
