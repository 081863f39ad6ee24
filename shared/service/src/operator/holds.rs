//! Putting a hold on, and lifting it.

use surehook_core::catalog::definition::Viewer;
use surehook_core::jobs::replay::ReplayStatus;
use surehook_core::operator::hold::{Hold, MAX_HOLDS, NewHold};
use surehook_core::operator::operator_job::OperatorJob;
use surehook_core::subscriptions::matching::TypePattern;
use surehook_core::values::ids::{AccountId, HoldId};
use surehook_store::table::item::Stored;

use crate::failure::{Failure, Result};
use crate::services::Services;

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

pub async fn create(cx: &Services, new: NewHold) -> Result<Hold> {
    // A hold on a mistyped account would seem to work, and hold nothing.
    if let Some(id) = &new.account {
        crate::accounts::get(cx, id).await?;
    }
    let hold = Hold::new(HoldId::generated(&cx.new_ids().uid), new, cx.now());
    if surehook_store::table::holds::active(&cx.table).await?.iter().filter(|other| other.id != hold.id).count()
        >= MAX_HOLDS
    {
        return Err(Failure::TooManyHolds { most: MAX_HOLDS });
    }
    cx.table.insert(&hold).await?;
    tracing::info!(hold = %hold.id, "a hold is on");
    Ok(hold)
}

/// Those that are on, in the order of their ids.
pub async fn list(cx: &Services) -> Result<Vec<Hold>> {
    Ok(surehook_store::table::holds::active(&cx.table).await?)
}

/// Those that are on for `account`, but for any whose type `viewer` may not see.
pub async fn list_for(cx: &Services, account: &AccountId, viewer: &Viewer) -> Result<Vec<Hold>> {
    let mut holds = crate::operator::holds::list(cx).await?;
    holds.retain(|hold| hold.is_for(account));
    if holds.iter().any(|hold| hold.kind.is_some()) {
        let types = surehook_store::table::catalog::summaries(&cx.table).await?;
        let is_hidden = |pattern: &TypePattern| {
            let mut covered = types.iter().filter(|one| pattern.matches(&one.name)).peekable();
            covered.peek().is_some() && covered.all(|one| !viewer.sees(&one.feature_flags))
        };
        holds.retain(|hold| !hold.kind.as_ref().is_some_and(is_hidden));
    }
    Ok(holds)
}

pub async fn backlog_of(cx: &Services, hold: &Hold) -> Result<BehindHold> {
    let (parked, is_all_parked) = surehook_store::table::holds::count_parked(&cx.table, &hold.id, 8000).await?;
    let account = match &hold.account {
        Some(id) => surehook_store::table::accounts::get(&cx.table, id).await?,
        None => None,
    };
    let (mut rows, is_all) =
        surehook_store::table::holds::waiting_rows(&cx.table, account.as_ref().map(|one| &one.tenant), 2000).await?;
    rows.retain(|row| hold.covers(&row.account, &row.kind));

    let mut recalls = Vec::new();
    for rule in surehook_store::table::recalls::running(&cx.table, cx.now()).await? {
        recalls.extend(surehook_store::table::operator::get(&cx.table, &rule.job).await?.map(Stored::into_inner));
    }
    recalls.retain(|job| job.status == ReplayStatus::Running && job.account().is_none_or(|id| hold.is_for(id)));
    Ok(BehindHold { parked: parked as u64, not_due: rows.len() as u64, is_all: is_all_parked && is_all, recalls })
}

/// Its job then releases what was parked.
pub async fn lift(cx: &Services, id: &HoldId) -> Result<()> {
    let hold = surehook_store::table::holds::get(&cx.table, id)
        .await?
        .filter(|hold| hold.is_on())
        .ok_or_else(|| Failure::NoHold(id.clone()))?;
    cx.table.modify(&hold, |hold| hold.lift(cx.now())).await?;
    tracing::info!(hold = %id, "a hold was lifted");
    Ok(())
}
