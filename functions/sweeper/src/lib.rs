//! The sweeper: runs one sweep each time that its schedule fires.

use std::sync::Arc;

use surehook_aws::lambda::Lambda;
use surehook_core::values::invalid::Invalid;
use surehook_service::services::Services;
use surehook_service::sweep::run::Report;
use surehook_store::clock::Deadline;
use surehook_store::mail::Mailer;

pub struct Sweeper {
    pub services: Services,
    pub mailer: Arc<dyn Mailer>,
}

impl Sweeper {
    pub fn on(lambda: &Lambda<'_>) -> Result<Self, Invalid> {
        Ok(Self { services: lambda.services()?, mailer: lambda.mailer() })
    }

    pub async fn sweep(&self, deadline: Deadline) -> Report {
        surehook_service::sweep::sweeping::run_sweep(&self.services, &*self.mailer, deadline).await
    }
}
