//! A whole Surehook with one account, and a subscription as a test sees it.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use surehook_core::counts::hour::Hour;
use surehook_local::Local;
use surehook_local::options::Options;
use surehook_service::settings::environment::Environment;
use surehook_service::settings::generated::Settings;
use surehook_store::clock::{Clock, SystemClock};
use tempfile::TempDir;

use crate::{Answer, Authority, Client, Dns, Endpoint, Faults, Time, minutes, text};

pub const ACCOUNT: &str = "acme";
pub const SECRET: &str = "whsec_c3VyZWhvb2sgdGVzdCBzZWNyZXQgbnVtYmVyIDE=";
pub const ADMIN_KEY: &str = "test-admin-key";

/// What a world is started with.
pub struct Setup {
    pub options: Options,
    data: TempDir,
    dns: Arc<Dns>,
    faults: Arc<Faults>,
}

impl Setup {
    /// `variables` are settings by their environment names.
    pub fn new(variables: &[(&str, &str)]) -> Self {
        let defaults = [
            ("SUREHOOK_ALLOW_LOOPBACK", "true"),
            ("SUREHOOK_MAIL_FROM", "hooks@operator.test"),
            ("SUREHOOK_OPERATOR_EMAIL", "oncall@operator.test"),
        ];
        let variables: HashMap<&str, &str> = defaults.iter().chain(variables).copied().collect();
        let settings = Settings::read(Environment(&|name| variables.get(name).map(ToString::to_string))).unwrap();
        let (data, dns, faults) = (TempDir::new().unwrap(), Arc::new(Dns::default()), Arc::new(Faults::default()));
        let mut options = Options::new("127.0.0.1:0".parse().unwrap(), data.path().to_owned(), settings);
        options.admin_key = Some(ADMIN_KEY.to_owned());
        options.resolver = dns.clone();
        options.interference = Some(faults.clone());
        options.egress.extra_roots = Authority::trusted().pem().into();
        // A busy machine must not fail a call.
        options.call_timeout = Duration::from_secs(60);
        // So that a test knows when its first hour ends, and is counted.
        options.frozen_at = Some(Hour::of(SystemClock.now()).start());
        Self { options, data, dns, faults }
    }

    /// So that a test of a hanging endpoint does not take ten seconds an attempt.
    pub fn impatient(mut self) -> Self {
        self.options.egress.usual_timeout = Duration::from_millis(1500);
        self
    }

    pub fn receiving(mut self, sources: &Value) -> Self {
        let path = self.data.path().join("sources.json");
        std::fs::write(&path, sources.to_string()).unwrap();
        self.options.sources = Some(path);
        self
    }

    pub async fn start(self) -> World {
        let local = Local::start(self.options.clone()).await.unwrap();
        let api = Client::new(&local.url).with_key(ADMIN_KEY).for_account(ACCOUNT);
        api.put(&format!("/v1/accounts/{ACCOUNT}"), json!({})).await;
        World { api, local, dns: self.dns.clone(), faults: self.faults.clone(), setup: self }
    }
}

/// It derefs to a client with the admin key that acts for [`ACCOUNT`].
pub struct World {
    pub api: Client,
    pub local: Local,
    pub dns: Arc<Dns>,
    pub faults: Arc<Faults>,
    pub setup: Setup,
}

impl Deref for World {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.api
    }
}

impl World {
    pub async fn new() -> Self {
        Setup::new(&[]).start().await
    }

    pub async fn with_policy(policy: impl Into<Value>) -> Self {
        let world = Self::new().await;
        world.set_policy(policy).await;
        world
    }

    pub async fn set_policy(&self, policy: impl Into<Value>) {
        self.put(&format!("/v1/accounts/{ACCOUNT}"), json!({"policy": policy.into()})).await.expect(200);
    }

    /// Stops dead, and starts again on the same data and the same address.
    pub async fn restart(self) -> Self {
        let Self { local, mut setup, api, .. } = self;
        local.stop().await;
        setup.options.listen = api.url.trim_start_matches("http://").parse().unwrap();
        setup.start().await
    }

    pub fn now(&self) -> Time {
        self.local.sender.cx.now()
    }

    pub async fn settle(&self) {
        self.advance(Duration::ZERO).await;
    }

    pub async fn usage(&self, what: &str) -> f64 {
        self.get("/dev/usage").await.expect(200)[what].as_f64().unwrap()
    }

    /// The sender stops being triggered, or starts again.
    pub fn pause_sender(&self, paused: bool) {
        self.local.queues.iter().for_each(|queue| queue.pause(paused));
    }

    pub fn purge_queues(&self) -> Vec<String> {
        self.local.queues.iter().flat_map(|queue| queue.purge()).collect()
    }

    pub fn messages_sent(&self) -> u64 {
        self.local.queues.iter().map(|queue| queue.sent()).sum()
    }

    pub fn dead_letters(&self) -> Vec<String> {
        self.local.queues.iter().flat_map(|queue| queue.dead_letters()).collect()
    }

