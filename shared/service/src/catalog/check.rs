//! Checks published events, and the event types of subscriptions, against the catalog.
//!
//! Under [`Strictness::Open`] nothing is refused, and those checks do not read the catalog.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::value::RawValue;
use surehook_catalog::definition::Viewer;
use surehook_catalog::strictness::{RegisteredTypes, Strictness};
use surehook_core::subscription::matching::{TypePattern, TypePatterns};
use surehook_core::value::ids::EventType;
use surehook_core::value::invalid::Invalid;
use surehook_core::value::time::{Time, seconds};
use surehook_store::error::Error;
use surehook_store::repo;

use crate::caller::Caller;
use crate::catalog::cache;
use crate::catalog::cache::CachedType;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::upgrade;

/// After this long, a call's remaining events fail unchecked, so that the function answers within its time-out.
const MAX_CHECK_TIME: Duration = seconds(5);
/// The most patterns that [`unknown_types`] reports, since finding the nearest name for a pattern is slow.
const MAX_REPORTED_PATTERNS: usize = 3;

/// Checks the events of one call, and reads nothing twice for them.
pub(crate) struct TypeCheck<'a> {
    cx: &'a Context,
    /// The types that this call has read from the table. `None` stands for a type that is archived or not registered.
    fresh_types: BTreeMap<EventType, Option<Arc<CachedType>>>,
    /// The catalog's names, which are read only to word the refusal of an unknown type.
    registered: Option<RegisteredTypes>,
    deadline: Time,
}

impl<'a> TypeCheck<'a> {
    pub(crate) fn new(cx: &'a Context) -> Self {
        Self { cx, fresh_types: BTreeMap::new(), registered: None, deadline: cx.now() + MAX_CHECK_TIME }
    }

    /// Refuses an event whose type is not registered, or whose data does not fit the type's schema, as far as the
    /// deployment's strictness asks for that.
    ///
    /// A cached type can let an event pass, but only a fresh read can refuse an event.
    pub(crate) async fn check(&mut self, kind: &EventType, data: &RawValue) -> Result<()> {
        upgrade::require_readable_type(self.cx, kind.as_str()).await?;
        let strictness = self.cx.settings.event_types;
        if strictness == Strictness::Open {
            return Ok(());
        }
        let checks_data = strictness == Strictness::Valid;
        if checks_data && self.cx.now() > self.deadline {
            let error = Error::new("check an event against its schema", "the call's earlier events took too long");
            return Err(error.into());
        }
        let check_data = |event_type: &CachedType| if checks_data { event_type.check(data.get()) } else { Ok(()) };

        if !self.fresh_types.contains_key(kind) {
            let mut cached_refusal = None;
            if let Some(cached) = cache::recent(self.cx, kind) {
                match check_data(&cached) {
                    Ok(()) => return Ok(()),
                    Err(why) => cached_refusal = Some((cached, why)),
                }
            }

            let fresh = cache::read(self.cx, kind).await?;
            self.fresh_types.insert(kind.clone(), fresh.clone());
            // A check can be slow, so it is not repeated if the type turns out to be unchanged.
            if let Some((cached, why)) = cached_refusal
                && fresh.is_some_and(|fresh| Arc::ptr_eq(&cached, &fresh))
            {
                return Err(Failure::invalid("data", why));
            }
        }
        if let Some(event_type) = &self.fresh_types[kind] {
            return check_data(event_type).map_err(|why| Failure::invalid("data", why));
        }

        let registered = match self.registered.take() {
            Some(registered) => registered,
            None => RegisteredTypes::new(repo::catalog::summaries(&self.cx.table).await?, &Viewer::Operator),
        };
        let why = registered.refusal(kind.as_str());
        self.registered = Some(registered);
        Err(Failure::invalid("type", why))
    }
}

/// Returns a warning for each of the first few `patterns` that match no registered type, and so look misspelt. It does
/// so at any level of strictness. An empty catalog gives no warnings.
pub async fn unknown_types(
    cx: &Context,
    patterns: impl Iterator<Item = &TypePattern>,
    viewer: &Viewer,
) -> Result<Vec<Invalid>> {
    let named: Vec<_> = patterns.filter(|pattern| pattern.as_str() != "*").collect();
    if named.is_empty() {
        return Ok(Vec::new());
    }
    let summaries = repo::catalog::summaries(&cx.table).await?;
    if summaries.is_empty() {
        return Ok(Vec::new());
    }

    let registered = RegisteredTypes::new(summaries, viewer);
    let warnings = named.into_iter().filter_map(|pattern| registered.check_pattern(pattern).err());
    Ok(warnings.take(MAX_REPORTED_PATTERNS).collect())
}

/// Refuses a subscription's `asked` patterns if one of them matches no registered type, unless the strictness is open.
///
/// The patterns that the subscription had `before` may stay, so that archiving a type blocks no other change.
pub(crate) async fn check_patterns(caller: &Caller, asked: &TypePatterns, before: Option<&TypePatterns>) -> Result<()> {
    let is_new = |pattern: &&_| !before.is_some_and(|before| before.iter().any(|old| old == *pattern));
    let new: Vec<_> = asked.iter().filter(is_new).filter(|pattern| pattern.as_str() != "*").collect();
    if caller.validation.strictness == Strictness::Open || new.is_empty() {
        return Ok(());
    }

    let registered = RegisteredTypes::new(repo::catalog::summaries(&caller.cx.table).await?, &caller.viewer());
    for pattern in new {
        registered.check_pattern(pattern).map_err(|why| Failure::invalid("events", why))?;
    }
    Ok(())
}
