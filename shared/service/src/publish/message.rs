//! Events that are published one at a time under a made id, perhaps with an alias.

use std::time::Duration;

use surehook_core::event::{Event, EventAlias};
use surehook_core::timing::MAX_WAIT;
use surehook_core::value::ids::{Alias, EventId, MESSAGE_PREFIX, Seq};
use surehook_core::value::ksuid::Ksuid;
use surehook_core::value::time::days;
use surehook_store::error::Error;
use surehook_store::fresh::NewIds;
use surehook_store::repo::aliases::AliasEntry;
use surehook_store::retry::Tries;
use surehook_store::table::item::Stored;
use surehook_store::{payload, repo};

use crate::caller::Caller;
use crate::catalog::check::TypeCheck;
use crate::failure::{Failure, Result};
use crate::publish;
use crate::publish::draft::{Audience, Draft, Published};
use crate::publish::intake::NewEvent;

/// By then, the call that claimed an alias can no longer be repeated.
const CLAIM_HOLDS: Duration = days(1);

pub struct NewMessage {
    /// Without an id.
    pub event: NewEvent,
    pub alias: Option<Alias>,
    /// No longer than the account's.
    pub retention: Option<Duration>,
}

/// A repeat of the call gets the event that it stored, whatever data it now brings. Any other call with
/// the same alias is refused, but only once that event is sure to be sent.
pub async fn publish(caller: &Caller, new: NewMessage) -> Result<Event> {
    let NewIds { seq: call, is_repeat, .. } = caller.cx.new_ids();
    let own_id = Ksuid::id(MESSAGE_PREFIX, &call);
    let earlier =
        if is_repeat { repo::events::get(&caller.cx.table, &caller.account.tenant, &own_id).await? } else { None };
    let event = match earlier {
        Some(event) => complete(caller, event.into_inner()).await?,
        None => publish_anew(caller, new, own_id, &call).await?,
    };
    match &event.alias {
        Some(alias) if alias.call != call => Err(Failure::AliasInUse(alias.name.clone())),
        _ => Ok(event),
    }
}

/// The event that it returns may be another call's, which has the same alias.
async fn publish_anew(
    caller: &Caller,
    NewMessage { event, alias, retention }: NewMessage,
    own_id: EventId,
    call: &Seq,
) -> Result<Event> {
    let mut new = event.checked(None)?;
    TypeCheck::new(&caller.cx).check(&new.r#type, &new.content()).await?;
    let id = match &alias {
        Some(alias) => claim(caller, alias, own_id.clone()).await?,
        None => own_id.clone(),
    };
    new.id = Some(id.clone());
    let mut draft = new.draft();
    draft.alias = alias.clone().map(|name| EventAlias { name, call: call.clone() });
    draft.retention = retention;
    let event = match publish_draft(caller, &draft).await? {
        (event, Published::Accepted { duplicate: false, .. }) => event,
        (_, Published::Accepted { .. }) => stored_event(caller, &id).await?,
        (_, Published::Conflict(_)) => complete(caller, stored_event(caller, &id).await?).await?,
    };
    // The call that claimed the alias was repeated with another. A repeat of this one finds the claim void.
    if id != own_id && !alias.is_some_and(|alias| event.has_alias(alias.as_str())) {
        return Err(Error::new("publish", "another call took its id meanwhile").into());
    }
    Ok(event)
}

async fn publish_draft(caller: &Caller, draft: &Draft<'_>) -> Result<(Event, Published)> {
    let (event, published) =
        publish::with_recent_subscriptions(&caller.cx, &caller.account, std::slice::from_ref(draft)).await?.remove(0);
    Ok((event, published?))
}

async fn stored_event(caller: &Caller, id: &EventId) -> Result<Event> {
    let stored = repo::events::get(&caller.cx.table, &caller.account.tenant, id).await?;
    Ok(stored.ok_or_else(|| Error::new("publish", "the account is being erased"))?.into_inner())
}

/// The call that stored `event` may have died before its rows.
async fn complete(caller: &Caller, event: Event) -> Result<Event> {
    // Past its retention, the publish would be a new one.
    if !event.is_erased() && event.is_retained(&caller.policy, caller.cx.now()) {
        let data = payload::data_of(&event)?;
        let draft = Draft::new(Some(event.id.clone()), event.kind.clone(), &data, Audience::Matching);
        publish_draft(caller, &Draft { content_type: event.content_type.as_ref(), ..draft }).await?;
    }
    Ok(event)
}

/// The id to publish under. It is an earlier call's if that claimed the alias, even if it then died.
async fn claim(caller: &Caller, alias: &Alias, own: EventId) -> Result<EventId> {
    alias.check_unlike(MESSAGE_PREFIX)?;
    let (table, tenant, now) = (&caller.cx.table, &caller.account.tenant, caller.cx.now());
    let event_with = async |id: &str| {
        let Ok(id) = id.parse() else { return Ok(None) };
        repo::events::get(table, tenant, &id).await
    };
    if event_with(alias.as_str()).await?.is_some_and(|event| event.is_retained(&caller.policy, now)) {
        return Err(Failure::AliasInUse(alias.clone()));
    }
    let entry = AliasEntry::of_event(tenant, alias, &own, now, now + caller.policy.retention() + MAX_WAIT);
    let mut tries = Tries::to("claim an alias");
    while table.insert(&entry).await?.is_none() {
        if let Some(earlier) = repo::aliases::of_event(table, tenant, alias.as_str()).await? {
            let is_recent = earlier.claimed_at().is_some_and(|at| now < at + CLAIM_HOLDS);
            let holds =
                |event: Stored<Event>| event.is_retained(&caller.policy, now) && event.has_alias(alias.as_str());
            if event_with(&earlier.id).await?.map_or(is_recent, holds) {
                return Ok(earlier.id.parse().map_err(Error::during("read an alias"))?);
            }
            if table.replace(&earlier, &entry).await?.is_some() {
                break;
            }
        }
        tries.lost().await?;
    }
    Ok(own)
}
