//! What busy accounts add to a run, and what must hold of their hours, shards, blocks and archives.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use futures::FutureExt;
use serde_json::json;
use surehook_core::timing::ROUTING_MAX_AGE;
use surehook_store::db::value::Attributes;
use tokio::time::sleep;

use crate::simulation::fields::Fields;
use crate::simulation::stack::Stack;
use crate::simulation::story::subscribers::Subscriber;
use crate::simulation::story::{ACME, BUSY, LEAVING, Racer, Story, is_unanswered};
use crate::simulation::watch::stand_ins::StandIns;
use crate::{Client, Hook, Reply, each, seconds, text};

/// What a failure's page is answered with, and nothing else.
pub(super) const WITH_PAGE: u16 = 502;

/// Follows the feed of [`BUSY`] by its mark.
#[derive(Default)]
pub(super) struct Follower {
    mark: RefCell<Option<String>>,
    seen: RefCell<BTreeSet<String>>,
}

impl Follower {
    /// False if a page was refused.
    pub(super) async fn catch_up(&self, api: &Client) -> bool {
        let since = self.mark.borrow().clone().unwrap_or("2020-01-01".into());
        let mut cursor = String::new();
        loop {
            let path = format!("/v1/events?limit=7&updated_since={since}&cursor={cursor}");
            let reply = api.for_account(BUSY).get(&path).await;
            let Some(events) = reply.json["data"].as_array() else { return false };
            self.seen.borrow_mut().extend(each(events, "id").into_iter().map(String::from));
            let Some(next) = reply.json["nextCursor"].as_str() else {
                self.mark.replace(Some(text(&reply.json["highWaterMark"]).into()));
                return true;
            };
            cursor = next.into();
        }
    }

    /// Catches up every second, for `time`.
    pub(super) async fn keep_up(&self, stack: &Stack, time: Duration) {
        let until = stack.now() + time;
        while stack.now() < until {
            self.catch_up(stack).await;
            sleep(seconds(1)).await;
        }
    }
}

/// A subscription of [`BUSY`] that is changed, and must get the very next event.
pub(super) struct Probe(Hook);

async fn publish(stack: &Stack, kind: &str) -> Reply {
    stack.post("/v1/events", json!({"account": BUSY, "type": kind, "data": {}})).await
}

impl Probe {
    pub(super) async fn new(stack: &Stack, api: &Client) -> Self {
        let fields = json!({"id": "probe", "events": ["none"]});
        Self(api.for_account(BUSY).subscribe_with(stack.cloud.endpoint(200).await, fields).await)
    }

    /// `editor` may be another version's API. A publish races the change.
    pub(super) fn act<'a>(&'a self, stack: &'a Stack, editor: &'a Client, kind: String) -> Racer<'a> {
        async move {
            // So that the racing publish finds the subscriptions remembered, and the account's copy to be renewed.
            publish(stack, "other").await;
            stack.put(&format!("/v1/accounts/{BUSY}"), json!({"name": kind})).await;
            let editor = editor.for_account(BUSY);
            let (_, changed) =
                tokio::join!(publish(stack, "other"), editor.patch(&self.0.path, json!({"events": [kind]})));

            if changed.status == 200 {
                self.expect_to_get(stack, &kind, "a change did not apply to the next publish").await;
            } else if is_unanswered(changed.status) {
                sleep(ROUTING_MAX_AGE).await;
                let is_stored = stack.for_account(BUSY).get(&self.0.path).await.json["events"] == json!([kind]);
                if is_stored {
                    self.expect_to_get(stack, &kind, "a change whose call failed did not apply within 30 seconds")
                        .await;
                }
            }
        }
        .boxed_local()
    }

    async fn expect_to_get(&self, stack: &Stack, kind: &str, why: &str) {
        let published = publish(stack, kind).await;
        if published.status == 202 {
            let id = text(&published.json["id"]);
            let found = stack.for_account(BUSY).get(&format!("/v1/events/{id}/deliveries")).await;
            let is_sent =
                found.json["data"].as_array().is_none_or(|rows| each(rows, "webhookId").contains(&&*self.0.id));
            assert!(is_sent, "{id}: {why}");
        }
    }
}

impl Story {
    /// Call when no call is under way. It finds a row that nothing leads to, even if its message is not lost.
    pub(super) fn judge_rows_are_within_reach(&self) {
        let items = self.stack.items_with("tenant");
        let mut stand_ins = StandIns::default();
        items.iter().for_each(|item| stand_ins.add(item));
        let unanswered = self.publishers.unanswered.borrow();
        // The erasure of a deleted subscription leads to its rows, once it has closed their hours.
        let erasures = Vec::from_iter(items.iter().filter(|item| item.has("deletedAt") && item.has("subscription")));
        let is_being_erased = |id: &str| erasures.iter().any(|erasure| id.ends_with(erasure.text("subscription")));
        let waiting = items.iter().filter(|row| row.has("state.pending") && row.text("account") != LEAVING);
        for row in waiting.filter(|row| !is_being_erased(row.text("id"))) {
            let is_accepted = unanswered.iter().all(|event| row.text("event") != event.id);
            assert!(!is_accepted || stand_ins.can_be_rescued(row), "nothing leads to the row of {}", row.text("event"));
        }
    }

    pub(super) async fn judge_lists(&self) {
        assert!(self.follower.catch_up(&self.stack).await);
        let recalled = self.recalled();
        for event in self.publishers.accepted.borrow().iter().filter(|event| event.account == BUSY) {
            let was_seen = self.follower.seen.borrow().contains(&event.id);
            assert!(was_seen || recalled.contains(&event.id), "the feed left out {}", event.id);
        }

        let rows = self.stack.items_with("wake");
        for Subscriber { account, hook, .. } in self.surviving().filter(|one| [ACME, BUSY].contains(&one.account)) {
            let own = rows.iter().filter(|row| row.text("account") == *account && row.text("subscription") == hook.id);
            let mut stored = Vec::from_iter(own.clone().map(|row| row.text("id")));
            stored.sort_by(|a, b| b.cmp(a));
            let listed = hook.api.list(&format!("{}/deliveries?limit=11", hook.path)).await;
            assert_eq!(each(&listed, "id"), stored, "a log differs from its rows");
            for row in own.filter(|row| row.has("filed")) {
                judge_attempts(hook, row).await;
            }
        }
    }
}

async fn judge_attempts(hook: &Hook, row: &Attributes) {
    let event = row.text("event");
    let attempts = hook.api.list(&format!("/v1/deliveries/{}/attempts", row.text("id"))).await;
    let made = row.list("attempts").last().unwrap().number("number").unwrap();
    let numbers = attempts.iter().map(|one| &one["number"]);
    assert!(numbers.eq(&Vec::from_iter(1..=made)), "{event} has had {made} attempts, and lists {attempts:?}");
    for attempt in attempts.iter().filter(|attempt| attempt["responseStatus"] == WITH_PAGE) {
        let is_shown = attempt["responseBody"].as_str().is_some_and(|page| page.contains(event));
        assert_eq!(is_shown, !row.has("erased"), "an answer to {event} is lost, or was not erased: {attempt}");
    }
}
