//! The start of a run in which a release's functions and today's overlap.
//!
//! Users do only what the release could. Each call, batch of messages and sweep goes to either version.

use std::sync::Arc;
use surehook_service::upgrade;

use aws_lambda_events::sqs::SqsEvent;
use axum::Router;
use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use rand::RngExt;
use rand::seq::IndexedRandom;
use surehook_core::upgrade_gate::FORMAT;
use surehook_store::clock::Deadline;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::on_call::OnCall;
use super::story::{Story, meddle, publish};
use crate::{ADMIN_KEY, Client, World, minutes, seconds, sqs_event};

const ROUNDS: usize = 4;

/// A release's functions, on a world's table, queues and clock.
pub struct Release {
    pub api: Router,
    pub send: Box<dyn Fn(SqsEvent) -> BoxFuture<'static, ()>>,
    pub sweep: Box<dyn Fn() -> BoxFuture<'static, ()>>,
}

pub type StartRelease = fn(&World) -> Release;

pub(super) struct Running {
    release: Release,
    pub api: Client,
    _serving: JoinSet<()>,
}

impl Running {
    pub(super) async fn new(release: Release) -> Self {
        let (listener, mut serving) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), JoinSet::new());
        let (url, router) = (format!("http://{}", listener.local_addr().unwrap()), release.api.clone());
        serving.spawn(async move { axum::serve(listener, router).await.unwrap() });
        Self { release, api: Client::new(&url).with_key(ADMIN_KEY), _serving: serving }
    }
}

impl Story {
    pub(super) async fn upgrade(mut self, old: Running, has_notices: bool) -> Self {
        self.chaos.state().ledger.overlaps = true;
        self.world.pause_sender(true);
        for round in 0..ROUNDS {
            self.overlapping_round(&old, round).await;
            self.world.advance(seconds(*[0, 3, 40, 130].choose(&mut self.random).unwrap())).await;
            self.judge_markers();
        }
        drop(old);

        // The operator now takes to what is new.
        let rate = std::mem::take(&mut self.chaos.state().rate);
        self.chaos.state().ledger.excuse(None);
        self.world.setup.options.settings.notice_account = has_notices.then(|| super::on_call::OPS.parse().unwrap());
        self.chaos.state().ledger.steered.begin_notices();
        self.world = self.world.restart().await;
        self.on_call = OnCall::new(&self.world, has_notices).await;
        while !upgrade::all_know_format(&self.world.local.sender.cx, FORMAT).await.unwrap() {
            self.world.advance(minutes(5)).await;
        }
        let mut state = self.chaos.state();
        (state.ledger.overlaps, state.rate) = (false, rate);
        drop(state);
        self
    }

    async fn overlapping_round(&mut self, old: &Running, round: usize) {
        let mut calls = self.next_calls();
        calls.iter_mut().flatten().for_each(|event| event.is_wrong = false);
        let Self { world, random, subscribers, outcomes, probe, follower, is_calm, .. } = self;
        let (world, is_calm, outcomes) = (&*world, *is_calm, std::sync::Mutex::new(outcomes));
        let either = |is_old: bool| if is_old { &old.api } else { &world.api };

        let mut racers = vec![probe.act(world, either(random.random()), format!("upgrade.{round}"))];
        let api = either(random.random());
        racers.push(meddle(random, subscribers, api, false));
        for events in calls {
            racers.push(publish(either(random.random()), events, &outcomes).boxed_local());
        }
        let api = either(random.random());
        racers
            .push(follower.catch_up(api).map(|is_read| assert!(is_read || !is_calm, "the feed failed")).boxed_local());
        let (sweeper, sender) = (world.another_sweeper(random.random_range(-8..=8)), Arc::new(world.another_sender(0)));
        let mut tasks =
            vec![(old.release.sweep)(), async move { _ = sweeper.sweep(Deadline::after(minutes(1))).await }.boxed()];
        // Those that are delayed come early.
        for batch in world.purge_queues().chunks(10).map(sqs_event) {
            let sender = sender.clone();
            tasks.push(if random.random() {
                (old.release.send)(batch)
            } else {
                async move { _ = sender.handle(batch).await }.boxed()
            });
        }
        let (_, ended) = tokio::join!(join_all(racers), join_all(tasks.into_iter().map(tokio::spawn)));
        ended.into_iter().for_each(Result::unwrap);
    }
}
