//! The one way to store a change of a delivery's row. It carries out the step's [`Effects`], in this order:
//!
//! 1. [`Committer::prepare`] writes what must come before the row: its subscription and its archives.
//! 2. [`store`] writes the row, on the step's precondition.
//! 3. The winner of that write sends the row's next message.
//!
//! A crash between any two of these loses nothing. The subscription then only expects a change that has not come, and
//! the due index leads the sweeper to a row whose message was not sent.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use surehook_core::account::policy::Policy;
use surehook_core::delivery::Delivery;
use surehook_core::delivery::step::{Priority, Step, Transition};
use surehook_core::operator::notice::OperatorNotice;
use surehook_core::subscription::Subscription;
use surehook_core::value::ids::Uid;
use surehook_core::value::time::Time;
use surehook_store::clock::Deadline;
use surehook_store::error::{Error, Result};
use surehook_store::repo;
use surehook_store::repo::deliveries::RowWrite;
use surehook_store::retry::Tries;
use surehook_store::table::item::Stored;

use crate::context::Context;
use crate::{notify, upgrade};

/// A subscription as it was last read or written. Those who share it take turns, so they do not race one another.
pub(crate) type SharedSubscription = Arc<tokio::sync::Mutex<Stored<Subscription>>>;

/// What has come of a change: the row as this call stored it, or `None` if another call's write came first.
pub(crate) type Committed = Result<Option<Stored<Delivery>>>;

/// A row's next version, with what it is to replace.
pub(crate) struct RowChange {
    replaces: Replaces,
    transition: Transition,
}

enum Replaces {
    Row(Box<Stored<Delivery>>),
    /// The row is new.
    Nothing,
    /// The row is new, but an earlier try has stored it. That try may have died before the effects that follow.
    Itself,
}

impl RowChange {
    pub(crate) fn new(cx: &Context, old: Stored<Delivery>, mut transition: Transition) -> Self {
        if transition.effects.notifies_failure {
            let row = &mut transition.row;
            row.outbox
                .extend(notify::outbox::new_notice(cx, Some(&row.account), |id| OperatorNotice::of_failure(id, row)));
        }
        Self { replaces: Replaces::Row(Box::new(old)), transition }
    }

    /// `None` if `step` does not apply to `row`.
    pub(crate) fn of(cx: &Context, row: &Stored<Delivery>, step: Step<'_>) -> Option<Self> {
        Some(Self::new(cx, row.clone(), row.apply(step, cx.now())?))
    }

    /// Adds `row` to its log, unless it `is_stored` by an earlier try.
    pub(crate) fn adding(row: Delivery, policy: &Policy, is_stored: bool) -> Self {
        let replaces = if is_stored { Replaces::Itself } else { Replaces::Nothing };
        Self { replaces, transition: Transition::adding(row, policy) }
    }

    pub(crate) fn row(&self) -> &Delivery {
        &self.transition.row
    }
}

/// A change whose row may now be written. Only [`Committer::prepare`] makes one.
pub(crate) struct Prepared {
    change: RowChange,
    /// The row with all of its attempts, if the change has moved them to an archive.
    unarchived: Option<Delivery>,
    subscription: Option<SharedSubscription>,
}

pub(crate) struct Committer<'a> {
    cx: &'a Context,
    subscriptions: Mutex<HashMap<Uid, SharedSubscription>>,
    /// When to give up the writes that come before a row's own, if those must leave time for it.
    prepare_by: Option<Deadline>,
}

impl<'a> Committer<'a> {
    /// `known` are subscriptions that the caller has read already. Others are read when a change needs them.
    pub(crate) fn new(cx: &'a Context, known: &[Stored<Subscription>]) -> Self {
        let committer = Self { cx, subscriptions: Mutex::default(), prepare_by: None };
        committer.remember(known);
        committer
    }

    pub(crate) fn preparing_by(self, deadline: Deadline) -> Self {
        Self { prepare_by: Some(deadline), ..self }
    }

    /// Stores each of `changes`, which may be of several subscriptions. The results are in their order.
    pub(crate) async fn commit(&self, changes: Vec<RowChange>) -> Vec<Committed> {
        let prepared = self.prepare(changes).await;
        let ready = Vec::from_iter(prepared.iter().flatten());
        let mut stored = store(self.cx, &ready).await.into_iter();
        prepared.into_iter().map(|prepared| prepared.and_then(|_| stored.next().expect("a result for each"))).collect()
    }

    /// Takes `step` on one row. `None` if the step does not apply, or another call's write came first.
    pub(crate) async fn commit_step(&self, row: &Stored<Delivery>, step: Step<'_>) -> Committed {
        let change = RowChange::of(self.cx, row, step);
        self.commit(Vec::from_iter(change)).await.pop().unwrap_or(Ok(None))
    }

