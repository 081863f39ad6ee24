//! What must hold once the faults have stopped and everything has run its course.

use std::sync::Mutex;

use serde_json::{Value, json};
use surehook_core::value::ids::Tenant;

use super::duplicates::Subject;
use super::stalls::Stall;
use super::story::{BRIEF, BUSY, Event, LEAVING, Story, Subscriber, TRIMMED, publish};
use crate::{days, minutes};
use crate::{hours, text};

impl Story {
    pub(super) async fn judge(mut self) {
        self.chaos.state().rate = 0.0;
        // Such a publish can have left rows that nothing leads to until its repeat.
        let stalled =
            self.outcomes.unanswered.extract_if(.., |event| event.id.starts_with(Stall::TAG)).collect::<Vec<_>>();
        for event in stalled {
            publish(&self.world, vec![event], &Mutex::new(&mut self.outcomes)).await;
        }
        let Self { world, chaos, subscribers, webhooks, .. } = &self;
        world.delete(&format!("/v1/accounts/{LEAVING}")).await;
        self.lift_holds().await;
        super::imports::judge(world).await;
        world.advance(hours(6)).await;
        self.finish_jobs().await;
        assert_eq!(chaos.state().ledger.pending(), 0, "deliveries stayed pending");
        self.svix.judge(world, &self.on_call).await;
        self.owner.judge(world, &self.on_call).await;

        let surviving =
            || subscribers.iter().filter(|subscriber| !subscriber.is_deleted && subscriber.account != LEAVING);
        let mut replays = Vec::new();
        for subscriber in surviving() {
            for event in self.never_taken_by(subscriber) {
                assert_ne!(subscriber.account, BRIEF, "{} was lost", event.id);
                // A row that was trimmed shows no more, but the replay below must still find it.
                let found = subscriber.hook.api.get(&format!("/v1/events/{}/deliveries", event.id)).await.expect(200);
                let rows =
                    found["data"].as_array().unwrap().iter().filter(|row| row["webhookId"] == subscriber.hook.id);
                let statuses: Vec<_> = rows.map(|row| &row["status"]).collect();
                let was_skipped = found["skipped"].as_array().unwrap().contains(&json!(subscriber.hook.id));
                let is_shown = was_skipped || !statuses.is_empty() || subscriber.account == TRIMMED;
                assert!(
                    is_shown && statuses.iter().all(|status| *status == "failed"),
                    "{} was lost: {found}",
                    event.id
                );
            }
            *subscriber.failure_rate.lock().unwrap() = 0.0;
            subscriber.hook.set_active(true).await;
            replays.push(subscriber.hook.start_replay(json!({})).await);
        }
        world.advance(hours(1)).await;
        self.finish_jobs().await;
        for (subscriber, replay) in surviving().zip(replays) {
            let left: Vec<_> = self.never_taken_by(subscriber).iter().map(|event| &event.id).collect();
            let Subscriber { account, hook, .. } = subscriber;
            assert!(
                left.is_empty(),
                "a replay for {account} did not bring {left:?}: {} {}",
                hook.fetch().await,
                hook.api.get(&replay).await.text
            );
        }

        for subscriber in subscribers {
            for request in subscriber.hook.received() {
                let account = &request.json()["data"]["account"];
                let is_its_own = request.was_signed_with(&subscriber.hook.secret)
                    && (account.is_null() || account == subscriber.account);
                assert!(is_its_own, "an event crossed accounts: {}", request.body);
            }
        }

        self.judge_lists(surviving()).await;
        webhooks.judge(world, self.is_calm).await;
        self.judge_the_sweepers_work().await;
        self.judge_recalls();
        self.judge_notices();
        self.judge_purge().await;
        let state = chaos.state();
        assert_eq!(state.ledger.duplicates.unexplained(surviving().flat_map(requests_to)), [], "duplicates");
        let woken_twice = state.ledger.first_messages.iter().find(|(_, sent)| **sent > 1 && self.is_calm);
        assert_eq!(woken_twice, None, "two calls completed one publish");
        assert_eq!((&state.ledger.breaches, state.ledger.pending()), (&Vec::new(), 0));
    }

