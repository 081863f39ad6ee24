//! The handlers of the form that creates or changes a subscription.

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

use crate::account::edit_form::{CONFIRM_DUPLICATE, form};
use crate::account::edit_values::{
    SEALED, changed_meanwhile, fields_of, is_changed, parse_amendment, parse_change, shown_fields, with_sealed,
    would_undo,
};
use crate::account::secrets::secret_page;
use crate::shell::fields::FormFields;
use crate::shell::page::HtmlPage;
use crate::shell::paths::subscription_path;
use crate::shell::refusal::{Mistakes, Refusal, Result};
use crate::shell::session::{Id, Visitor};

/// Shows the form for a new subscription.
pub(crate) async fn blank(visitor: Visitor) -> Result<HtmlPage> {
    visitor.require_write()?;
    form(&visitor, None, &FormFields::default(), &[]).await
}

/// Shows the form for a stored subscription.
pub(crate) async fn filled(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<HtmlPage> {
    visitor.require_write()?;
    let stored = visitor.caller.subscription(&id).await?;
    form(&visitor, Some(&stored), &fields_of(&stored), &[]).await
}

/// Shows the form again, with what was typed and what is wrong with it. Panics if `mistakes` is empty.
async fn form_with_mistakes(
    visitor: &Visitor,
    stored: Option<&Subscription>,
    fields: &FormFields,
    mistakes: Mistakes,
) -> Result<Response> {
    let refusal = mistakes.finish(()).expect_err("has a mistake");
    // After a server fault the first try may have been stored. A form that is shown again has a new key, and would act
    // a second time. So show the error page instead.
    if refusal.is_ours() {
        return Err(refusal);
    }
    let status = refusal.status();
    Ok(form(visitor, stored, fields, &[refusal]).await?.with_status(status))
}

/// Adds the further mistakes that saving would refuse. Saving stops at the first mistake, and the form must name them
/// all.
async fn with_further_mistakes(
    mut mistakes: Mistakes,
    visitor: &Visitor,
    edited: Edited<'_>,
    change: &SubscriptionChange,
    amendment: &Amendment,
) -> Result<Mistakes> {
    if !mistakes.are_in_fields() {
        return Ok(mistakes);
    }

    let is_known = |field: &str| mistakes.has_field(field);
    let further = subscription::mistakes::find(&visitor.caller, edited, change, amendment, is_known).await?;
    for refusal in further.into_iter().map(Refusal::from).filter(|refusal| refusal.field.is_some()) {
        mistakes.add(refusal);
    }
    Ok(mistakes)
}

pub(crate) async fn create(visitor: Visitor) -> Result<Response> {
    let mut fields = visitor.fields.clone();
    let mut mistakes = Mistakes::default();
    let id = mistakes.check(fields.parsed("id"));
    let change = parse_change(&fields, None, &mut mistakes);
    let change = with_sealed(change, &fields, &mut mistakes);
    if let Some(duplicate) = duplicate_of(&visitor).await? {
        let why = format!(
            "the subscription {duplicate} already sends to it; tick the box below if you want each event there twice"
        );
        mistakes.add(Refusal::at("url", why));
        fields = fields.with(CONFIRM_DUPLICATE, "unticked");
    }

    if mistakes.is_empty() {
        let key_type = (fields.text("keyType") == "ed25519").then_some(KeyType::Ed25519);
        let new = NewSubscription { id: id.clone(), key_type, ..change.clone().into() };
        match subscription::create(&visitor.caller, new).await {
            Ok((created, secret)) => return Ok(secret_page(&visitor, &created.id, &secret, html! {}).into_response()),
            Err(failure) => mistakes.add(failure),
        }
    }
    let mistakes =
        with_further_mistakes(mistakes, &visitor, Edited::New(id.as_ref()), &change, &Amendment::default()).await?;
    form_with_mistakes(&visitor, None, &fields, mistakes).await
}

/// Returns the subscription that already sends to the form's URL, unless the visitor has confirmed a second one. Going
/// back and saving again posts a new form, so only this check keeps that from making a duplicate.
async fn duplicate_of(visitor: &Visitor) -> Result<Option<SubscriptionId>> {
    let needs_check = visitor.fields.has("once") && visitor.fields.text(CONFIRM_DUPLICATE) != "on";
    if !needs_check {
        return Ok(None);
    }
    let Ok(url) = pasted_url(visitor.fields.text("url")) else { return Ok(None) };

    let subscriptions = visitor.caller.subscriptions().await?;
    // An earlier try of this same form may have created its subscription already. That is no duplicate.
    let new_uid = visitor.caller.cx.ids_for_call().uid;
    if subscriptions.iter().any(|subscription| subscription.uid == new_uid) {
        return Ok(None);
    }
    let duplicate = subscriptions.iter().find(|subscription| subscription.url == url.as_str());
    Ok(duplicate.map(|subscription| subscription.id.clone()))
}

pub(crate) async fn update(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<Response> {
    let caller = &visitor.caller;
    let fields = &visitor.fields;
    let stored = visitor.subject(&id).await?;
    let mut mistakes = Mistakes::default();
    let mut change = parse_change(fields, Some(&stored), &mut mistakes);
    let amendment = parse_amendment(fields, &mut change, &mut mistakes);

    let redirect_with =
        |what: &str| Ok(visitor.redirect(&format!("{}?done={what}", subscription_path(&id))).into_response());
    if mistakes.is_empty() {
        let changes_shown = shown_fields().any(|name| is_changed(fields, name));
        let changes_sealed = change.auth.is_some() || !amendment.is_empty();
        if !changes_shown && !changes_sealed {
            return redirect_with("unchanged");
        }
        let is_expected = |old: &Subscription, new: &Subscription, changes_sealed| {
            old.uid == stored.uid && !would_undo(fields, old, new, changes_sealed)
        };
        match subscription::amend(caller, &id, &change, &amendment, is_expected).await {
            Ok(_) => return redirect_with("saved"),
            Err(Failure::ChangedMeanwhile) => return conflict_form(&visitor, &*visitor.subject(&id).await?).await,
            Err(failure) => mistakes.add(failure),
        }
    }
    let mistakes = with_further_mistakes(mistakes, &visitor, Edited::Stored(&stored), &change, &amendment).await?;
    form_with_mistakes(&visitor, Some(&stored), fields, mistakes).await
}

/// Shows the form with this visitor's changes on top of what somebody else has saved meanwhile, and names the fields in
/// conflict. Saving that form knowingly replaces the other person's values.
async fn conflict_form(visitor: &Visitor, stored: &Subscription) -> Result<Response> {
    let typed = &visitor.fields;
    let current = fields_of(stored);
    let keeps_stored = |name: &str| {
        name.starts_with("was.") || (shown_fields().any(|shown| shown == name) && !is_changed(typed, name))
    };
    let mut merged = current.filtered(keeps_stored);
    merged.extend(typed.filtered(|name| !keeps_stored(name)).pairs());

    let advice = "while you were editing; save again to replace that with yours";
    let mut mistakes = Mistakes::default();
    for name in shown_fields().filter(|name| is_changed(typed, name) && changed_meanwhile(typed, &current, name)) {
        let theirs = Vec::from_iter(current.all(name)).join(", ");
        mistakes.add(Refusal::at(name, format!("somebody changed this to “{theirs:.300}” {advice}")));
    }
    for (part, removal) in SEALED {
        let edits = typed.filtered(|name| name == removal || name.split('.').next() == Some(part));
        if edits.pairs().next().is_some() {
            mistakes.add(Refusal::at(part, format!("somebody may have changed this {advice}")));
        }
    }
    if mistakes.is_empty() {
        mistakes.add(Failure::ChangedMeanwhile);
    }

    let mut response = form_with_mistakes(visitor, Some(stored), &merged, mistakes).await?;
    *response.status_mut() = StatusCode::CONFLICT;
    Ok(response)
}
