//! What must hold once the faults have stopped and everything has run its course.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde_json::json;
use surehook_core::value::ids::Tenant;
use surehook_store::db::value::Attributes;

use crate::simulation::cloud::stall::Stall;
use crate::simulation::fields::Fields;
use crate::simulation::report::describe;
use crate::simulation::story::publishing::{Event, judge_ingest};
use crate::simulation::story::subscribers::Subscriber;
use crate::simulation::story::{BRIEF, BUSY, LEAVING, Story, TRIMMED, imports};
use crate::{days, hours, minutes};

/// Fails with `why` if there is an `item`.
#[track_caller]
fn expect_none(item: Option<&Arc<Attributes>>, why: &str) {
    if let Some(item) = item {
        panic!("{why}: {}", describe::item(item));
    }
}

impl Story {
    pub(crate) async fn judge(self) {
        let Self { stack, publishers, .. } = &self;
        let cloud = &stack.cloud;
        stack.heading("the faults stop");
        cloud.state().faults.end(&cloud.mix);
        // Such a publish can have left rows that nothing leads to until its repeat.
        for event in publishers.unanswered.take().into_iter().filter(|event| event.id.starts_with(Stall::TAG)) {
            publishers.publish(stack, vec![event]).await;
        }
        stack.delete(&format!("/v1/accounts/{LEAVING}")).await;
        self.lift_holds().await;
        imports::judge(stack).await;
        stack.functions.skips_idle_runs.store(true, Ordering::Relaxed);
        stack.advance(hours(6)).await;
        self.judge_work_is_over();
        judge_ingest(stack);
        self.svix.judge(stack, &self.on_call).await;
        self.owner.judge(stack, &self.on_call).await;
        self.engineers.judge(stack).await;

        self.judge_nothing_is_lost().await;
        self.judge_accounts_are_apart();
        self.judge_lists().await;
        self.vendors.judge(stack).await;
        self.batches.judge(stack).await;
        self.reused_signatures.judge(stack);
        self.judge_the_sweepers_work().await;
        self.judge_recalls();
        self.judge_notices();
        self.judge_large_events();
        self.judge_purge().await;
        self.judge_large_events();
        self.judge_counts().await;

        self.judge_work_is_over();
        let state = cloud.state();
        assert_eq!(
            state
                .ledger
                .duplicates
                .unexplained(self.surviving().flat_map(Subscriber::requests).chain(self.batches.requests())),
            [],
            "sent twice without a fault"
        );
        let woken_twice = state.ledger.first_messages.iter().find(|(_, sent)| **sent > 1 && cloud.mix.is_calm);
        assert_eq!(woken_twice, None, "two calls completed one publish");
    }

    pub(super) fn surviving(&self) -> impl Iterator<Item = &Subscriber> {
        self.subscribers.iter().filter(|subscriber| !subscriber.is_deleted && subscriber.account != LEAVING)
    }

    fn judge_work_is_over(&self) {
        // A purge waits for 14 days, and `judge_purge` sees to that.
        let is_job = |item: &&Arc<Attributes>| item.text("due") == "jobs" && !item.text("sk").starts_with("purge#");
        expect_none(self.stack.items_with("due").iter().find(is_job), "a job is not over");
        expect_none(self.stack.items_with("state.pending").first(), "a delivery stayed pending");
    }

    /// What has not arrived must show as failed, and a replay must bring it within an hour.
    async fn judge_nothing_is_lost(&self) {
        self.stack.heading("each subscription replays what it lacks");
        let mut replays = Vec::new();
        for subscriber in self.surviving() {
            let Subscriber { account, hook, .. } = subscriber;
            for Event { id, .. } in self.never_taken_by(subscriber) {
                assert_ne!(*account, BRIEF, "{id} was lost");
                // A row that was trimmed shows no more, but the replay below must still find it.
                let found = hook.api.get(&format!("/v1/events/{id}/deliveries")).await.expect(200);
                let rows = found["data"].as_array().unwrap().iter().filter(|row| row["webhookId"] == hook.id);
                let statuses = Vec::from_iter(rows.map(|row| &row["status"]));
                let was_skipped = found["skipped"].as_array().unwrap().contains(&json!(hook.id));
                let is_shown = was_skipped || !statuses.is_empty() || *account == TRIMMED;
                assert!(is_shown && statuses.iter().all(|status| *status == "failed"), "{id} was lost: {found}");
            }
            *subscriber.failure_rate.lock().unwrap() = 0.0;
            hook.set_active(true).await;
            replays.push(hook.start_replay(json!({})).await);
        }

        self.stack.advance(hours(1)).await;
        self.judge_work_is_over();
        for (subscriber, replay) in self.surviving().zip(replays) {
            let left = Vec::from_iter(self.never_taken_by(subscriber).into_iter().map(|event| event.id));
            let Subscriber { account, hook, .. } = subscriber;
            assert!(
                left.is_empty(),
                "a replay for {account}/{} did not bring {left:?}: {}",
                hook.id,
                hook.api.get(&replay).await.text
            );
        }
    }

