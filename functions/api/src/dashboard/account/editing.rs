//! Creating and changing a subscription by its form.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use maud::html;
use surehook_core::ids::SubscriptionId;
use surehook_core::subscription::Subscription;
use surehook_core::url_rules::pasted_url;
use surehook_service::Failure;

use super::edit_form::{ANOTHER, form};
use super::edit_values::{PARTS, SEALED, change, fields_of, filled_in, has_moved, is_changed, is_in, would_undo};
use super::secrets::secret_page;
use super::subscriptions::path_of;
use crate::dashboard::shell::fields::Fields;
use crate::dashboard::shell::page::Page;
use crate::dashboard::shell::refusal::{Refusal, Result};
use crate::dashboard::shell::session::{Id, Visitor};

pub(super) async fn blank(visitor: Visitor) -> Result<Page> {
    visitor.require_write()?;
    form(&visitor, None, &Fields::default(), &[]).await
}

pub(super) async fn filled(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<Page> {
    visitor.require_write()?;
    let stored = visitor.caller.subscription(&id).await?;
    form(&visitor, Some(&stored), &fields_of(&stored), &[]).await
}

/// The form again, with what was typed.
async fn refused(
    visitor: &Visitor,
    stored: Option<&Subscription>,
    fields: &Fields,
    mut refusals: Vec<Refusal>,
) -> Result<Response> {
    // A form that is shown again has a new key, and the first try may have been stored.
    if let Some(fault) = refusals.pop_if(|refusal| refusal.is_ours()) {
        return Err(fault);
    }
    for refusal in refusals.iter_mut().filter(|refusal| refusal.field.as_deref() == Some("tls")) {
        refusal.field = Some("tls.certificate".into());
    }
    Ok(form(visitor, stored, fields, &refusals).await?.with_status(refusals[0].status()))
}

pub(super) async fn create(visitor: Visitor) -> Result<Response> {
    let new = match filled_in(&visitor.fields) {
        Ok(new) => new,
        Err(refusals) => return refused(&visitor, None, &visitor.fields, refusals).await,
    };
    if let Some(twin) = twin_of(&visitor, &new.url).await? {
        let why = format!(
            "the subscription {twin} already sends to it; tick the box below if you want each event there twice"
        );
        return refused(&visitor, None, &visitor.fields.with(ANOTHER, "unticked"), vec![Refusal::at("url", why)]).await;
    }
    match visitor.caller.create_subscription(new).await {
        Ok((made, secret)) => Ok(secret_page(&visitor, &made.id, &secret, html! {}).into_response()),
        Err(failure) => refused(&visitor, None, &visitor.fields, vec![failure.into()]).await,
    }
}

/// Going back and saving again is a new form, so only this keeps that from making a second subscription.
async fn twin_of(visitor: &Visitor, url: &str) -> Result<Option<SubscriptionId>> {
    let is_asked = visitor.fields.has("once") && visitor.fields.text(ANOTHER) != "on";
    let Some(url) = pasted_url(url).ok().filter(|_| is_asked) else { return Ok(None) };
    let (all, own) = (visitor.caller.subscriptions().await?, visitor.caller.services.new_ids().uid);
    let twin = all.iter().find(|one| one.url == url.as_str()).filter(|_| all.iter().all(|one| one.uid != own));
    Ok(twin.map(|twin| twin.id.clone()))
}

pub(super) async fn update(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<Response> {
    let (caller, fields) = (&visitor.caller, &visitor.fields);
    let stored = caller.subscription(&id).await?;
    let change = match change(fields, &stored.url) {
        Ok(change) => change,
        Err(refusals) => return refused(&visitor, Some(&stored), fields, refusals).await,
    };
    match caller.change_subscription_if(&id, &change, |old, new, sealed| !would_undo(fields, old, new, sealed)).await {
        Ok(_) => Ok(visitor.go_to(&format!("{}?done=saved", path_of(&id))).into_response()),
        Err(Failure::ChangedMeanwhile) => conflict(&visitor, &*caller.subscription(&id).await?).await,
        Err(failure) => refused(&visitor, Some(&stored), fields, vec![failure.into()]).await,
    }
}

/// The form with this visitor's changes on top of what is stored now. Saving that replaces the other's, knowingly.
async fn conflict(visitor: &Visitor, stored: &Subscription) -> Result<Response> {
    let (typed, now) = (&visitor.fields, fields_of(stored));
    let is_theirs =
        |name: &str| name.starts_with("was.") || PARTS.iter().any(|part| is_in(part, name) && !is_changed(typed, part));
    let mut merged = now.only(is_theirs);
    merged.extend(typed.only(|name| !is_theirs(name)).pairs());

    let again = "while you were editing; save again to replace that with yours";
    let clashing = PARTS.iter().filter(|part| is_changed(typed, part) && has_moved(typed, &now, part));
    let mut refusals: Vec<Refusal> = clashing
        .map(|part| {
            Refusal::at(
                part,
                format!("somebody changed this to “{:.300}” {again}", now.all(part).collect::<Vec<_>>().join(", ")),
            )
        })
        .collect();
    let touched = SEALED
        .iter()
        .filter(|(part, clear)| typed.has(clear) || typed.only(|name| is_in(part, name)).pairs().next().is_some());
    refusals.extend(touched.map(|(part, _)| Refusal::at(part, format!("somebody may have changed this {again}"))));
    refusals.extend(refusals.is_empty().then(|| Failure::ChangedMeanwhile.into()));
    let mut response = refused(visitor, Some(stored), &merged, refusals).await?;
    *response.status_mut() = StatusCode::CONFLICT;
    Ok(response)
}
