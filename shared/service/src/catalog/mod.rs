//! Reading and changing the catalog of event types.

mod cache;
pub mod check;

use futures::future::try_join_all;
use surehook_catalog::definition::{Definition, MAX_TYPES, NewDefinition, Summary, Viewer, has_room};
use surehook_catalog::openapi_in::Described;
use surehook_core::value::ids::EventType;
use surehook_store::repo;
use surehook_store::retry::Tries;

use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::paging::{PageRequest, TwoWayPage};
use crate::upgrade;

const AT_ONCE: usize = 16;

/// What a change expects to find under its name.
#[derive(Clone, Copy, PartialEq)]
pub enum Expecting {
    Anything,
    /// Or an archived type.
    Nothing,
    TheType,
}

pub struct SavedType {
    pub definition: Definition,
    pub is_new: bool,
}

/// Archived ones too.
pub async fn get(cx: &Context, name: &EventType, viewer: &Viewer) -> Result<Definition> {
    let found = repo::catalog::get(&cx.table, name).await?.filter(|one| viewer.sees(&one.feature_flags));
    found.map(|one| one.into_inner()).ok_or_else(|| Failure::NoEventType(name.clone()))
}

pub async fn list(
    cx: &Context,
    request: &PageRequest<EventType>,
    viewer: &Viewer,
    with_archived: bool,
) -> Result<TwoWayPage<Definition, EventType>> {
    let mut query =
        repo::catalog::list(&cx.table, request.past.as_ref(), request.descending).in_pages_of(request.limit + 1);
    let mut found = Vec::new();
    while found.len() <= request.limit
        && let Some(one) = query.next().await?
    {
        let is_shown = viewer.sees(&one.feature_flags) && (with_archived || !one.archived);
        match is_shown {
            true => found.push(one.into_inner()),
            // There may be many more like it.
            false => query = query.in_pages_of(MAX_TYPES),
        }
    }
    Ok(TwoWayPage::of(found, request.limit))
}

/// It revives an archived type.
pub async fn put(cx: &Context, name: &EventType, new: &NewDefinition) -> Result<SavedType> {
    save(cx, name, Expecting::Anything, |definition| new.apply(definition)).await
}

/// With `replace_all`, it archives the other types. Returns the names of those and of `types`.
pub async fn import(cx: &Context, types: &[Described], replace_all: bool, dry_run: bool) -> Result<Vec<EventType>> {
    for one in types {
        upgrade::require_readable_type(cx, one.name.as_str()).await?;
    }
    let mut others = repo::catalog::summaries(&cx.table).await?;
    others.retain(|one| types.iter().all(|new| new.name != one.name));
    let new: Vec<Summary> = types.iter().map(|one| one.definition.named(one.name.clone()).summary()).collect();
    // Before any write, so that a file that is too large changes nothing.
    if new.last().is_some_and(|last| !has_room(&[&others[..], &new[..new.len() - 1]].concat(), last)) {
        return Err(Failure::CatalogFull);
    }
    others.retain(|one| replace_all && !one.archived);
    if !dry_run {
        for some in types.chunks(AT_ONCE) {
            try_join_all(some.iter().map(|one| import_one(cx, one)).collect::<Vec<_>>()).await?;
        }
        for some in others.chunks(AT_ONCE) {
            try_join_all(some.iter().map(|one| delete(cx, &one.name, false)).collect::<Vec<_>>()).await?;
        }
    }
    Ok(new.into_iter().chain(others).map(|one| one.name).collect())
}

async fn import_one(cx: &Context, Described { name, definition, feature_flags, .. }: &Described) -> Result<SavedType> {
    let apply = |to: &mut Definition| {
        definition.apply(to);
        feature_flags.iter().for_each(|flags| to.feature_flags = flags.clone());
    };
    save(cx, name, Expecting::Anything, apply).await
}

/// Archives it. With `expunge` it is removed for good, which also frees its room in the catalog.
pub async fn delete(cx: &Context, name: &EventType, expunge: bool) -> Result<()> {
    if !expunge {
        return save(cx, name, Expecting::TheType, |definition| definition.archived = true).await.map(drop);
    }
    get(cx, name, &Viewer::Operator).await?;
    let deleted = repo::catalog::delete(&cx.table, name).await;
    cache::forget(cx, name);
    Ok(deleted?)
}

pub async fn save(
    cx: &Context,
    name: &EventType,
    expecting: Expecting,
    change: impl Fn(&mut Definition),
) -> Result<SavedType> {
    upgrade::require_readable_type(cx, name.as_str()).await?;
    let call = cx.new_ids().seq;
    let mut tries = Tries::to("save an event type");
    loop {
        let old = repo::catalog::get(&cx.table, name).await?;
        match (old.as_deref(), expecting) {
            (None, Expecting::TheType) => return Err(Failure::NoEventType(name.clone())),
            (Some(old), Expecting::Nothing) if !old.archived && old.saved_by != call => {
                return Err(Failure::EventTypeExists(name.clone()));
            }
            _ => {}
        }
        let mut new = old.as_deref().cloned().unwrap_or_else(|| Definition::new(name.clone(), call.clone()));
        change(&mut new);
        if old.as_deref() == Some(&new) {
            return Ok(SavedType { definition: new, is_new: false });
        }
        // Limits may have been others when it was stored, and must not keep it from being archived.
        if old.as_deref().is_none_or(|old| new != Definition { archived: true, ..old.clone() }) {
            new.check()?;
            if !has_room(&repo::catalog::summaries(&cx.table).await?, &new.summary()) {
                return Err(Failure::CatalogFull);
            }
        }
        new.saved_by = call.clone();
        let saved = repo::catalog::save(&cx.table, old.as_ref(), &new).await;
        cache::forget(cx, name);
        if saved? {
            return Ok(SavedType { definition: new, is_new: old.is_none() });
        }
        tries.lost().await?;
    }
}
