//! The [rules](surehook_core::recall::rule) of recalls, in two lists: the recalls that are running, and all recalls
//! that select events by a range.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use surehook_core::job::operator_job::OperatorJob;
use surehook_core::recall::rule::RecallRule;
use surehook_core::timing::{CLOCK_SKEW, LONGEST_RETENTION, MAX_WAIT};
use surehook_core::value::ids::Seq;
use surehook_core::value::time::{Time, days};

use crate::db::value::Key;
use crate::error::Result;
use crate::keys::{NO_TENANT, job_key};
use crate::table::Table;
use crate::table::item::{Item, Stored};
use crate::table::write::{insertion, overwrite};

/// Begins the sort keys of the running recalls' rules. Every sender reads this list.
const RUNNING_PREFIX: &str = "running#";
/// Begins the sort keys of the rules of all recalls of a range. Only the repeat of a publish that was cut off reads
/// this list.
const RANGE_PREFIX: &str = "all#";

/// No job runs for this long.
const LONGEST_RUN: Duration = days(30);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListedRule {
    /// Whether this item is on the list of running recalls, and not on the list of recalls of a range.
    #[serde(rename = "isRunning")]
    is_in_running_list: bool,
    rule: RecallRule,
}

fn partition() -> String {
    format!("recalls#{NO_TENANT}")
}

fn key(list: &str, job: &Seq) -> Key {
    Key { pk: partition(), sk: format!("{list}{job}") }
}

impl Item for ListedRule {
    fn key(&self) -> Key {
        key(if self.is_in_running_list { RUNNING_PREFIX } else { RANGE_PREFIX }, &self.rule.job)
    }

    fn expires(&self) -> Option<Time> {
        let kept_for = if self.is_in_running_list { LONGEST_RUN } else { LONGEST_RETENTION + MAX_WAIT };
        Some(self.rule.job.time() + kept_for)
    }
}

/// Stores a recall's job and its rule in one transaction. Does nothing if the job is stored already.
pub async fn start(table: &Table, job: &OperatorJob, rule: RecallRule) -> Result<()> {
    let mut writes = vec![insertion(job)?, overwrite(&ListedRule { is_in_running_list: true, rule: rule.clone() })?];
    if !rule.names_its_events() {
        writes.push(overwrite(&ListedRule { is_in_running_list: false, rule })?);
    }
    table.transact(writes).await.map(drop)
}

/// Takes a canceled recall's rule off the list of recalls of a range, so that it applies to no further event.
pub async fn withdraw(table: &Table, job: &Seq) -> Result<()> {
    table.delete_at(&key(RANGE_PREFIX, job)).await
}

/// Returns the rules of the recalls of a range that were accepted at `time` or later.
pub async fn since(table: &Table, time: Time) -> Result<Vec<RecallRule>> {
    let from = key(RANGE_PREFIX, &Seq::first_at(time - CLOCK_SKEW)).sk;
    let listed = table.query::<ListedRule>(partition(), from, format!("{RANGE_PREFIX}~")).take(usize::MAX).await?;
    Ok(listed.into_iter().map(|listed| listed.into_inner().rule).collect())
}

/// Returns the rules of the recalls that are running. A rule whose job is over is deleted from the list, by whichever
/// call sees that first.
pub async fn running(table: &Table, now: Time) -> Result<Vec<RecallRule>> {
    let listed = table.query_prefix::<ListedRule>(partition(), RUNNING_PREFIX).take(usize::MAX).await?;
    let jobs: Vec<Stored<OperatorJob>> =
        table.get_all(listed.iter().map(|listed| job_key(&listed.rule.job)).collect()).await?;

    let mut rules = Vec::new();
    for listed in listed {
        let is_over = jobs.iter().any(|job| job.id == listed.rule.job && job.due_at.is_none());
        let is_current = Some(now) < listed.expires();
        if !is_over && is_current {
            rules.push(listed.into_inner().rule);
        } else if let Err(error) = table.delete(&*listed).await {
            tracing::warn!(%error, "the rule of a recall that is over is still listed");
        }
    }
    Ok(rules)
}
