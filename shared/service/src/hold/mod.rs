//! Putting a hold on, and lifting it.

mod release;
pub(crate) mod reminder;
pub(crate) mod restrictions;
pub mod withholding;

use surehook_catalog::definition::Viewer;
use surehook_core::hold::{Hold, MAX_HOLDS, NewHold};
use surehook_core::job::operator_job::OperatorJob;
use surehook_core::job::replay::ReplayStatus;
use surehook_core::subscription::matching::TypePattern;
use surehook_core::value::ids::{AccountId, HoldId};
use surehook_store::repo;
use surehook_store::table::item::Stored;

use crate::account;
use crate::context::Context;
use crate::failure::{Failure, Result};

/// What would go out if a hold were lifted.
pub struct BehindHold {
    pub parked: u64,
    /// The deliveries that it covers, and has not parked since their attempts have not fallen due.
    pub not_due: u64,
    /// False if there were too many to count.
    pub is_all: bool,
    /// The running recalls that may mean some of them.
    pub recalls: Vec<OperatorJob>,
}

pub async fn create(cx: &Context, new: NewHold) -> Result<Hold> {
    // A hold on a mistyped account would seem to work, and hold nothing.
    if let Some(id) = &new.account {
        account::get(cx, id).await?;
    }
    let hold = Hold::new(HoldId::generated(&cx.new_ids().uid), new, cx.now());
    if repo::holds::active(&cx.table).await?.iter().filter(|other| other.id != hold.id).count() >= MAX_HOLDS {
        return Err(Failure::TooManyHolds { most: MAX_HOLDS });
    }
    cx.table.insert(&hold).await?;
    tracing::info!(hold = %hold.id, "a hold is on");
    Ok(hold)
}

/// Those that are on, in the order of their ids.
pub async fn list(cx: &Context) -> Result<Vec<Hold>> {
    Ok(repo::holds::active(&cx.table).await?)
}

/// Those that are on for `account`, but for any whose type `viewer` may not see.
pub async fn list_for(cx: &Context, account: &AccountId, viewer: &Viewer) -> Result<Vec<Hold>> {
    let mut holds = list(cx).await?;
    holds.retain(|hold| hold.is_for(account));
    if holds.iter().any(|hold| hold.kind.is_some()) {
        let types = repo::catalog::summaries(&cx.table).await?;
        let is_hidden = |pattern: &TypePattern| {
            let mut covered = types.iter().filter(|one| pattern.matches(&one.name)).peekable();
            covered.peek().is_some() && covered.all(|one| !viewer.sees(&one.feature_flags))
        };
        holds.retain(|hold| !hold.kind.as_ref().is_some_and(is_hidden));
    }
    Ok(holds)
}

pub async fn backlog_of(cx: &Context, hold: &Hold) -> Result<BehindHold> {
    let (parked, is_all_parked) = repo::holds::count_parked(&cx.table, &hold.id, 8000).await?;
    let account = match &hold.account {
        Some(id) => repo::accounts::get(&cx.table, id).await?,
        None => None,
    };
    let (mut rows, is_all) =
        repo::holds::waiting_rows(&cx.table, account.as_ref().map(|one| &one.tenant), 2000).await?;
    rows.retain(|row| hold.covers(&row.account, &row.kind));

    let mut recalls = Vec::new();
    for rule in repo::recalls::running(&cx.table, cx.now()).await? {
        recalls.extend(repo::operator_jobs::get(&cx.table, &rule.job).await?.map(Stored::into_inner));
    }
    recalls.retain(|job| job.status == ReplayStatus::Running && job.account().is_none_or(|id| hold.is_for(id)));
    Ok(BehindHold { parked: parked as u64, not_due: rows.len() as u64, is_all: is_all_parked && is_all, recalls })
}

/// Its job then releases what was parked.
pub async fn lift(cx: &Context, id: &HoldId) -> Result<()> {
    let hold = repo::holds::get(&cx.table, id)
        .await?
        .filter(|hold| hold.is_on())
        .ok_or_else(|| Failure::NoHold(id.clone()))?;
    cx.table.modify(&hold, |hold| hold.lift(cx.now())).await?;
    tracing::info!(hold = %id, "a hold was lifted");
    Ok(())
}
