//! What users, endpoints and the queues do in one run, and what must come of it.
//!
//! A story has ten rounds, in each of which everyone races. Then the faults stop, and `verdict` judges the result.

mod batches;
mod busy;
mod counts;
mod engineer;
mod imports;
mod large;
mod on_call;
mod owner;
mod publishing;
mod reused_signatures;
mod subscribers;
mod svix;
mod upgrade;
mod verdict;
mod webhooks;

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{LocalBoxFuture, OptionFuture, join_all};
use rand::RngExt;
use rand::seq::SliceRandom;
use serde_json::json;
use surehook_core::counts::hour::Hour;
use surehook_core::timing::{FIRST_COUNT_AFTER, FIRST_COUNT_SPREAD};
use surehook_store::queue::MAX_BATCH;

use crate::busy::count_as_busy;
use crate::simulation::cloud::Cloud;
use crate::simulation::cloud::faults::{Spell, up_to};
use crate::simulation::cloud::queue::Queued;
use crate::simulation::cloud::stall::Stall;
use crate::simulation::mix::{Random, pick};
use crate::simulation::stack::Stack;
use crate::simulation::stack::release::StartRelease;
use crate::simulation::story::batches::Batches;
use crate::simulation::story::busy::{Follower, Probe};
use crate::simulation::story::engineer::Engineers;
use crate::simulation::story::on_call::OnCall;
use crate::simulation::story::owner::Owner;
use crate::simulation::story::publishing::{Event, Publishers};
use crate::simulation::story::reused_signatures::ReusedSignatures;
use crate::simulation::story::subscribers::{Subscriber, meddle};
use crate::simulation::story::svix::SvixUser;
use crate::simulation::story::webhooks::Vendors;
use crate::{days, hours, minutes, seconds};

const ROUNDS: usize = 10;
/// An ordinary account, with two subscriptions.
const ACME: &str = crate::ACCOUNT;
/// Its events expire in a minute, and their ids are used again while they are still in the table.
const BRIEF: &str = "brief";
/// It publishes in batches, and its feed is followed.
pub(super) const BUSY: &str = "busy";
/// Its log is trimmed.
const TRIMMED: &str = "trimmed";
/// It has the stack's default policy, which changes at each deployment. In the end it is deleted.
pub(super) const LEAVING: &str = "leaving";
/// Received events are forwarded to it.
pub(super) const INBOUND: &str = "inbound";
/// The notice account.
pub(super) const OPS: &str = "ops";

/// What a Function URL answers for an invocation that was killed.
const KILLED: u16 = 502;

/// Whether a call that was answered with `status` may or may not have acted, and is worth repeating.
fn is_unanswered(status: u16) -> bool {
    [KILLED, 503].contains(&status)
}

/// One user's doings in a round.
type Racer<'a> = LocalBoxFuture<'a, ()>;

pub(super) struct Story {
    stack: Stack,
    random: Random,
    subscribers: Vec<Subscriber>,
    publishers: Publishers,
    vendors: Vendors,
    batches: Batches,
    reused_signatures: ReusedSignatures,
    on_call: OnCall,
    svix: SvixUser,
    owner: Owner,
    engineers: Engineers,
    probe: Probe,
    follower: Follower,
    /// Messages that have been taken off the queues, to come late, early or twice.
    strays: Vec<Queued>,
}

impl Story {
    pub(super) async fn begin(cloud: Arc<Cloud>, mut random: Random, release: Option<StartRelease>) -> Self {
        tokio::time::sleep(hours(1) - cloud.mix.first_hour).await;
        let features = cloud.mix.features;
        let vendors = Vendors::new(&cloud);
        let mut sources = Vendors::sources();
        for mut more in [Batches::sources(), ReusedSignatures::sources()] {
            sources.as_object_mut().unwrap().append(more.as_object_mut().unwrap());
        }
        let stack = Stack::deploy(cloud.clone(), &sources, vendors.feed()).await;
        stack.heading(&format!("the run begins: {:?}", cloud.mix));
        let has_notices = features.notices && !features.upgrade;
        stack.redeploy(|settings| settings.notice_account = has_notices.then(|| OPS.parse().unwrap()));
        let old_api = OptionFuture::from(features.upgrade.then(|| upgrade::begin(&stack, release))).await;

        let api = old_api.as_ref().unwrap_or(&stack.api);
        let story = Self {
            on_call: OnCall::new(&stack, has_notices).await,
            subscribers: subscribers::create(&stack, api, &mut random).await,
            svix: SvixUser::new(&stack, random.random()).await,
            owner: Owner::new(&stack).await,
            engineers: Engineers::new(&stack).await,
            probe: Probe::new(&stack, api).await,
            batches: Batches::new(&stack).await,
            reused_signatures: ReusedSignatures::default(),
            follower: Follower::default(),
            publishers: Publishers::new(!stack.cloud.mix.features.upgrade),
            strays: Vec::new(),
            vendors,
            random,
            stack,
        };
        cloud.state().faults.begin(&cloud.mix);
        match old_api {
            Some(old_api) => story.upgrade(&old_api).await,
            None => story,
        }
    }