    /// Takes the step that `step_for` gives on each of `rows`, and again on a fresh read after each lost race.
    /// Returns the rows that still exist, as they then stand, in no order.
    pub(crate) async fn commit_until_won<'s>(
        &self,
        mut rows: Vec<Stored<Delivery>>,
        step_for: &(dyn Fn(&Delivery) -> Option<Step<'s>> + Sync),
    ) -> Result<Vec<Stored<Delivery>>> {
        let mut settled = Vec::new();
        let mut tries = Tries::to("change a delivery");
        loop {
            let mut changing = Vec::new();
            let mut changes = Vec::new();
            for row in rows {
                match step_for(&row).and_then(|step| RowChange::of(self.cx, &row, step)) {
                    Some(change) => {
                        changing.push(row);
                        changes.push(change);
                    }
                    None => settled.push(row),
                }
            }
            let mut lost = Vec::new();
            for (row, committed) in changing.into_iter().zip(self.commit(changes).await) {
                match committed? {
                    Some(stored) => settled.push(stored),
                    None => lost.push(row.into_inner()),
                }
            }
            if lost.is_empty() {
                return Ok(settled);
            }
            tries.lost().await?;
            let reading = lost.iter().map(|row| self.cx.table.reload(row));
            rows = try_join_all(Vec::from_iter(reading)).await?.into_iter().flatten().collect();
        }
    }

    /// Makes the writes that must come before the rows of `changes`. Each subscription is written at most once.
    pub(crate) async fn prepare(&self, changes: Vec<RowChange>) -> Vec<Result<Prepared>> {
        let (failures, archived) = tokio::join!(self.update_subscriptions(&changes), self.update_archives(&changes));
        let finish = |(change, archived): (RowChange, Result<Option<Delivery>>)| {
            let needs_subscription = change.transition.effects.change_subscription();
            let failure = if needs_subscription { failures.get(&change.row().id.subscription) } else { None };
            self.finish_preparing(change, archived?, failure)
        };
        changes.into_iter().zip(archived).map(finish).collect()
    }

    /// `archived` is the row to store if its attempts have moved to an archive.
    /// `failure` is why the change's subscription could not be written, if it could not.
    fn finish_preparing(
        &self,
        RowChange { replaces, mut transition }: RowChange,
        archived: Option<Delivery>,
        failure: Option<&Error>,
    ) -> Result<Prepared> {
        let unarchived = archived.map(|row| std::mem::replace(&mut transition.row, row));
        if let Some(error) = failure {
            transition = transition.without_subscription(self.cx.now()).ok_or_else(|| error.clone())?;
            let Delivery { account, subscription, .. } = &transition.row;
            tracing::error!(%account, %subscription, %error, "a subscription was not told of its delivery");
            self.cx.metrics.count("Faults", 1);
        }
        let subscription = self.subscription(&transition.row.id.subscription);
        Ok(Prepared { change: RowChange { replaces, transition }, unarchived, subscription })
    }

    /// The subscription with this uid, if it is known.
    pub(crate) fn subscription(&self, uid: &Uid) -> Option<SharedSubscription> {
        self.subscriptions.lock().expect("never poisoned").get(uid).cloned()
    }

    fn remember(&self, subscriptions: &[Stored<Subscription>]) {
        let mut known = self.subscriptions.lock().expect("never poisoned");
        for subscription in subscriptions {
            known.entry(subscription.uid.clone()).or_insert_with(|| Arc::new(subscription.clone().into()));
        }
    }

    /// Returns the error for each subscription that could not be written. One that has been deleted needs no write.
    async fn update_subscriptions(&self, changes: &[RowChange]) -> HashMap<Uid, Error> {
        let mut by_subscription = BTreeMap::<&Uid, Vec<&Transition>>::new();
        for transition in changes.iter().map(|change| &change.transition) {
            if transition.effects.change_subscription() {
                by_subscription.entry(&transition.row.id.subscription).or_default().push(transition);
            }
        }
        let unknown = by_subscription.iter().filter(|(uid, _)| self.subscription(uid).is_none());
        let rows = Vec::from_iter(unknown.map(|(_, transitions)| &transitions[0].row));
        let read = repo::subscriptions::of_rows(&self.cx.table, &rows).await.map(|found| self.remember(&found));

        let mut updating = Vec::new();
        for (uid, transitions) in by_subscription {
            let read = read.clone();
            updating.push(async move {
                let now = self.cx.now();
                let prepare = |subscription: &mut Subscription| {
                    transitions.iter().for_each(|transition| subscription.prepare_for(transition, now));
                };
                let updated = match self.subscription(uid) {
                    Some(shared) => self.in_time(change_subscription(self.cx, &shared, prepare)).await,
                    None => read,
                };
                Some((uid.clone(), updated.err()?))
            });
        }
        join_all(updating).await.into_iter().flatten().collect()
    }

