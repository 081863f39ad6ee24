//! Writes down a refused request, so that the source's owner can see why.

use std::time::Duration;

use surehook_core::inbound::refusals::{Refusals, RefusedRequest};
use surehook_core::inbound::sources::keep_of;
use surehook_core::value::ids::SourceName;
use surehook_core::value::time::seconds;
use surehook_store::error::{Error, Result};
use surehook_store::secret_source::USUAL_AGE;

use crate::cache::{Cache, NO_EXPIRY};
use crate::inbound::inbox::Inbox;
use crate::inbound::sources;

/// The refusal itself waits for this.
const TIMEOUT: Duration = seconds(2);

/// What this instance has refused, by source and kind, so that a flood does not even cost reads.
struct RecentRefusals(Cache<(SourceName, String), Refusals>);

impl Default for RecentRefusals {
    fn default() -> Self {
        Self(Cache::new(10_000, NO_EXPIRY))
    }
}

pub async fn note(inbox: &Inbox, source: &SourceName, status: u16, reason: &str) {
    let refusal = RefusedRequest { at: inbox.clock.now(), status, reason: reason.into() };
    let noted = tokio::time::timeout(TIMEOUT, try_note(inbox, source, &refusal)).await;
    if let Err(error) = noted.map_err(Error::during("write a refusal")).flatten() {
        tracing::warn!(%source, %error, "a refusal is not in the log");
    }
}

async fn try_note(inbox: &Inbox, source: &SourceName, refusal: &RefusedRequest) -> Result<()> {
    // Only for a source that exists, or strangers could make up names without end.
    let keep = sources::get(inbox, source, USUAL_AGE).await?.as_ref().map(keep_of).filter(|keep| !keep.is_zero());
    let Some(until) = keep.map(|keep| refusal.at + keep) else { return Ok(()) };
    let mut new = Refusals::like(source, refusal);
    let recent = &inbox.caches.of::<RecentRefusals>().0;
    let key = (source.clone(), new.kind.clone());
    if !recent.update(key.clone(), refusal.at, || new.clone(), |known| known.add(refusal, until)) {
        return Ok(());
    }
    new.add(refusal, until);
    let mut stored = inbox.table.reload(&new).await?;
    if stored.is_none() && inbox.table.insert(&new).await?.is_none() {
        stored = inbox.table.reload(&new).await?;
    }
    let Some(stored) = stored else { return Ok(()) };
    let mut is_added = false;
    let stored = inbox.table.modify(&stored, |refusals| is_added = refusals.add(refusal, until)).await?;
    // Other instances have used this minute's share. The stored item says when the next begins.
    if let Some(full) = stored
        && !is_added
    {
        recent.insert(key, full.into_inner(), refusal.at);
    }
    Ok(())
}
