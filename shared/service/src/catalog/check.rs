//! Holds publishes and subscriptions to the catalog. Under `open` it reads nothing.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::value::RawValue;
use surehook_catalog::definition::Viewer;
use surehook_catalog::strictness::{Registered, Strictness};
use surehook_core::subscription::matching::{TypePattern, TypePatterns};
use surehook_core::value::ids::EventType;
use surehook_core::value::invalid::Invalid;
use surehook_core::value::time::{Time, seconds};
use surehook_store::error::Error;
use surehook_store::repo;

use crate::caller::Caller;
use crate::catalog::cache;
use crate::catalog::cache::KnownType;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::upgrade;

/// A call's later events are not checked after this long, so that the function answers within its time-out.
const CHECK_TIME: Duration = seconds(5);

/// Checks the events of one call, and reads nothing twice for them.
pub(crate) struct TypeCheck<'a> {
    cx: &'a Context,
    read: HashMap<EventType, Option<Arc<KnownType>>>,
    registered: Option<Registered>,
    until: Time,
}

impl<'a> TypeCheck<'a> {
    pub(crate) fn new(cx: &'a Context) -> Self {
        Self { cx, read: HashMap::new(), registered: None, until: cx.now() + CHECK_TIME }
    }

    /// What the instance remembers can let an event pass. Only a fresh read can refuse one.
    pub(crate) async fn check(&mut self, kind: &EventType, data: &RawValue) -> Result<()> {
        upgrade::require_readable_type(self.cx, kind.as_str()).await?;
        let (table, strictness) = (&self.cx.table, self.cx.settings.event_types);
        if strictness == Strictness::Open {
            return Ok(());
        }
        if strictness == Strictness::Valid && self.cx.now() > self.until {
            return Err(
                Error::new("check an event against its schema", "the call's earlier events took too long").into()
            );
        }
        let fits = |known: &KnownType| if strictness == Strictness::Valid { known.check(data.get()) } else { Ok(()) };
        if !self.read.contains_key(kind) {
            let remembered = cache::recent(self.cx, kind).map(|known| (fits(&known), known));
            if let Some((Ok(()), _)) = remembered {
                return Ok(());
            }
            let fresh = cache::read(self.cx, kind).await?;
            self.read.insert(kind.clone(), fresh.clone());
            // A check can be slow, so the same schema is not asked twice.
            if let Some(((Err(why), old), fresh)) = remembered.zip(fresh)
                && Arc::ptr_eq(&old, &fresh)
            {
                return Err(Failure::invalid("data", why));
            }
        }
        if let Some(known) = &self.read[kind] {
            return fits(known).map_err(|why| Failure::invalid("data", why));
        }
        let registered = match self.registered.take() {
            Some(registered) => registered,
            None => Registered::new(repo::catalog::summaries(table).await?, &Viewer::Operator),
        };
        Err(Failure::invalid("type", self.registered.insert(registered).refusal(kind.as_str())))
    }
}

/// Why some of `patterns` look misspelt, at any level of strictness. An empty catalog knows of none.
pub async fn unknown_types(
    cx: &Context,
    patterns: impl Iterator<Item = &TypePattern>,
    viewer: &Viewer,
) -> Result<Vec<Invalid>> {
    let named: Vec<_> = patterns.filter(|pattern| pattern.as_str() != "*").collect();
    let summaries = if named.is_empty() { Vec::new() } else { repo::catalog::summaries(&cx.table).await? };
    if summaries.is_empty() {
        return Ok(Vec::new());
    }
    let registered = Registered::new(summaries, viewer);
    // Finding the nearest name is slow.
    Ok(named.into_iter().filter_map(|pattern| registered.check_pattern(pattern).err()).take(3).collect())
}

/// Those that it had `before` may stay, so that archiving a type blocks no other change.
pub(crate) async fn check_patterns(caller: &Caller, asked: &TypePatterns, before: Option<&TypePatterns>) -> Result<()> {
    let is_new = |pattern: &&_| !before.is_some_and(|before| before.iter().any(|old| old == *pattern));
    let new: Vec<_> = asked.iter().filter(is_new).filter(|pattern| pattern.as_str() != "*").collect();
    if caller.validation.strictness == Strictness::Open || new.is_empty() {
        return Ok(());
    }
    let registered = Registered::new(repo::catalog::summaries(&caller.cx.table).await?, &caller.viewer());
    new.into_iter().try_for_each(|one| registered.check_pattern(one)).map_err(|why| Failure::invalid("events", why))
}