    /// For each of `changes`: the row to store in its place, if its attempts have moved to an archive.
    async fn update_archives(&self, changes: &[RowChange]) -> Vec<Result<Option<Delivery>>> {
        let mut updating = Vec::new();
        for Transition { row, effects } in changes.iter().map(|change| &change.transition) {
            updating.push(async move {
                if effects.redacts_archives {
                    repo::archives::remove_redirects(&self.cx.table, row).await?;
                }
                let Some(stored_until) = effects.archives_until else { return Ok(None) };
                // Without an archive, the attempts stay on the row. They must be recorded either way.
                let archived = self.in_time(self.archive(row, stored_until)).await;
                Ok(archived.inspect_err(|error| tracing::warn!(%error, "attempts stay on their row")).unwrap_or(None))
            });
        }
        join_all(updating).await
    }

    async fn archive(&self, row: &Delivery, stored_until: Time) -> Result<Option<Delivery>> {
        if !upgrade::all_know_format(self.cx, 3).await? {
            return Ok(None);
        }
        repo::archives::store(&self.cx.table, row, stored_until).await.map(Some)
    }

    /// Gives `write` up if it would take the time that the row's own write needs.
    pub(crate) async fn in_time<T>(&self, write: impl Future<Output = Result<T>>) -> Result<T> {
        let Some(deadline) = self.prepare_by else { return write.await };
        let limit: Duration = deadline.left().min(self.cx.table.call_deadline().left());
        tokio::time::timeout(limit, write).await.map_err(Error::during("prepare a delivery's next step"))?
    }
}

async fn change_subscription(
    cx: &Context,
    shared: &SharedSubscription,
    change: impl FnMut(&mut Subscription),
) -> Result<()> {
    let mut latest = shared.lock().await;
    if let Some(changed) = cx.table.modify(&latest, change).await? {
        *latest = changed;
    }
    Ok(())
}

/// Writes the rows of `prepared` in few requests, and then does what follows from each write.
pub(crate) async fn store(cx: &Context, prepared: &[&Prepared]) -> Vec<Committed> {
    let mut written =
        repo::deliveries::save(&cx.table, &Vec::from_iter(prepared.iter().filter_map(|one| one.write()))).await;
    written.reverse();
    let mut results = Vec::new();
    let mut to_wake = Vec::new();
    for Prepared { change, .. } in prepared {
        let result = match change.replaces {
            Replaces::Itself => Ok(None),
            Replaces::Row(_) | Replaces::Nothing => written.pop().expect("a result for each write"),
        };
        if let (Ok(Some(_)), Some(hops)) = (&result, change.transition.effects.message_hops) {
            to_wake.push((change.row(), hops));
        }
        results.push(result);
    }
    // A failure here is only logged. The due index leads the sweeper to the rows, and it rescues them.
    cx.queues.wake(&to_wake, cx.now()).await;

    for (one, result) in prepared.iter().zip(&mut results) {
        if let Ok(stored) = result
            && let Err(error) = one.follow_up(cx, stored.is_some()).await
        {
            *result = Err(error);
        }
    }
    results
}

impl Prepared {
    pub(crate) fn row(&self) -> &Delivery {
        self.change.row()
    }

    fn write(&self) -> Option<RowWrite<'_>> {
        let old = match &self.change.replaces {
            Replaces::Row(row) => Some(&**row),
            Replaces::Nothing => None,
            Replaces::Itself => return None,
        };
        Some(RowWrite { old, new: self.row(), precondition: self.change.transition.effects.precondition })
    }

    async fn follow_up(&self, cx: &Context, has_won: bool) -> Result<()> {
        let Transition { row, effects } = &self.change.transition;
        // A trim, a cancel or a recall may have closed the row while its attempt was under way.
        if effects.priority == Priority::MustRecord && !has_won {
            return repo::deliveries::add_attempt_to_closed(&cx.table, self.unarchived.as_ref().unwrap_or(row)).await;
        }
        let is_new = !matches!(self.change.replaces, Replaces::Row(_));
        if let Some(subscription) = &self.subscription
            && is_new
            && effects.trim.is_some()
        {
            let recount = |subscription: &mut Subscription| subscription.recount_if_late(row.created_at(), cx.now());
            return change_subscription(cx, subscription, recount).await;
        }
        Ok(())
    }
}
