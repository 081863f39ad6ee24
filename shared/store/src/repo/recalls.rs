//! The [rules](surehook_core::recall::rule) of recalls: those that are running, and all that went by a range.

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

/// Every sender reads these.
const RUNNING: &str = "running#";
/// Only the repeat of a publish that was cut off reads these.
const ALL: &str = "all#";

/// No job runs for this long.
const LONGEST_RUN: Duration = days(30);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListedRule {
    /// Which of the two lists it is on.
    is_running: bool,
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
        key(if self.is_running { RUNNING } else { ALL }, &self.rule.job)
    }

    fn expires(&self) -> Option<Time> {
        Some(self.rule.job.time() + if self.is_running { LONGEST_RUN } else { LONGEST_RETENTION + MAX_WAIT })
    }
}

/// Stores a recall's job and its rule together. It does nothing if the job is there.
pub async fn start(table: &Table, job: &OperatorJob, rule: RecallRule) -> Result<()> {
    let mut writes = vec![insertion(job)?, overwrite(&ListedRule { is_running: true, rule: rule.clone() })?];
    if !rule.names_its_events() {
        writes.push(overwrite(&ListedRule { is_running: false, rule })?);
    }
    table.transact(writes).await.map(drop)
}

/// A canceled recall means no further event.
pub async fn withdraw(table: &Table, job: &Seq) -> Result<()> {
    table.delete_at(&key(ALL, job)).await
}

/// The rules of the recalls that went by a range, and were accepted at `time` or later.
pub async fn since(table: &Table, time: Time) -> Result<Vec<RecallRule>> {
    let from = key(ALL, &Seq::first_at(time - CLOCK_SKEW)).sk;
    let all = table.query::<ListedRule>(partition(), from, format!("{ALL}~")).take(usize::MAX).await?;
    Ok(all.into_iter().map(|listed| listed.into_inner().rule).collect())
}

/// A rule's job says whether it is still running. Whoever first sees that it is not takes the rule off the list.
pub async fn running(table: &Table, now: Time) -> Result<Vec<RecallRule>> {
    let listed = table.query_prefix::<ListedRule>(partition(), RUNNING).take(usize::MAX).await?;
    let jobs: Vec<Stored<OperatorJob>> =
        table.get_all(listed.iter().map(|listed| job_key(&listed.rule.job)).collect()).await?;
    let mut rules = Vec::new();
    for listed in listed {
        let is_over = jobs.iter().any(|job| job.id == listed.rule.job && job.due_at.is_none());
        if !is_over && Some(now) < listed.expires() {
            rules.push(listed.into_inner().rule);
        } else if let Err(error) = table.delete(&*listed).await {
            tracing::warn!(%error, "the rule of a recall that is over is still listed");
        }
    }
    Ok(rules)
}
