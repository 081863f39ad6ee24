//! The sweeper: runs one sweep each time that its schedule fires.

use std::sync::Arc;

use surehook_aws::lambda::Lambda;
use surehook_core::value::invalid::Invalid;
use surehook_service::context::Context;
use surehook_service::scheduler;
use surehook_service::scheduler::sweep::SweepReport;
use surehook_store::clock::Deadline;
use surehook_store::mail::Mailer;

pub struct Sweeper {
    pub cx: Context,
    pub mailer: Arc<dyn Mailer>,
}

impl Sweeper {
    pub fn on(lambda: &Lambda<'_>) -> Result<Self, Invalid> {
        Ok(Self { cx: lambda.cx()?, mailer: lambda.mailer() })
    }

    pub async fn sweep(&self, deadline: Deadline) -> SweepReport {
        scheduler::run_sweep(&self.cx, &*self.mailer, deadline).await
    }
}
