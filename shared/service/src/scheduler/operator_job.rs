//! The operator's job is one stored record, which holds either a recall or a replay for all.

use async_trait::async_trait;
use surehook_core::jobs::turns::Progress;
use surehook_core::operator::operator_job::{OperatorJob, Work};
use surehook_store::error::Result;
use surehook_store::table::item::Stored;
use surehook_store::table::jobs::JobId;

use crate::jobs::worker::Worker;
use crate::scheduler::job::Job;

#[async_trait]
impl Job for Stored<OperatorJob> {
    async fn run_slice(&self, worker: &Worker) -> Result<Progress<JobId>> {
        Ok(Progress::more_if(match &self.work {
            Work::Recall(_) => crate::jobs::recalling::run_slice(&worker, self).await?,
            Work::Replay(replay) => crate::jobs::replaying_for_all::run_slice(&worker, self, replay.clone()).await?,
        }))
    }
}