    /// A replay into the log of [`TRIMMED`] can wait a quarter of an hour for each three events. No other job may be
    /// slow.
    async fn finish_jobs(&self) {
        // A purge waits for 14 days, and `judge_purge` sees to that.
        let is_job = |item: &Value| item["due"]["S"] == "jobs" && !text(&item["sk"]["S"]).starts_with("purge#");
        let jobs = || Vec::from_iter(self.world.items_with("due").into_iter().filter(is_job));
        let mut was_waiting = false;
        for _ in 0..48 {
            let is_waiting = jobs().iter().any(|job| job["account"]["S"] == TRIMMED);
            // The hour after the last is for its deliveries.
            if !std::mem::replace(&mut was_waiting, is_waiting) && !is_waiting {
                break;
            }
            self.world.advance(hours(1)).await;
        }
        assert_eq!(jobs().first(), None, "a job is not over");
    }

    async fn judge_the_sweepers_work(&self) {
        let trimmed = self.world.for_account(TRIMMED).list("/v1/deliveries").await;
        assert!(trimmed.len() <= 1, "a log is past keepFinished: {trimmed:?}");
        let items = self.world.items_with("pk");
        let accounts = items.iter().filter(|item| item["pk"]["S"] == "accounts");
        let tenants: Vec<&str> = accounts.map(|one| text(&one["tenant"]["S"])).collect();
        let is_orphan = |item: &&Value| {
            let in_key = text(&item["pk"]["S"]).split('#').nth(1).filter(|part| part.parse::<Tenant>().is_ok());
            let tenant = item["tenant"]["S"].as_str().or(in_key.filter(|part| part.bytes().any(|digit| digit != b'0')));
            tenant.is_some_and(|tenant| !tenants.contains(&tenant))
        };
        // Nothing leads to what a publish wrote that died before its first row. That is left to its TTL.
        let ledger = &self.chaos.state().ledger;
        let is_out_of_reach = |item: &&Value| {
            let seq = item["seq"]["S"].as_str().or(item["listed"]["M"]["eventSeq"]["S"].as_str());
            seq.is_some_and(|seq| !ledger.leads_to(seq))
        };
        let left = items.iter().filter(is_orphan).find(|item| !is_out_of_reach(item));
        assert_eq!(left, None, "an account was not erased");
    }

    /// The last step of a run: once a retention has been short for 14 days, what it hides must be gone.
    async fn judge_purge(&self) {
        let Self { world, chaos, .. } = self;
        world.put(&format!("/v1/accounts/{BUSY}"), json!({"policy": {"retention": 60}})).await.expect(200);
        let account = world.items_with("adminEmails").into_iter().find(|one| one["id"]["S"] == BUSY).unwrap();
        world.advance(days(14)).await;
        chaos.state().rate = if self.is_calm { 0.0 } else { 0.01 };
        world.advance(minutes(10)).await;
        chaos.state().rate = 0.0;
        world.advance(days(2)).await;

        let is_its_own = |item: &&Value| text(&item["pk"]["S"]).contains(text(&account["tenant"]["S"]));
        let (items, state) = (world.items_with("pk"), chaos.state());
        let is_reachable = |item: &&Value| item["seq"]["S"].as_str().is_some_and(|seq| state.ledger.leads_to(seq));
        let is_of_an_event = |item: &&Value| ["eventSeq", "lines", "answers"].iter().any(|name| item[name].is_object());
        let left = items.iter().filter(is_its_own).find(|item| is_reachable(item) || is_of_an_event(item));
        assert_eq!(left, None, "a purge left something");
    }

    /// But for those that were recalled or canceled.
    fn never_taken_by(&self, subscriber: &Subscriber) -> Vec<&Event> {
        let (accepted, taken) = (&self.outcomes.accepted, subscriber.taken.lock().unwrap());
        let recalled = self.recalled();
        let is_owed = |event: &&Event| !recalled.contains(&event.id) && !self.on_call.may_have_canceled(&event.id);
        let own = accepted.iter().filter(|event| event.account == subscriber.account);
        own.filter(is_owed).filter(|event| !taken.contains(&event.serial)).collect()
    }
}

fn requests_to(subscriber: &Subscriber) -> impl Iterator<Item = Subject> {
    subscriber.hook.received().into_iter().map(|request| Subject {
        account: subscriber.account.into(),
        subscription: subscriber.hook.id.clone(),
        event: request.header("webhook-id").into(),
    })
}
