//! The start of a run in which a release's functions and today's overlap.
//!
//! Users do only what the release could. Each call, batch of messages and sweep goes to either version. If the release
//! itself is not built, today's functions stand in for it, with the upgrade gate down.

use futures::FutureExt;
use rand::RngExt;
use serde_json::{from_value, json};
use surehook_core::upgrade_gate::FORMAT;
use surehook_service::upgrade;
use surehook_store::db::calls::Calls;
use surehook_store::db::request::{Condition, Write};
use surehook_store::queue::MAX_BATCH;

use crate::simulation::mix::pick;
use crate::simulation::stack::Stack;
use crate::simulation::stack::release::StartRelease;
use crate::simulation::story::on_call::OnCall;
use crate::simulation::story::subscribers::meddle;
use crate::simulation::story::{OPS, Story, race};
use crate::{Client, minutes, seconds};

const ROUNDS: usize = 4;

/// Makes an empty table one that the release has been running on. Returns a client of the release's API.
pub(super) async fn begin(stack: &Stack, release: Option<StartRelease>) -> Client {
    let now = json!({"N": stack.now().millis().to_string()});
    let its_own_upgrade = json!({
        "pk": {"S": format!("operator#{}", "0".repeat(24))}, "sk": {"S": "overlap#3"}, "v": {"N": "3"},
        "stamp": {"S": "0"}, "since": now, "sweptAt": now, "isOver": {"BOOL": true},
    });
    let put = Write::Put { item: from_value(its_own_upgrade).unwrap(), condition: Condition::Always, replaces: None };
    stack.functions.config.db.write(vec![put], &Calls::default()).await.remove(0).unwrap();

    let mut state = stack.cloud.state();
    state.ledger.is_upgrading = true;
    state.ledger.has_release = release.is_some();
    drop(state);
    release.map_or(stack.api.clone(), |start| stack.start_release(start))
}

impl Story {
    pub(super) async fn upgrade(mut self, old_api: &Client) -> Self {
        for round in 0..ROUNDS {
            self.stack.heading(&format!("round {round} of the upgrade"));
            self.overlapping_round(old_api, round).await;
            self.stack.advance(seconds(pick(&mut self.random, &[0, 3, 40, 130]))).await;
            self.judge_rows_are_within_reach();
        }

        // The operator now takes to what is new.
        let cloud = self.stack.cloud.clone();
        let has_notices = cloud.mix.features.notices;
        cloud.state().faults.end(&cloud.mix);
        cloud.state().ledger.is_upgrading = false;
        self.on_call = OnCall::new(&self.stack, has_notices).await;
        cloud.settle().await;
        cloud.state().ledger.steered.begin_notices();
        self.stack.redeploy(|settings| settings.notice_account = has_notices.then(|| OPS.parse().unwrap()));
        while !upgrade::all_know_format(&self.stack.cx(), FORMAT).await.unwrap() {
            self.stack.advance(minutes(5)).await;
        }
        cloud.state().ledger.has_release = false;
        cloud.state().faults.begin(&cloud.mix);
        self
    }

    async fn overlapping_round(&mut self, old_api: &Client, round: usize) {
        let Self { stack, random, subscribers, publishers, probe, follower, .. } = self;
        let (stack, is_calm) = (&*stack, stack.cloud.mix.is_calm);
        let either = |is_old: bool| if is_old { old_api } else { &stack.api };

        // The messages that are delayed come early.
        let mut messages = if random.random() { stack.purge_queues() } else { Vec::new() };
        messages.iter_mut().zip(0..).for_each(|(message, id)| message.id = id);

        let mut racers = vec![probe.act(stack, either(random.random()), format!("upgrade.{round}"))];
        let api = either(random.random());
        racers.push(meddle(random, subscribers, api, false));
        for mut events in publishers.next_calls(random) {
            events.iter_mut().for_each(|event| event.is_wrong = false);
            racers.push(publishers.publish(either(random.random()), events).boxed_local());
        }
        let following = follower.catch_up(either(random.random()));
        racers.push(following.map(move |is_read| assert!(is_read || !is_calm, "the feed failed")).boxed_local());
        racers.extend([(); 2].map(|()| stack.functions.sweep().boxed_local()));

        racers.extend(messages.chunks(MAX_BATCH).map(|batch| stack.functions.send(batch).map(drop).boxed_local()));
        race(racers, stack, random).await;
    }
}
