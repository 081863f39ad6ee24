//! Finds the sources that are in force. One that cannot be used as it is written stays as it last was.
//!
//! The table names each source's last good version, and the secret's own store keeps that version's text.
//! So a new instance finds it too, and no secret is copied into the table.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use secrecy::ExposeSecret;
use surehook_core::inbound::sources::{GoodVersions, InForce, ListedSource, SourceFile};
use surehook_core::value::ids::SourceName;
use surehook_core::value::time::{Time, seconds};
use surehook_store::error::{Error, Result};
use surehook_store::secret_source::SUSPECT_AGE;
use surehook_store::table::item::Stored;

use crate::inbound::inbox::Inbox;

/// The webhook that first meets a new version waits for this.
const LOOK_UP_TIMEOUT: Duration = seconds(4);

/// What this instance last made of the document.
#[derive(Default)]
struct KnownSources(Mutex<Option<LoadedSources>>);

#[derive(Clone)]
struct LoadedSources {
    /// `None` if the document could not be read.
    version: Option<String>,
    in_force: Arc<InForce>,
    /// When to try again, if the good versions could not be looked up.
    good_until: Time,
}

pub async fn get(inbox: &Inbox, name: &SourceName, max_age: Duration) -> Result<Option<ListedSource>> {
    let in_force = self::in_force(inbox, max_age).await?;
    match (in_force.file.get(name), &in_force.fault) {
        // The broken document may be the one that adds it, so its sender should try again.
        (None, Some(fault)) => Err(Error::new("find a source", fault.clone())),
        (listed, _) => Ok(listed),
    }
}

/// An error if the document cannot be used, and no source has a good version.
pub async fn in_force(inbox: &Inbox, max_age: Duration) -> Result<Arc<InForce>> {
    let in_force = load_sources(inbox, max_age).await;
    match &in_force.fault {
        Some(fault) if in_force.file.all().is_empty() => Err(Error::new("find a source", fault.clone())),
        _ => Ok(in_force),
    }
}

async fn load_sources(inbox: &Inbox, max_age: Duration) -> Arc<InForce> {
    let current = inbox.sources.current(max_age).await;
    let version = current.as_ref().ok().map(|current| current.id.clone());
    let known = inbox.caches.of::<KnownSources>().0.lock().expect("never poisoned").clone();
    if let Some(known) = &known
        && known.version == version
        && inbox.clock.now() < known.good_until
    {
        return known.in_force.clone();
    }
    let written = current.map_err(|error| error.to_string()).and_then(|current| {
        SourceFile::new(current.text.expose_secret()).map_err(|why| format!("the sources cannot be used: {why}"))
    });
    let mut in_force = InForce::new(written);
    let looked_up =
        tokio::time::timeout(LOOK_UP_TIMEOUT, add_good_versions(inbox, version.as_deref(), &mut in_force)).await;
    // What this instance had is the best that is known if the table cannot be asked, or was never told of it.
    if let Some(known) = &known
        && (!matches!(looked_up, Ok(Ok(()))) || known.good_until != Time::MAX)
    {
        in_force.fall_back_on(&known.in_force.file, |_| true);
    }
    let good_until = match looked_up.map_err(Error::during("reach the table")).flatten() {
        Ok(()) => Time::MAX,
        Err(error) => {
            tracing::warn!(%error, "the sources' last good versions could not be looked up");
            inbox.clock.now() + SUSPECT_AGE
        }
    };
    let in_force = Arc::new(in_force);
    let known = LoadedSources { version, in_force: in_force.clone(), good_until };
    *inbox.caches.of::<KnownSources>().0.lock().expect("never poisoned") = Some(known);
    in_force
}

async fn add_good_versions(inbox: &Inbox, version: Option<&str>, in_force: &mut InForce) -> Result<()> {
    let good = note_good_versions(inbox, version, in_force).await?;
    let mut result = Ok(());
    for id in good.needed_by(in_force) {
        let earlier = inbox.sources.earlier(id).await;
        match earlier.and_then(|text| SourceFile::new(text.expose_secret()).map_err(Error::during("read the sources")))
        {
            Ok(earlier) => in_force.fall_back_on(&earlier, |name| good.is_last_good(name, id)),
            // The other versions may still be there.
            Err(error) => result = Err(error),
        }
    }
    result
}

/// Gives them as they are stored afterwards.
async fn note_good_versions(inbox: &Inbox, version: Option<&str>, written: &InForce) -> Result<GoodVersions> {
    let note = |good: &mut GoodVersions| version.iter().for_each(|version| good.note(version, written));
    let mut first = GoodVersions::default();
    if let Some(stored) = inbox.table.reload(&first).await? {
        return Ok(inbox.table.modify(&stored, note).await?.map(Stored::into_inner).unwrap_or_default());
    }
    note(&mut first);
    // An instance that wins this race has just read the document too.
    if first != GoodVersions::default() {
        inbox.table.insert(&first).await?;
    }
    Ok(first)
}
