//! What invokes the functions: their URLs, their queues and their schedules.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use async_trait::async_trait;
use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent};
use axum::Router;
use axum::body::Bytes;
use axum::http::{Request, Response, StatusCode};
use futures::FutureExt;
use rand::RngExt;
use surehook_core::timing::{CLOCK_SKEW, LONGEST_INVOCATION, SWEEP_INTERVAL};
use surehook_service::forward::receiver::ReceiverTransport;
use surehook_store::clock::Deadline;
use surehook_store::queue::MAX_BATCH;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use crate::client::{Handler, answer};
use crate::simulation::cloud::Cloud;
use crate::simulation::cloud::lambda::{Ended, Function};
use crate::simulation::cloud::queue::{QueueName, Queued};
use crate::simulation::cloud::table::TableName;
use crate::simulation::mix::pick;
use crate::simulation::report::describe;
use crate::simulation::stack::functions::Functions;
use crate::simulation::stack::release::ReleaseFunctions;
use crate::{Client, Time, days, minutes, seconds, sqs_event};

/// The most batches of one queue that are handled at once.
const MAX_CONCURRENCY: usize = 6;
/// How long a sweep and a poll take on work, as their entry points on Lambda have it.
const SWEEP_TIME: Duration = seconds(50);
const POLL_TIME: Duration = minutes(3);
const POLL_INTERVAL: Duration = minutes(5);

/// The sending side's way to the receiver's URL.
pub(super) struct ToReceiver(pub Handler);

#[async_trait]
impl ReceiverTransport for ToReceiver {
    async fn send(&self, request: Request<Vec<u8>>) -> Result<Response<Vec<u8>>, String> {
        Ok((self.0)(request.map(Bytes::from)).await.map(Into::into))
    }
}

/// What `function`'s URL does. It answers 502 if the invocation is killed.
pub(super) fn url_of(cloud: &Arc<Cloud>, function: Arc<Function<Router>>) -> Handler {
    let cloud = cloud.clone();
    let handler = move |request: Request<Bytes>| {
        let cloud = cloud.clone();
        let (head, body) = request.into_parts();
        let target = format!("{} {}", head.method, head.uri.path_and_query().unwrap());
        let what = cloud.state().asked(&(&target, &head.headers, &body), |_| format!("{target} {}", shown(&body)));
        let invoked = function.invoke(|| what, |router| answer((*router).clone(), Request::from_parts(head, body)));
        async move {
            let Ended { invocation, answer, .. } = invoked.await.unwrap();
            let killed = || Response::builder().status(StatusCode::BAD_GATEWAY).body(Bytes::new()).unwrap();
            let response = answer.unwrap_or_else(killed);
            let status = response.status().as_u16();
            let line = |_: &_| format!("{target} of {invocation} is answered {status} {}", shown(response.body()));
            cloud.state().answered(&(status, response.headers(), response.body()), line);
            response
        }
        .boxed()
    };
    Arc::new(handler)
}

/// A client of `function`'s URL.
pub(super) fn client_of(cloud: &Arc<Cloud>, url: &str, function: Arc<Function<Router>>) -> Client {
    Client::direct(url, url_of(cloud, function))
}

/// A body as the timeline shows it, which is JSON alone.
fn shown(body: &[u8]) -> String {
    str::from_utf8(body)
        .ok()
        .filter(|text| text.starts_with('{'))
        .map(|text| describe::shortened(text, 2000))
        .unwrap_or_default()
}

fn event_of(batch: &[Queued]) -> SqsEvent {
    let mut event = sqs_event(&Vec::from_iter(batch.iter().map(|message| message.body.clone())));
    for (record, message) in event.records.iter_mut().zip(batch) {
        record.message_id = Some(message.id.to_string());
    }
    event
}

impl Functions {
    pub(super) fn start_triggers(self: &Arc<Self>) {
        for queue in [QueueName::First, QueueName::Later, QueueName::Ingest, QueueName::Forward] {
            tokio::spawn(self.clone().consume(queue));
        }
        tokio::spawn(self.clone().sweep_on_schedule());
        tokio::spawn(self.clone().poll_on_schedule());
        tokio::spawn(self.clone().expire_daily());
    }

    /// The release's functions half of the time, if they are running.
    fn release_by_chance(&self) -> Option<ReleaseFunctions> {
        self.release.lock().unwrap().clone().filter(|_| self.config.cloud.state().random.random())
    }

    fn describe(&self, batch: &[Queued]) -> String {
        let state = self.config.cloud.state();
        let lines = batch.iter().filter(|_| state.journal.keeps_timeline());
        Vec::from_iter(lines.map(|message| describe::message(&state, &message.body))).join(", ")
    }

    /// Hands `batch` to a sender. Returns `None` if that is killed.
    pub(crate) async fn send(&self, batch: &[Queued]) -> Option<SqsBatchResponse> {
        let cloud = &self.config.cloud;
        let (event, what) = (event_of(batch), self.describe(batch));
        let invoked = match self.release_by_chance() {
            Some(old) => old.sender.invoke(|| what + ", in the release", |release| (release.send)(event)),
            None => self.sender.invoke(|| what, |sender| async move { sender.handle(event).await }),
        };
        let Ended { invocation, answer, took } = cloud.with_sockets(invoked).await.unwrap();

        // A sender that is killed, or that the table throttles to its last second, cannot record its attempts.
        if answer.is_none() || took + seconds(1) >= LONGEST_INVOCATION {
            batch.iter().for_each(|message| cloud.state().ledger.excuse_unrecorded(&message.body, invocation));
        }
        answer
    }

