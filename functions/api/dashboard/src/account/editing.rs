//! Creating and changing a subscription by its form.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use maud::html;
use surehook_core::render::secret::KeyType;
use surehook_core::subscription::Subscription;
use surehook_core::subscription::amendment::Amendment;
use surehook_core::subscription::change::{NewSubscription, SubscriptionChange};
use surehook_core::subscription::url_rules::pasted_url;
use surehook_core::value::ids::SubscriptionId;
use surehook_service::failure::Failure;
use surehook_service::subscription;
use surehook_service::subscription::mistakes::Edited;

use crate::account::edit_form::{ANOTHER, form};
use crate::account::edit_values::{
    SEALED, amendment, change, fields_of, has_moved, is_changed, shown_fields, with_sealed, would_undo,
};
use crate::account::secrets::secret_page;
use crate::account::subject::path_of;
use crate::shell::fields::Fields;
use crate::shell::page::Page;
use crate::shell::refusal::{Mistakes, Refusal, Result};
use crate::shell::session::{Id, Visitor};

pub(crate) async fn blank(visitor: Visitor) -> Result<Page> {
    visitor.require_write()?;
    form(&visitor, None, &Fields::default(), &[]).await
}

pub(crate) async fn filled(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<Page> {
    visitor.require_write()?;
    let stored = visitor.caller.subscription(&id).await?;
    form(&visitor, Some(&stored), &fields_of(&stored), &[]).await
}

/// The form again, with what was typed. There is at least one of `mistakes`.
async fn refused(
    visitor: &Visitor,
    stored: Option<&Subscription>,
    fields: &Fields,
    mistakes: Mistakes,
) -> Result<Response> {
    let refusal = mistakes.or(()).expect_err("has a mistake");
    // A form that is shown again has a new key, and the first try may have been stored.
    if refusal.is_ours() {
        return Err(refusal);
    }
    let status = refusal.status();
    Ok(form(visitor, stored, fields, &[refusal]).await?.with_status(status))
}

/// Adds all that saving would go on to refuse.
async fn with_further(
    mut mistakes: Mistakes,
    visitor: &Visitor,
    edited: Edited<'_>,
    (change, amendment): (&SubscriptionChange, &Amendment),
) -> Result<Mistakes> {
    if mistakes.are_in_fields() {
        let further =
            subscription::mistakes::find(&visitor.caller, edited, change, amendment, |field| mistakes.concern(field))
                .await?;
        let in_fields = further.into_iter().map(Refusal::from).filter(|refusal| refusal.field.is_some());
        in_fields.for_each(|refusal| mistakes.add(refusal));
    }
    Ok(mistakes)
}

pub(crate) async fn create(visitor: Visitor) -> Result<Response> {
    let (mut fields, mut mistakes) = (visitor.fields.clone(), Mistakes::default());
    let id = mistakes.kept(fields.parsed("id"));
    let typed = with_sealed(change(&fields, None, &mut mistakes), &fields, &mut mistakes);
    if let Some(twin) = twin_of(&visitor).await? {
        let why = format!(
            "the subscription {twin} already sends to it; tick the box below if you want each event there twice"
        );
        mistakes.add(Refusal::at("url", why));
        fields = fields.with(ANOTHER, "unticked");
    }
    if mistakes.is_empty() {
        let key_type = (fields.text("keyType") == "ed25519").then_some(KeyType::Ed25519);
        let new = NewSubscription { id: id.clone(), key_type, ..typed.clone().into() };
        match subscription::create(&visitor.caller, new).await {
            Ok((made, secret)) => return Ok(secret_page(&visitor, &made.id, &secret, html! {}).into_response()),
            Err(failure) => mistakes.add(failure),
        }
    }
    let mistakes = with_further(mistakes, &visitor, Edited::New(id.as_ref()), (&typed, &Amendment::default())).await?;
    refused(&visitor, None, &fields, mistakes).await
}

/// Going back and saving again is a new form, so only this keeps that from making a second subscription.
async fn twin_of(visitor: &Visitor) -> Result<Option<SubscriptionId>> {
    let is_asked = visitor.fields.has("once") && visitor.fields.text(ANOTHER) != "on";
    let Some(url) = pasted_url(visitor.fields.text("url")).ok().filter(|_| is_asked) else { return Ok(None) };
    let (all, own) = (visitor.caller.subscriptions().await?, visitor.caller.cx.new_ids().uid);
    let twin = all.iter().find(|one| one.url == url.as_str()).filter(|_| all.iter().all(|one| one.uid != own));
    Ok(twin.map(|twin| twin.id.clone()))
}

pub(crate) async fn update(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<Response> {
    let (caller, fields, mut mistakes) = (&visitor.caller, &visitor.fields, Mistakes::default());
    let stored = visitor.subject(&id).await?;
    let mut change = change(fields, Some(&stored), &mut mistakes);
    let amendment = amendment(fields, &mut change, &mut mistakes);
    let done = |what: &str| Ok(visitor.go_to(&format!("{}?done={what}", path_of(&id))).into_response());
    if mistakes.is_empty() {
        if !shown_fields().any(|name| is_changed(fields, name)) && change.auth.is_none() && amendment.is_empty() {
            return done("unchanged");
        }
        let is_expected = |old: &Subscription, new: &Subscription, changes_sealed| {
            old.uid == stored.uid && !would_undo(fields, old, new, changes_sealed)
        };
        match subscription::amend(caller, &id, &change, &amendment, is_expected).await {
            Ok(_) => return done("saved"),
            Err(Failure::ChangedMeanwhile) => return conflict(&visitor, &*visitor.subject(&id).await?).await,
            Err(failure) => mistakes.add(failure),
        }
    }
    let mistakes = with_further(mistakes, &visitor, Edited::Stored(&stored), (&change, &amendment)).await?;
    refused(&visitor, Some(&stored), fields, mistakes).await
}

/// The form with this visitor's changes on top of what is stored now. Saving that replaces the other's, knowingly.
async fn conflict(visitor: &Visitor, stored: &Subscription) -> Result<Response> {
    let (typed, now) = (&visitor.fields, fields_of(stored));
    let is_theirs =
        |name: &str| name.starts_with("was.") || (shown_fields().any(|own| own == name) && !is_changed(typed, name));
    let mut merged = now.only(is_theirs);
    merged.extend(typed.only(|name| !is_theirs(name)).pairs());

    let (again, mut mistakes) = ("while you were editing; save again to replace that with yours", Mistakes::default());
    for name in shown_fields().filter(|name| is_changed(typed, name) && has_moved(typed, &now, name)) {
        let theirs = Vec::from_iter(now.all(name)).join(", ");
        mistakes.add(Refusal::at(name, format!("somebody changed this to “{theirs:.300}” {again}")));
    }
    for (part, removal) in SEALED {
        if typed.only(|name| name == removal || name.split('.').next() == Some(part)).pairs().next().is_some() {
            mistakes.add(Refusal::at(part, format!("somebody may have changed this {again}")));
        }
    }
    if mistakes.is_empty() {
        mistakes.add(Failure::ChangedMeanwhile);
    }
    let mut response = refused(visitor, Some(stored), &merged, mistakes).await?;
    *response.status_mut() = StatusCode::CONFLICT;
    Ok(response)
}