    pub(super) async fn tell(mut self) -> Self {
        let has_faults = !self.stack.cloud.mix.is_calm;
        for round in 0..ROUNDS {
            self.stack.heading(&format!("round {round}"));
            if self.random.random_bool(0.25) {
                count_as_busy(&self.stack.cx(), BUSY).await;
            }
            if has_faults {
                match self.random.random_range(0..100) {
                    0..6 => self.outlast_a_count().await,
                    6..10 => self.be_overtaken().await,
                    10..16 => self.publish_while_writes_are_slow().await,
                    16..26 => _ = self.begin_spell(Spell::Throttling),
                    26..30 => _ = self.begin_spell(Spell::SlowWrites),
                    _ => {}
                }
            }

            // A queue that is slow is no fault. Its messages meet their own rescues.
            let is_slow = self.random.random_bool(0.2);
            self.stack.pause_sender(is_slow);
            self.round(round).await;
            if is_slow {
                self.stack.advance(minutes(3)).await;
                self.stack.pause_sender(false);
            }

            if has_faults && self.random.random_bool(0.15) {
                let retention = days(self.random.random_range(10..30)).as_secs();
                let policy = json!({"retention": retention}).to_string().parse().unwrap();
                self.stack.redeploy(|settings| settings.policy = policy);
            }
            if self.random.random_bool(0.2) {
                self.stack.cloud.expire();
            }
            self.stack.advance(seconds(pick(&mut self.random, &[0, 1, 3, 10, 40, 130, 400]))).await;
            self.note_recalls();
            self.judge_rows_are_within_reach();
        }
        self
    }

    /// Returns how long the spell lasts.
    fn begin_spell(&mut self, spell: Spell) -> Duration {
        let length = seconds(self.random.random_range(3..=30));
        self.stack.heading(&format!("a spell of {spell:?} for {length:?}"));
        let until = self.stack.now() + length;
        self.stack.cloud.state().faults.spell = Some((spell, until));
        length
    }

    /// Feed entries land long after their positions, while the follower is right at the feed's mark.
    async fn publish_while_writes_are_slow(&mut self) {
        let length = self.begin_spell(Spell::SlowWrites);
        let events = self.publishers.next_batch(BUSY, "e", &mut self.random);
        let Self { stack, publishers, follower, random, .. } = self;
        let publishing = events
            .into_iter()
            .map(|event| later(up_to(random, length / 2), publishers.publish(stack, vec![event]).boxed_local()));
        tokio::join!(join_all(publishing), follower.keep_up(stack, length + seconds(15)));
    }

    /// A publish is frozen until its hour has been counted, if that is soon.
    async fn outlast_a_count(&mut self) {
        let now = self.stack.now();
        let until_counted = (Hour::of(now).end() + FIRST_COUNT_AFTER + FIRST_COUNT_SPREAD + minutes(2)).since(now);
        let stall = if until_counted < minutes(30) { until_counted } else { minutes(4) };
        let events = self.publishers.next_batch(BUSY, Stall::TAG, &mut self.random);
        self.publish_stalled(events, stall, None).await;
    }

    /// A publish is frozen before it stores its event, and a later one goes through.
    async fn be_overtaken(&mut self) {
        let mut alone = self.publishers.next_batch(BUSY, Stall::EARLY_TAG, &mut self.random);
        alone.truncate(1);
        let overtaking = self.publishers.next_batch(BUSY, "e", &mut self.random);
        self.publish_stalled(alone, minutes(1), Some(overtaking)).await;
    }

