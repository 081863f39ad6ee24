//! The one way to store a change of a delivery's row. It carries out the step's effects, in this order:
//!
//! 1. [`Committer::prepare`] writes what must come before the row: the row's subscription, its archives, and the
//!    hour of a new row.
//! 2. [`store`] writes the row, on the step's precondition.
//! 3. The call that wins that write sends the row's next message.
//! 4. Rarely there is a follow-up: an attempt whose write lost is added to its closed row, or a late new row has its
//!    log counted again.
//!
//! A crash between any two of these loses nothing. After the first, the subscription merely expects a change that has
//! not come. After the second, the due index leads the sweeper to the row whose message was not sent.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use surehook_core::account::policy::Policy;
use surehook_core::delivery::Delivery;
use surehook_core::delivery::step::{Step, Transition};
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
use crate::{count, notify, upgrade};

/// The first format whose functions read archives.
const FORMAT_WITH_ARCHIVES: u64 = 3;
/// The first format whose sweeper looks ahead for long retries.
const FORMAT_WITH_LOOKAHEAD: u64 = 4;

/// A subscription as it was last read or written. The lock keeps the changes of one call from racing one another.
pub(crate) type SharedSubscription = Arc<tokio::sync::Mutex<Stored<Subscription>>>;

/// The result of a change: the row as this call stored it, or `None` if another call or an earlier try came first.
pub(crate) type Committed = Result<Option<Stored<Delivery>>>;

/// A row's next version, with the stored version that it replaces and the effects that go with it.
pub(crate) struct RowChange {
    replaces: Replaces,
    transition: Transition,
}

/// What the table has in the place of a changed row.
enum Replaces {
    /// This earlier version of the row.
    Row(Box<Stored<Delivery>>),
    /// The row is new.
    Nothing,
    /// The row is new, but an earlier try has stored it. If that try died before it sent the message, a rescue
    /// sends one.
    AlreadyStored,
}

impl RowChange {
    /// Makes the change that replaces `old` as `transition` says. If the delivery thereby fails for good, the
    /// operator's notice goes into the row's outbox, so that one write stores both.
    pub(crate) fn new(cx: &Context, old: Stored<Delivery>, mut transition: Transition) -> Self {
        if transition.effects.notifies_failure {
            let row = &mut transition.row;
            let notice = notify::outbox::new_notice(cx, Some(&row.account), |id| OperatorNotice::of_failure(id, row));
            row.outbox.extend(notice);
        }
        Self { replaces: Replaces::Row(Box::new(old)), transition }
    }

    /// Makes the change that takes `step` on `row`. Returns `None` if the step does not apply to the row.
    pub(crate) fn for_step(cx: &Context, row: &Stored<Delivery>, step: Step<'_>) -> Option<Self> {
        Some(Self::new(cx, row.clone(), row.apply(step, cx.now())?))
    }

    /// Makes the change that adds the new `row` to its log.
    pub(crate) fn adding(row: Delivery, policy: &Policy) -> Self {
        Self { replaces: Replaces::Nothing, transition: Transition::adding(row, policy) }
    }

    /// Makes the change for a new `row` that an earlier try has stored. It updates the subscription, and not the row.
    pub(crate) fn already_added(row: Delivery, policy: &Policy) -> Self {
        Self { replaces: Replaces::AlreadyStored, transition: Transition::adding(row, policy) }
    }

    /// Returns the row as it is to be stored.
    pub(crate) fn row(&self) -> &Delivery {
        &self.transition.row
    }
}

/// A change whose row may now be written. Only [`Committer::prepare`] makes this type.
pub(crate) struct Prepared {
    change: RowChange,
    /// The row with all of its attempts, if the change has moved them to an archive.
    unarchived: Option<Delivery>,
    /// The row's subscription, if the committer has read it.
    subscription: Option<SharedSubscription>,
}

/// Stores changes of rows, with their effects.
pub(crate) struct Committer<'a> {
    cx: &'a Context,
    /// The context for the rows' own writes.
    rows_cx: &'a Context,
    /// The subscriptions that have been read so far, so that no change reads its subscription again.
    subscriptions: Mutex<BTreeMap<Uid, SharedSubscription>>,
    /// When to give up the writes that come before a row's own, if those must leave time for it.
    prepare_by: Option<Deadline>,
}

impl<'a> Committer<'a> {
    /// `known` are subscriptions that the caller has read already. Others are read when a change needs them.
    pub(crate) fn new(cx: &'a Context, known: &[Stored<Subscription>]) -> Self {
        let committer = Self { cx, rows_cx: cx, subscriptions: Mutex::default(), prepare_by: None };
        committer.remember(known);
        committer
    }

    /// Makes the writes that come before a row's own give up at `deadline`.
    pub(crate) fn preparing_by(self, deadline: Deadline) -> Self {
        Self { prepare_by: Some(deadline), ..self }
    }

    /// Writes the rows through `cx`. So its audit entry goes with a row, and not with a write that comes before.
    pub(crate) fn writing_rows_through(self, cx: &'a Context) -> Self {
        Self { rows_cx: cx, ..self }
    }

