//! What may be used while functions of an earlier version can still run.

pub mod migration;

use surehook_core::job::replay::Replay;
use surehook_core::job::selection::Selection;
use surehook_core::job::task::Resending;
use surehook_core::upgrade_gate::FORMAT;
use surehook_store::table::gate::running_format;

use crate::context::Context;
use crate::failure::{Failure, Result};

/// Whether every running function knows the storage format `format`, so that it may be written.
pub async fn all_know_format(cx: &Context, format: u64) -> surehook_store::error::Result<bool> {
    Ok(running_format(&cx.table, cx.now()).await? >= format)
}

/// Refuses `feature`, which is new in this version, while functions of an earlier one may still run.
pub async fn require_current_format(cx: &Context, feature: &str) -> Result<()> {
    match all_know_format(cx, FORMAT).await? {
        true => Ok(()),
        false => Err(Failure::UpgradeUnderWay { feature: feature.to_owned() }),
    }
}

/// Refuses a type or a prefix with `/` or `:` while functions of format 3 may run, since those cannot read one.
pub(crate) async fn require_readable_type(cx: &Context, name: &str) -> Result<()> {
    if name.contains(['/', ':']) {
        require_current_format(cx, "an event type with / or :").await?;
    }
    Ok(())
}

pub(crate) async fn require_readable_selection(cx: &Context, selection: &Selection) -> Result<()> {
    match selection {
        Selection::Range { kind: Some(pattern), .. } => require_readable_type(cx, pattern.as_str()).await,
        _ => Ok(()),
    }
}

pub(crate) async fn require_readable_replay(cx: &Context, replay: &Replay) -> Result<()> {
    if let Some(Resending::Bulk { events, .. }) = &replay.resending {
        for kind in &events.kinds {
            require_readable_type(cx, kind.as_str()).await?;
        }
    }
    require_readable_selection(cx, &replay.selection).await
}

/// Whether every running function widens gaps.
pub(crate) async fn trusts_gaps(cx: &Context) -> surehook_store::error::Result<bool> {
    all_know_format(cx, 4).await
}