    async fn publish_stalled(&self, events: Vec<Event>, stall: Duration, overtaking: Option<Vec<Event>>) {
        let Self { stack, publishers, .. } = self;
        stack.heading(&format!("a publish is frozen for up to {stall:?}"));
        let meanwhile = async {
            tokio::time::sleep(stall).await;
            OptionFuture::from(overtaking.map(|events| publishers.publish(stack, events))).await
        };
        // Otherwise the publish's messages would hide a row that nothing else leads to.
        stack.pause_sender(true);
        stack.cloud.stall.during(publishers.publish(stack, events), meanwhile).await;
        stack.cloud.settle().await;
        self.judge_rows_are_within_reach();
    }

    /// All that a round starts races, with the attempts under way too.
    async fn round(&mut self, round: usize) {
        let Self {
            stack,
            random,
            subscribers,
            strays,
            publishers,
            vendors,
            batches,
            reused_signatures,
            on_call,
            svix,
            owner,
            engineers,
            probe,
            follower,
        } = self;
        let (stack, publishers) = (&*stack, &*publishers);
        let mix = &stack.cloud.mix;
        let calls = publishers.next_calls(random);
        if let Some(batch) = calls.iter().find(|events| events.len() > 1).filter(|_| random.random()) {
            count_as_busy(&stack.cx(), batch[0].account).await;
        }
        let wrong = publishers.wrong_events(&calls);

        let mut racers = vec![meddle(random, subscribers, stack, true)];
        for events in calls {
            let takes_the_queue = mix.features.ingest && events[0].account != BRIEF && random.random_bool(0.25);
            racers.push(match takes_the_queue {
                true => publishers.enqueue(stack, events, random),
                false => publishers.publish(stack, events).boxed_local(),
            });
        }
        racers.extend(mix.features.svix.then(|| svix.act(stack, random)));
        racers.extend(mix.features.dashboard.then(|| owner.act(stack, random)));
        racers.extend(mix.features.receiving.then(|| vendors.act(stack, random)));
        racers.extend(mix.features.receiving.then(|| batches.act(stack, random)));
        racers.extend((mix.features.receiving && random.random_bool(0.3)).then(|| reused_signatures.act(stack, round)));
        racers.extend((mix.features.imports && random.random_bool(0.2)).then(|| imports::begin(stack, random)));
        racers.extend(random.random_bool(0.3).then(|| engineers.act(stack, random)));
        racers.extend(random.random_bool(0.3).then(|| probe.act(stack, stack, format!("probe.{round}"))));
        racers.extend(random.random_bool(0.3).then(|| follower.catch_up(stack).map(drop).boxed_local()));
        for _ in 0..if mix.features.on_call { random.random_range(0..3) } else { 0 } {
            racers.push(on_call.act(stack, random, &wrong));
        }
        racers.extend((!mix.is_calm).then(|| misdeliver(stack, random, strays)));
        for _ in 0..pick(random, &[0, 0, 2]) {
            racers.push(stack.functions.sweep().boxed_local());
        }
        race(racers, stack, random).await;
    }
}

async fn later(wait: Duration, racer: Racer<'_>) {
    tokio::time::sleep(wait).await;
    racer.await;
}

/// Starts `racers` together, or within the time of a few calls, so that each can meet any step of another.
async fn race(racers: Vec<Racer<'_>>, stack: &Stack, random: &mut Random) {
    let spread = stack.cloud.mix.latency * pick(random, &[0, 5, 20]);
    join_all(racers.into_iter().map(|racer| later(up_to(random, spread), racer))).await;
}

/// Takes the queues' messages away, and hands some that were taken, in any order, to two senders.
fn misdeliver<'a>(stack: &'a Stack, random: &mut Random, strays: &mut Vec<Queued>) -> Racer<'a> {
    if random.random_bool(0.5) {
        strays.extend(stack.purge_queues());
    }
    strays.shuffle(random);
    let mut batch = strays.split_off(strays.len().saturating_sub(random.random_range(0..=MAX_BATCH)));
    // Two queues have counted them.
    batch.iter_mut().zip(0..).for_each(|(message, id)| message.id = id);
    async move {
        if !batch.is_empty() {
            batch.iter().for_each(|message| stack.cloud.state().ledger.excuse_message(&message.body));
            tokio::join!(stack.functions.send(&batch), stack.functions.send(&batch));
        }
    }
    .boxed_local()
}
