//! `surehook import --from-svix`. It adds what is missing, and overwrites nothing.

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

use crate::client::{Client, Failure};
use crate::from_svix::report::Report;
use crate::from_svix::source::Source;
use crate::output::counting_bar;

/// Svix's hosted service limits the rate of calls.
const APPLICATIONS_AT_ONCE: usize = 4;

struct Copy {
    source: Source,
    api: Client,
    dry_run: bool,
    restore_deleted: bool,
    report: Report,
    /// Those that a dry run would have registered.
    awaited_types: RefCell<BTreeSet<String>>,
}

pub(crate) async fn run(
    url: &str,
    token: Option<&str>,
    dry_run: bool,
    restore_deleted: bool,
    api: &Client,
) -> Result<()> {
    let token = token.ok_or(Failure::Usage("no token for Svix; set SVIX_AUTH_TOKEN, or pass --svix-token"))?;
    let copy = Copy {
        source: Source::new(url, token)?,
        api: api.for_operator(),
        dry_run,
        restore_deleted,
        report: Report::default(),
        awaited_types: RefCell::default(),
    };
    let copied = copy.everything().await;
    copy.report.print_notes();
    copied.context("stopped, and it is safe to run again")?;
    copy.report.finish(dry_run, api.output)
}

impl Copy {
    async fn everything(&self) -> Result<()> {
        self.event_types().await?;
        let applications: Vec<Value> = self.source.list("/app", &[]).await?;
        let bar = counting_bar(applications.len(), "applications")?;
        let copies =
            stream::iter(&applications).map(|one| self.application(one)).buffer_unordered(APPLICATIONS_AT_ONCE);
        let copied = copies.inspect(|_| bar.inc(1)).try_collect().await;
        bar.finish_and_clear();
        copied
    }
}