    fn judge_accounts_are_apart(&self) {
        for Subscriber { account, hook, .. } in &self.subscribers {
            hook.read_each(|request| {
                let named = &request.json()["data"]["account"];
                let is_its_own = request.was_signed_with(&hook.secret) && (named.is_null() || named == account);
                assert!(is_its_own, "an event crossed accounts: {}", request.body);
            });
        }
    }

    async fn judge_the_sweepers_work(&self) {
        let trimmed = self.stack.for_account(TRIMMED).list("/v1/deliveries").await;
        assert!(trimmed.len() <= 1, "a log is past keepFinished: {trimmed:?}");

        let items = self.stack.items_with("pk");
        let tenants =
            Vec::from_iter(items.iter().filter(|item| item.text("pk") == "accounts").map(|one| one.text("tenant")));
        let is_orphan = |item: &&Arc<Attributes>| {
            let in_key = item.text("pk").split('#').nth(1).filter(|part| part.parse::<Tenant>().is_ok());
            let in_key = in_key.filter(|part| part.bytes().any(|digit| digit != b'0'));
            let tenant = item.has("tenant").then(|| item.text("tenant")).or(in_key);
            tenant.is_some_and(|tenant| !tenants.contains(&tenant))
        };
        // Nothing leads to what a publish wrote that died before its first row. That is left to its TTL.
        let state = self.stack.cloud.state();
        let is_out_of_reach = |item: &Attributes| {
            let seq = ["seq", "listed.eventSeq"].into_iter().find(|path| item.has(path));
            seq.is_some_and(|path| !state.ledger.leads_to(item.text(path)))
        };
        expect_none(items.iter().filter(is_orphan).find(|item| !is_out_of_reach(item)), "an account was not erased");
    }

    /// The last step of a run: once a retention has been short for 14 days, what it hides must be gone.
    async fn judge_purge(&self) {
        let (stack, cloud) = (&self.stack, &self.stack.cloud);
        stack.heading("an account's retention is shortened");
        stack.put(&format!("/v1/accounts/{BUSY}"), json!({"policy": {"retention": 60}})).await.expect(200);
        let account = stack.items_with("adminEmails").into_iter().find(|one| one.text("id") == BUSY).unwrap();
        stack.advance(days(14)).await;
        cloud.state().faults.begin(&cloud.mix);
        stack.advance(minutes(10)).await;
        cloud.state().faults.end(&cloud.mix);
        stack.advance(days(2)).await;

        let items = stack.items_with("pk");
        let state = cloud.state();
        let mut its_own = items.iter().filter(|item| item.text("pk").contains(account.text("tenant")));
        let is_reachable = |item: &Attributes| item.has("seq") && state.ledger.leads_to(item.text("seq"));
        let is_of_an_event = |item: &Attributes| ["eventSeq", "lines", "answers"].iter().any(|name| item.has(name));
        expect_none(its_own.find(|item| is_reachable(item) || is_of_an_event(item)), "a purge left something");
    }

    /// But for those that were recalled or canceled.
    fn never_taken_by(&self, subscriber: &Subscriber) -> Vec<Event> {
        let (accepted, taken) = (self.publishers.accepted.borrow(), subscriber.taken.lock().unwrap());
        let recalled = self.recalled();
        let is_owed = |event: &&Event| !recalled.contains(&event.id) && !self.on_call.may_have_canceled(&event.id);
        let own = accepted.iter().filter(|event| event.account == subscriber.account);
        own.filter(is_owed).filter(|event| !taken.contains(&event.serial)).cloned().collect()
    }
}