    /// Stores each of `changes`, which may be of several subscriptions. Returns a result for each, in order.
    pub(crate) async fn commit(&self, changes: Vec<RowChange>) -> Vec<Committed> {
        let prepared = self.prepare(changes).await;
        let ready = Vec::from_iter(prepared.iter().flatten());
        let mut stored = store(self.rows_cx, &ready).await.into_iter();
        // A change that could not be prepared keeps its error. Each other change takes the next result.
        prepared.into_iter().map(|prepared| prepared.and_then(|_| stored.next().expect("a result for each"))).collect()
    }

    /// Takes `step` on one row. Returns `None` if the step does not apply, or another call's write came first.
    pub(crate) async fn commit_step(&self, row: &Stored<Delivery>, step: Step<'_>) -> Committed {
        let change = RowChange::for_step(self.cx, row, step);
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
                match step_for(&row).and_then(|step| RowChange::for_step(self.cx, &row, step)) {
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
        let is_new = |change: &RowChange| matches!(change.replaces, Replaces::Nothing);
        let new_rows = Vec::from_iter(changes.iter().filter(|change| is_new(change)).map(RowChange::row));
        let (write_errors, archived, booked, has_lookahead) = tokio::join!(
            self.update_subscriptions(&changes),
            self.update_archives(&changes),
            count::booking::book_rows(self.cx, new_rows),
            self.has_lookahead(&changes),
        );
        let finish = |(change, archived): (RowChange, Result<Option<Delivery>>)| {
            if is_new(&change) {
                booked.clone()?;
            }
            let needs_subscription = change.transition.effects.needs_subscription();
            let write_error =
                if needs_subscription { write_errors.get(&change.row().id.subscription_uid) } else { None };
            let mut prepared = self.finish_preparing(change, archived?, write_error)?;
            if has_lookahead {
                prepared.change.transition.row.leave_to_lookahead(self.cx.now());
            }
            Ok(prepared)
        };
        changes.into_iter().zip(archived).map(finish).collect()
    }

    /// Whether a row of `changes` needs a message from the sweeper, and every running sweeper looks ahead for such rows.
    async fn has_lookahead(&self, changes: &[RowChange]) -> bool {
        let needs_sweeper = |change: &RowChange| change.row().waiting().is_some_and(|waiting| !waiting.has_message);
        let all_look_ahead = upgrade::all_know_format(self.cx, FORMAT_WITH_LOOKAHEAD);
        changes.iter().any(needs_sweeper) && self.within_deadline(all_look_ahead).await.unwrap_or(false)
    }

    /// Adjusts a change to how the writes before it went. Fails if its step cannot do without a write that failed.
    ///
    /// `archived` is the row to store if its attempts have moved to an archive.
    /// `write_error` is why the change's subscription could not be written, if it could not.
    fn finish_preparing(
        &self,
        RowChange { replaces, mut transition }: RowChange,
        archived: Option<Delivery>,
        write_error: Option<&Error>,
    ) -> Result<Prepared> {
        let unarchived = archived.map(|row| std::mem::replace(&mut transition.row, row));
        if let Some(error) = write_error {
            transition = transition.without_subscription(self.cx.now()).ok_or_else(|| error.clone())?;
            let Delivery { account, subscription, .. } = &transition.row;
            tracing::error!(%account, %subscription, %error, "a subscription was not told of its delivery");
            self.cx.metrics.count("Faults", 1);
        }
        let subscription = self.subscription(&transition.row.id.subscription_uid);
        Ok(Prepared { change: RowChange { replaces, transition }, unarchived, subscription })
    }

    /// Returns the subscription with this uid, if the committer has read it or was given it.
    pub(crate) fn subscription(&self, uid: &Uid) -> Option<SharedSubscription> {
        self.subscriptions.lock().expect("never poisoned").get(uid).cloned()
    }

    fn remember(&self, subscriptions: &[Stored<Subscription>]) {
        let mut known = self.subscriptions.lock().expect("never poisoned");
        for subscription in subscriptions {
            known.entry(subscription.uid.clone()).or_insert_with(|| Arc::new(subscription.clone().into()));
        }
    }

    /// Writes to each subscription what `changes` need of it, such as a wider gap or a booked trim.
    /// Returns the error for each subscription that could not be written. A deleted subscription needs no write.
    async fn update_subscriptions(&self, changes: &[RowChange]) -> BTreeMap<Uid, Error> {
        let mut by_subscription = BTreeMap::<&Uid, Vec<&Transition>>::new();
        for transition in changes.iter().map(|change| &change.transition) {
            if transition.effects.needs_subscription() {
                by_subscription.entry(&transition.row.id.subscription_uid).or_default().push(transition);
            }
        }

        let unknown = by_subscription.iter().filter(|(uid, _)| self.subscription(uid).is_none());
        let rows = Vec::from_iter(unknown.map(|(_, transitions)| &transitions[0].row));
        let read_result = repo::subscriptions::of_rows(&self.cx.table, &rows).await.map(|found| self.remember(&found));

        let mut updating = Vec::new();
        for (uid, transitions) in by_subscription {
            let read_result = read_result.clone();
            updating.push(async move {
                let now = self.cx.now();
                let prepare = |subscription: &mut Subscription| {
                    for transition in &transitions {
                        subscription.prepare_for(transition, now);
                    }
                };
                let updated = match self.subscription(uid) {
                    Some(shared) => self.within_deadline(change_subscription(self.cx, &shared, prepare)).await,
                    // Either the subscription is deleted, which is no error, or reading it failed.
                    None => read_result,
                };
                updated.err().map(|error| (uid.clone(), error))
            });
        }
        join_all(updating).await.into_iter().flatten().collect()
    }

    /// Writes the archives that `changes` call for. Returns for each change the row to store instead of the change's
    /// own, if the row's attempts have moved to an archive.
    async fn update_archives(&self, changes: &[RowChange]) -> Vec<Result<Option<Delivery>>> {
        let mut updating = Vec::new();
        for Transition { row, effects } in changes.iter().map(|change| &change.transition) {
            updating.push(async move {
                if effects.redacts_archives {
                    repo::archives::remove_redirects(&self.cx.table, row).await?;
                }
                let Some(stored_until) = effects.archives_until else { return Ok(None) };
                // Without an archive, the attempts stay on the row. They must be recorded either way.
                let archived = self.within_deadline(self.archive(row, stored_until)).await;
                Ok(archived.inspect_err(|error| tracing::warn!(%error, "attempts stay on their row")).unwrap_or(None))
            });
        }
        join_all(updating).await
    }

    /// Stores the attempts of `row` in an archive, and returns the row without them.
    /// Returns `None` while functions that cannot read an archive may be running.
    async fn archive(&self, row: &Delivery, stored_until: Time) -> Result<Option<Delivery>> {
        if !upgrade::all_know_format(self.cx, FORMAT_WITH_ARCHIVES).await? {
            return Ok(None);
        }
        repo::archives::store(&self.cx.table, row, stored_until).await.map(Some)
    }

    /// Awaits `write`, but fails if that would use up the time that the row's own write needs.
    pub(crate) async fn within_deadline<T>(&self, write: impl Future<Output = Result<T>>) -> Result<T> {
        let Some(deadline) = self.prepare_by else { return write.await };
        let limit: Duration = deadline.left().min(self.cx.table.call_deadline().left());
        tokio::time::timeout(limit, write).await.map_err(Error::during("prepare a delivery's next step"))?
    }
}

/// Stores `change` to a subscription, and keeps the stored version for the next change.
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

/// Writes the rows of `prepared` in few requests, sends their next messages, and does what else follows from each
/// write. Returns a result for each change, in order.
pub(crate) async fn store(cx: &Context, prepared: &[&Prepared]) -> Vec<Committed> {
    let writes = Vec::from_iter(prepared.iter().filter_map(|change| change.row_write()));
    let mut write_results = repo::deliveries::save(&cx.table, &writes).await.into_iter();

    let mut results = Vec::new();
    let mut to_wake = Vec::new();
    for Prepared { change, .. } in prepared {
        let result = match change.replaces {
            Replaces::AlreadyStored => Ok(None),
            Replaces::Row(_) | Replaces::Nothing => write_results.next().expect("a result for each write"),
        };
        if let (Ok(Some(_)), Some(hops)) = (&result, change.transition.effects.message_hops) {
            to_wake.push((change.row(), hops));
        }
        results.push(result);
    }
    // A failure here is only logged. The due index leads the sweeper to the rows, and it rescues them.
    cx.queues.wake(&to_wake, cx.now()).await;

    for (change, result) in prepared.iter().zip(&mut results) {
        if let Ok(stored) = result
            && let Err(error) = change.follow_up(cx, stored.is_some()).await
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

    /// Returns the write of the row, or `None` if an earlier try has stored the row.
    fn row_write(&self) -> Option<RowWrite<'_>> {
        let old = match &self.change.replaces {
            Replaces::Row(row) => Some(&**row),
            Replaces::Nothing => None,
            Replaces::AlreadyStored => return None,
        };
        Some(RowWrite { old, new: self.row(), precondition: self.change.transition.effects.precondition })
    }

    /// Makes the writes that come after the row's own. `has_won` says whether this call stored the row.
    async fn follow_up(&self, cx: &Context, has_won: bool) -> Result<()> {
        let Transition { row, effects } = &self.change.transition;
        // A trim, a cancel or a recall may have closed the row while its attempt was under way. The attempt is
        // then added to the closed row.
        if effects.records_attempt() && !has_won {
            let with_attempt = self.unarchived.as_ref().unwrap_or(row);
            return repo::deliveries::add_attempt_to_closed(&cx.table, with_attempt, cx.now()).await;
        }

        // A new row that is stored late may lie where the trim has stopped looking, so the log must be counted again.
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
