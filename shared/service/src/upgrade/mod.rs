//! What may be used while functions of an earlier version can still run.
//!
//! During an upgrade, old and new functions run side by side. Each version has a storage *format*, and the *upgrade
//! gate* says which format all running functions know. The checks here refuse whatever an older function could not
//! read. Once the gate has risen, the jobs in [`migration`] bring the stored items up to date.

pub mod migration;

use async_recursion::async_recursion as boxed;
use surehook_core::job::replay::Replay;
use surehook_core::job::selection::Selection;
use surehook_core::job::task::SvixReplay;
use surehook_core::upgrade_gate::FORMAT;
use surehook_store::table::gate::running_format;

use crate::context::Context;
use crate::failure::{Failure, Result};

/// The first storage format whose functions widen a subscription's gap when a delivery falls behind.
const FIRST_FORMAT_WITH_GAPS: u64 = 4;

/// Whether every running function knows the storage format `format`, so that it may be written.
#[boxed]
pub async fn all_know_format(cx: &Context, format: u64) -> surehook_store::error::Result<bool> {
    Ok(running_format(&cx.table, cx.now()).await? >= format)
}

/// Refuses `feature`, which is new in this version, while functions of an earlier version may still run.
#[boxed]
pub async fn require_current_format(cx: &Context, feature: &str) -> Result<()> {
    if !all_know_format(cx, FORMAT).await? {
        return Err(Failure::UpgradeUnderWay { feature: feature.to_owned() });
    }
    Ok(())
}

/// Refuses an event type or a prefix with `/` or `:` while functions of format 3 may run, since they cannot read such a
/// name.
pub(crate) async fn require_readable_type(cx: &Context, name: &str) -> Result<()> {
    if name.contains(['/', ':']) {
        require_current_format(cx, "an event type with / or :").await?;
    }
    Ok(())
}

/// Refuses a selection of events whose type pattern a running function could not read.
pub(crate) async fn require_readable_selection(cx: &Context, selection: &Selection) -> Result<()> {
    match selection {
        Selection::Range { kind: Some(pattern), .. } => require_readable_type(cx, pattern.as_str()).await,
        _ => Ok(()),
    }
}

/// Refuses a replay that names an event type that a running function could not read.
pub(crate) async fn require_readable_replay(cx: &Context, replay: &Replay) -> Result<()> {
    if let Some(SvixReplay::Bulk { events, .. }) = &replay.svix_task {
        for kind in &events.kinds {
            require_readable_type(cx, kind.as_str()).await?;
        }
    }
    require_readable_selection(cx, &replay.selection).await
}

/// Whether every running function widens gaps. Until then, a gap cannot be trusted to cover all missing events.
pub(crate) async fn trusts_gaps(cx: &Context) -> surehook_store::error::Result<bool> {
    all_know_format(cx, FIRST_FORMAT_WITH_GAPS).await
}