    pub fn emails(&self) -> Vec<String> {
        let files = std::fs::read_dir(self.setup.data.path().join("outbox")).into_iter().flatten();
        files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap().replace("=\r\n", "")).collect()
    }

    /// A client with a new account key.
    pub async fn key(&self, account: &str, fields: Value) -> Client {
        self.with_key(text(&self.post(&format!("/v1/accounts/{account}/keys"), fields).await.expect(201)["key"]))
    }

    /// A subscription that was off while `count` events were published, and their ids.
    pub async fn subscribe_after_missing(&self, count: usize) -> (Hook, Vec<String>) {
        let hook = self.subscribe(200).await;
        hook.set_active(false).await;
        let ids = self.publish_many(ACCOUNT, "e", count).await;
        hook.set_active(true).await;
        self.advance(minutes(1)).await;
        assert_eq!(hook.count(), 0);
        (hook, ids)
    }

    pub async fn publish(&self, kind: &str) -> String {
        self.publish_data(kind, json!({"n": 1})).await
    }

    /// Returns the event's id once its first attempts are over.
    pub async fn publish_data(&self, kind: &str, data: Value) -> String {
        let accepted =
            self.post("/v1/events", json!({"account": ACCOUNT, "type": kind, "data": data})).await.expect(202);
        self.settle().await;
        text(&accepted["id"]).to_owned()
    }
}

impl Client {
    /// A client that acts for a new account.
    pub async fn other_account(&self, id: &str) -> Client {
        self.put(&format!("/v1/accounts/{id}"), json!({})).await.expect(201);
        self.for_account(id)
    }

    pub async fn subscribe(&self, answer: impl Into<Answer>) -> Hook {
        self.subscribe_with(Endpoint::answering(answer).await, json!({})).await
    }

    /// Its endpoint answers 200.
    pub async fn hook_with(&self, fields: Value) -> Hook {
        self.subscribe_with(Endpoint::answering(200).await, fields).await
    }

    /// `fields` may replace the URL.
    pub async fn subscribe_with(&self, endpoint: Endpoint, mut fields: Value) -> Hook {
        fields.as_object_mut().unwrap().entry("url").or_insert(endpoint.url().into());
        let created = self.post("/v1/webhooks", fields).await.expect(201);
        let (id, secret) = (text(&created["id"]).to_owned(), text(&created["secret"]).to_owned());
        Hook { path: format!("/v1/webhooks/{id}"), id, secret, endpoint, api: self.clone() }
    }

    /// Publishes events with the ids `{prefix}-00000` and on, and returns those without waiting.
    pub async fn publish_many(&self, account: &str, prefix: &str, count: usize) -> Vec<String> {
        self.publish_like(json!({"account": account, "type": "order.paid"}), prefix, count).await
    }
}

/// A subscription. It derefs to its endpoint.
pub struct Hook {
    pub id: String,
    pub path: String,
    pub secret: String,
    pub endpoint: Endpoint,
    pub api: Client,
}

impl Deref for Hook {
    type Target = Endpoint;

    fn deref(&self) -> &Endpoint {
        &self.endpoint
    }
}

impl Hook {
    pub async fn fetch(&self) -> Value {
        self.api.get(&self.path).await.expect(200)
    }

    pub async fn set_active(&self, active: bool) -> Value {
        self.api.patch(&self.path, json!({"active": active})).await.expect(200)
    }

    pub async fn call(&self, action: &str, body: Value) -> crate::Reply {
        self.api.post(&format!("{}/{action}", self.path), body).await
    }

    pub async fn missing(&self) -> Value {
        self.api.get(&format!("{}/missing", self.path)).await.expect(200)
    }

    /// Newest first.
    pub async fn log(&self) -> Vec<Value> {
        self.api.list(&format!("{}/deliveries?limit=200", self.path)).await
    }

    pub async fn log_of(&self, status: &str) -> Vec<Value> {
        self.api.list(&format!("{}/deliveries?limit=200&status={status}", self.path)).await
    }

    pub async fn newest(&self) -> Value {
        self.api.get(&format!("{}/deliveries?limit=1", self.path)).await.expect(200)["data"][0].take()
    }

    /// Those of the newest row.
    pub async fn attempts(&self) -> Vec<Value> {
        self.api.list(&format!("{}/deliveries/{}/attempts", self.path, text(&self.newest().await["id"]))).await
    }

    /// Starts a bulk replay, of everything unless `fields` say otherwise, and returns its path.
    pub async fn start_replay(&self, mut fields: Value) -> String {
        if fields.get("eventIds").is_none() {
            fields.as_object_mut().unwrap().entry("since").or_insert("2020-01-01".into());
        }
        format!("/v1/replays/{}", text(&self.call("replay", fields).await.expect(202)["id"]))
    }

    /// Runs a bulk replay to its end, and returns the ids of the events that it brought.
    pub async fn replay(&self, fields: Value) -> Vec<String> {
        self.take();
        let path = self.start_replay(fields).await;
        self.api.advance(Duration::ZERO).await;
        let (replay, ids) = (self.api.get(&path).await.expect(200), self.take_ids());
        assert_eq!((text(&replay["status"]), &replay["queued"]), ("done", &json!(ids.len())));
        ids
    }
}
