//! `surehook import --from-svix`. It adds what is missing, and overwrites nothing.
//!
//! Svix's *applications* become accounts, and its *endpoints* become subscriptions. [`source`] reads from Svix, and
//! [`rows`] converts what it reads. [`event_types`] are copied first, and then [`applications`] with their endpoints.
//! [`report`] gathers what became of each, with its *omissions*: the parts that could not be copied.

mod applications;
mod event_types;
pub(crate) mod report;
mod rows;
mod source;

use std::cell::RefCell;
use std::collections::BTreeSet;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use crate::client::{ApiClient, CommandError};
use crate::from_svix::report::CopyReport;
use crate::from_svix::source::SvixServer;
use crate::output::counting_bar;

/// How many applications are copied concurrently. It is low, since Svix's hosted service limits the rate of calls.
const APPLICATIONS_AT_ONCE: usize = 4;

/// The state of one import from Svix.
struct SvixImport {
    source: SvixServer,
    api: ApiClient,
    dry_run: bool,
    restore_deleted: bool,
    report: CopyReport,
    /// In a dry run, the event types that a real run would have registered.
    unregistered_types: RefCell<BTreeSet<String>>,
}

pub(crate) async fn run(
    url: &str,
    token: Option<&str>,
    dry_run: bool,
    restore_deleted: bool,
    api: &ApiClient,
) -> Result<()> {
    let token = token.ok_or(CommandError::Usage("no token for Svix; set SVIX_AUTH_TOKEN, or pass --svix-token"))?;
    let import = SvixImport {
        source: SvixServer::new(url, token)?,
        api: api.for_operator(),
        dry_run,
        restore_deleted,
        report: CopyReport::default(),
        unregistered_types: RefCell::default(),
    };
    let copied = import.copy_all().await;
    import.report.print_notes();
    copied.context("stopped, and it is safe to run again")?;
    import.report.finish(dry_run, api.output)
}

impl SvixImport {
    async fn copy_all(&self) -> Result<()> {
        self.copy_event_types().await?;
        let applications: Vec<Value> = self.source.list("/app", &[]).await?;
        let bar = counting_bar(applications.len(), "applications")?;
        let copies = stream::iter(&applications)
            .map(|application| self.copy_application(application))
            .buffer_unordered(APPLICATIONS_AT_ONCE);
        let copied = copies.inspect(|_| bar.inc(1)).try_collect().await;
        bar.finish_and_clear();
        copied
    }
}
