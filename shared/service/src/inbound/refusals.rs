//! Records refused requests, so that the source's owner can see why they were refused.

use std::time::Duration;

use async_recursion::async_recursion as boxed;
use surehook_core::inbound::refusals::{Refusals, RefusedRequest};
use surehook_core::inbound::sources::retention_of;
use surehook_core::value::ids::SourceName;
use surehook_core::value::time::seconds;
use surehook_store::error::{Error, Result};
use surehook_store::secret_source::MAX_CACHE_AGE;

use crate::cache::{Cache, NO_EXPIRY};
use crate::inbound::inbox::Inbox;
use crate::inbound::sources;

/// The limit on recording a refusal. The answer to the refused request waits for the write.
const WRITE_TIMEOUT: Duration = seconds(2);

const MAX_CACHED_KINDS: usize = 10_000;

/// What this instance has refused, by source and kind, so that a flood does not even cost reads.
struct RecentRefusals(Cache<(SourceName, String), Refusals>);

impl Default for RecentRefusals {
    fn default() -> Self {
        Self(Cache::new(MAX_CACHED_KINDS, NO_EXPIRY))
    }
}

/// Records a refused request in the source's log. A failure to do so is only logged.
#[boxed]
pub async fn record(inbox: &Inbox, source: &SourceName, status: u16, reason: &str) {
    let refusal = RefusedRequest { at: inbox.clock.now(), status, reason: reason.into() };
    let recorded = tokio::time::timeout(WRITE_TIMEOUT, try_record(inbox, source, &refusal)).await;
    if let Err(error) = recorded.map_err(Error::during("write a refusal")).flatten() {
        tracing::warn!(%source, %error, "a refusal is not in the log");
    }
}

async fn try_record(inbox: &Inbox, source: &SourceName, refusal: &RefusedRequest) -> Result<()> {
    // Record only for a source that exists. Otherwise strangers could make up names without end.
    let Some(listed) = sources::get(inbox, source, MAX_CACHE_AGE).await? else { return Ok(()) };
    let retention = retention_of(&listed);
    if retention.is_zero() {
        return Ok(());
    }
    let until = refusal.at + retention;

    let mut new = Refusals::empty_for(source, refusal);
    let recent = &inbox.caches.of::<RecentRefusals>().0;
    let key = (source.clone(), new.kind.clone());
    let is_within_limit = recent.update(key.clone(), refusal.at, || new.clone(), |cached| cached.add(refusal, until));
    if !is_within_limit {
        return Ok(());
    }

    new.add(refusal, until);
    let mut stored = inbox.table.reload(&new).await?;
    if stored.is_none() && inbox.table.insert(&new).await?.is_none() {
        stored = inbox.table.reload(&new).await?;
    }
    // Without an earlier item, the insert has recorded the refusal.
    let Some(stored) = stored else { return Ok(()) };

    let mut is_added = false;
    let stored = inbox.table.modify(&stored, |refusals| is_added = refusals.add(refusal, until)).await?;
    // Other instances have used up this minute's writes. Cache the stored item, which says when the next is allowed.
    if let Some(full) = stored
        && !is_added
    {
        recent.insert(key, full.into_inner(), refusal.at);
    }
    Ok(())
}
