//! What busy accounts add to a run, and what must hold of their markers, shards, blocks and archives.

use std::collections::HashSet;
use std::sync::Mutex;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use serde_json::{Value, json};
use surehook_core::value::ids::DeliveryId;

use super::markers::Markers;
use super::steered::number;
use super::story::{BUSY, LEAVING, Story, Subscriber};
use crate::{Client, Hook, World, each, text};

/// What a failure's page is answered with, and nothing else.
pub(super) const WITH_PAGE: u16 = 502;

/// Follows the feed of [`BUSY`] by its mark.
#[derive(Default)]
pub(super) struct Follower(Mutex<(Option<String>, HashSet<String>)>);

impl Follower {
    /// False if a page was refused.
    pub(super) async fn catch_up(&self, api: &Client) -> bool {
        let (since, mut cursor) = (self.0.lock().unwrap().0.clone().unwrap_or("2020-01-01".into()), String::new());
        loop {
            let path = format!("/v1/events?limit=7&updated_since={since}&cursor={cursor}");
            let reply = api.for_account(BUSY).get(&path).await;
            let (Some(events), (mark, seen)) = (reply.json["data"].as_array(), &mut *self.0.lock().unwrap()) else {
                return false;
            };
            seen.extend(each(events, "id").into_iter().map(String::from));
            let Some(next) = reply.json["nextCursor"].as_str() else {
                *mark = Some(text(&reply.json["highWaterMark"]).into());
                return true;
            };
            cursor = next.into();
        }
    }
}

/// A subscription of [`BUSY`] that is changed, and must get the very next event.
pub(super) struct Probe(Hook);

impl Probe {
    pub(super) async fn new(api: &Client) -> Self {
        Self(api.for_account(BUSY).hook_with(json!({"events": ["none"]})).await)
    }

    /// `editor` may be another version's API. A publish races the change.
    pub(super) fn act<'a>(&'a self, world: &'a World, editor: &'a Client, kind: String) -> LocalBoxFuture<'a, ()> {
        let publish = move |kind: &str| world.post("/v1/events", json!({"account": BUSY, "type": kind, "data": {}}));
        async move {
            let editor = editor.for_account(BUSY);
            // So that the racing one finds the subscriptions remembered, and the account's copy to be renewed.
            publish("other").await;
            world.put(&format!("/v1/accounts/{BUSY}"), json!({"name": kind})).await;
            let (_, changed) = tokio::join!(publish("other"), editor.patch(&self.0.path, json!({"events": [kind]})));
            let published = publish(&kind).await;
            if changed.status == 200 && published.status == 202 {
                let path = format!("/v1/events/{}/deliveries", text(&published.json["id"]));
                let found = world.for_account(BUSY).get(&path).await;
                assert!(
                    found.status != 200 || found.text.contains(&self.0.id),
                    "a change did not apply to the next publish"
                );
            }
        }
        .boxed_local()
    }
}

pub(super) fn id_of(row: &Value) -> DeliveryId {
    text(&row["id"]["S"]).parse().unwrap()
}

impl Story {
    /// Call when no call is under way. It finds a row that nothing leads to, even if its message is not lost.
    pub(super) fn judge_markers(&self) {
        let (items, unanswered) = (self.world.items_with("tenant"), &self.outcomes.unanswered);
        let markers = Markers::among(&items);
        let is_waiting = |row: &&Value| row["state"]["M"]["pending"].is_object() && row["account"]["S"] != LEAVING;
        for row in items.iter().filter(is_waiting) {
            let is_accepted = unanswered.iter().all(|event| row["event"]["S"] != event.id);
            assert!(!is_accepted || markers.can_be_rescued(row), "nothing leads to the row of {}", row["event"]);
        }
    }

    pub(super) async fn judge_lists(&self, subscribers: impl Iterator<Item = &Subscriber>) {
        assert!(self.follower.catch_up(&self.world).await);
        let (seen, recalled) = (self.follower.0.lock().unwrap().1.clone(), self.recalled());
        for event in self.outcomes.accepted.iter().filter(|event| event.account == BUSY) {
            assert!(seen.contains(&event.id) || recalled.contains(&event.id), "the feed left out {}", event.id);
        }

        let rows = self.world.items_with("wake");
        for Subscriber { account, hook, .. } in subscribers.filter(|one| ["acme", BUSY].contains(&one.account)) {
            let own = rows.iter().filter(|row| row["account"]["S"] == *account && row["subscription"]["S"] == hook.id);
            let mut stored: Vec<String> = own.clone().map(|row| id_of(row).to_string()).collect();
            stored.sort_by(|a, b| b.cmp(a));
            assert_eq!(
                each(&hook.api.list(&format!("{}/deliveries?limit=11", hook.path)).await, "id"),
                stored,
                "a log"
            );
            for row in own.filter(|row| row["filed"].is_object()) {
                judge_attempts(hook, row).await;
            }
        }
    }
}

async fn judge_attempts(hook: &Hook, row: &Value) {
    let attempts = hook.api.list(&format!("/v1/deliveries/{}/attempts", id_of(row))).await;
    let made = number(&row["attempts"]["L"].as_array().unwrap().last().unwrap()["M"]["number"]).unwrap();
    assert!(attempts.iter().map(|one| &one["number"]).eq(&Vec::from_iter(1..=made)), "attempts: {attempts:?}");
    for attempt in attempts.iter().filter(|attempt| attempt["responseStatus"] == WITH_PAGE) {
        let is_shown = attempt["responseBody"].as_str().is_some_and(|page| page.contains(text(&row["event"]["S"])));
        assert_eq!(is_shown, row["erased"].is_null(), "an answer is lost, or was not erased: {attempt}");
    }
}