    async fn ingest(&self, queue: QueueName, batch: &[Queued]) -> Option<SqsBatchResponse> {
        let (mut event, what) = (event_of(batch), self.describe(batch));
        event.records.iter_mut().for_each(|record| record.event_source_arn = Some(format!("{queue:?}")));
        self.ingest.invoke(|| what, |ingest| async move { ingest.handle(event).await }).await.unwrap().answer
    }

    pub(crate) async fn sweep(&self) {
        let invoked = match self.release_by_chance() {
            Some(old) => old.sweeper.invoke(|| "a sweep of the release".into(), |release| (release.sweep)()),
            None => self.sweeper.invoke(
                || "a sweep".into(),
                |sweeper| async move { _ = sweeper.sweep(Deadline::after(SWEEP_TIME)).await },
            ),
        };
        invoked.await.unwrap();
    }

    pub(crate) async fn poll(&self) {
        let poll = |reconciler: Arc<surehook_reconciler::Reconciler>| async move {
            _ = reconciler.poll(Deadline::after(POLL_TIME)).await;
        };
        self.reconciler.invoke(|| "a poll".into(), poll).await.unwrap();
    }

    /// Hands the queue's messages to its function, and deletes those that the function does not report as failed.
    async fn consume(self: Arc<Self>, name: QueueName) {
        let places = Arc::new(Semaphore::new(MAX_CONCURRENCY));
        loop {
            let place = places.clone().acquire_owned().await.unwrap();
            let (batch, received_at) = self.receive(name).await;
            let functions = self.clone();
            let handle = async move {
                let answer = match name {
                    QueueName::Ingest | QueueName::Forward => functions.ingest(name, &batch).await,
                    _ => functions.send(&batch).await,
                };
                let failed = answer.map(|answer| {
                    Vec::from_iter(answer.batch_item_failures.into_iter().map(|one| one.item_identifier))
                });
                let mut state = functions.config.cloud.state();
                state.answered(&failed, |_| String::new());
                for message in batch {
                    if failed.as_ref().is_none_or(|failed| failed.contains(&message.id.to_string())) {
                        state.queue(name).give_back(message, received_at);
                    }
                }
                drop(place);
            };
            // Its first poll counts the invocation as running. Until then, the stack would look idle.
            let mut handle = Box::pin(handle);
            if futures::poll!(&mut handle).is_pending() {
                tokio::spawn(handle);
            }
        }
    }

    /// Waits for a batch, and returns it with the time at which it was received.
    async fn receive(&self, name: QueueName) -> (Vec<Queued>, Time) {
        let cloud = &self.config.cloud;
        let changed = cloud.state().queue(name).changed.clone();
        loop {
            let now = cloud.now();
            let next = cloud.state().queue(name).next_receive();
            match next {
                None => changed.notified().await,
                Some(at) if at > now => _ = timeout(at.since(now), changed.notified()).await,
                Some(_) => {
                    // While the poller is on its way, further messages become visible.
                    let way = Duration::from_millis(pick(&mut cloud.state().random, &[1, 20, 200]));
                    sleep(way).await;
                    let mut state = cloud.state();
                    let (most, now) = (pick(&mut state.random, &[1, 3, MAX_BATCH, MAX_BATCH, MAX_BATCH]), state.now());
                    let batch = state.queue(name).receive(most, now);
                    if !batch.is_empty() {
                        state.asked(&Vec::from_iter(batch.iter().map(|message| &message.body)), |_| String::new());
                        return (batch, now);
                    }
                }
            }
        }
    }

    async fn sweep_on_schedule(self: Arc<Self>) {
        let cloud = &self.config.cloud;
        let table_changed = cloud.state().table_changed.clone();
        let mut last_tick = cloud.now();
        loop {
            let now = cloud.now();
            let next_due = cloud.state().table(TableName::Sending).next_due().unwrap_or(now + days(30));
            let has_work_at = if self.skips_idle_runs.load(Ordering::Relaxed) { next_due - CLOCK_SKEW } else { now };
            let ticks = has_work_at.max(now).since(last_tick).as_millis().div_ceil(SWEEP_INTERVAL.as_millis()).max(1);
            let tick = last_tick + SWEEP_INTERVAL * ticks as u32;
            if timeout(tick.since(now), table_changed.notified()).await.is_err() {
                last_tick = tick;
                // A schedule can invoke its function twice.
                let sweeps = if cloud.state().random.random_ratio(1, 5) { 2 } else { 1 };
                for functions in std::iter::repeat_n(self.clone(), sweeps) {
                    tokio::spawn(async move { functions.sweep().await });
                }
            }
        }
    }

    async fn poll_on_schedule(self: Arc<Self>) {
        while !self.skips_idle_runs.load(Ordering::Relaxed) {
            self.poll().await;
            sleep(POLL_INTERVAL).await;
        }
    }

    async fn expire_daily(self: Arc<Self>) {
        loop {
            sleep(days(1)).await;
            self.config.cloud.expire();
        }
    }
}
