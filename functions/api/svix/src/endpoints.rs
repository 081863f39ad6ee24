//! Endpoints, which are subscriptions.

use std::num::NonZeroU16;

use axum::Json;
use axum::http::StatusCode;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use surehook_api_base::Result;
use surehook_api_base::input::Body;
use surehook_core::account::policy::present;
use surehook_core::render::format::FormatPreset;
use surehook_core::render::headers::CustomHeaders;
use surehook_core::subscription::change::{NewSubscription, SubscriptionChange};
use surehook_core::subscription::matching::TypePatterns;
use surehook_core::subscription::pacing::RateLimit;
use surehook_core::subscription::{Description, Subscription};
use surehook_core::value::channels::Channels;
use surehook_core::value::ids::{Alias, ENDPOINT_PREFIX, SubscriptionId};
use surehook_core::value::ksuid::Ksuid;
use surehook_core::value::metadata::Metadata;
use surehook_core::value::time::Rfc3339;
use surehook_http::problem::Problem;
use surehook_service::{alias, subscription};

use crate::auth::App;
use crate::credentials::{check_header_names, is_withheld, key_type_for};
use crate::input::{Field, LeftOut, Query, either, rate};
use crate::page::{Order, Page, Paging};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct EndpointFields {
    #[serde(default, deserialize_with = "present")]
    url: Field<String>,
    #[serde(default, deserialize_with = "present")]
    uid: Field<Alias>,
    #[serde(default, deserialize_with = "present")]
    description: Field<Description>,
    #[serde(default, deserialize_with = "present")]
    event_types: Field<TypePatterns>,
    #[serde(default, deserialize_with = "present")]
    filter_types: Field<TypePatterns>,
    #[serde(default, deserialize_with = "present")]
    channels: Field<Channels>,
    #[serde(default, deserialize_with = "present")]
    metadata: Field<Metadata>,
    #[serde(default, deserialize_with = "present")]
    throttle_rate: Field<NonZeroU16>,
    #[serde(default, deserialize_with = "present")]
    rate_limit: Field<NonZeroU16>,
    disabled: Option<bool>,
    /// It counts only for a new endpoint.
    secret: Option<SecretString>,
    /// They count for a new endpoint, and with a new URL.
    headers: Option<CustomHeaders>,
}

impl EndpointFields {
    /// What Svix has no field for, such as `filter` and `format`, stays as it is.
    fn change(self, left_out: LeftOut) -> Result<SubscriptionChange> {
        let description = self.description.map(|text| text.filter(|text| !text.as_str().is_empty()));
        Ok(SubscriptionChange {
            url: left_out.require("url", self.url)?,
            alias: left_out.read(self.uid),
            description: left_out.read(description),
            events: left_out.read(either(self.event_types, self.filter_types)),
            channels: left_out.read(self.channels),
            metadata: left_out.read(self.metadata),
            rate_limit: left_out.read(rate(self.throttle_rate, self.rate_limit)),
            active: left_out.read(self.disabled.map(Some)).map(|disabled| disabled != Some(true)),
            ..SubscriptionChange::default()
        })
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct EndpointView {
    id: SubscriptionId,
    uid: Option<Alias>,
    url: String,
    description: String,
    disabled: bool,
    event_types: Option<TypePatterns>,
    filter_types: Option<TypePatterns>,
    channels: Option<Channels>,
    metadata: Metadata,
    throttle_rate: Option<RateLimit>,
    rate_limit: Option<RateLimit>,
    /// It means nothing any more, but SDKs 1.x need it.
    version: u8,
    created_at: Rfc3339,
    updated_at: Rfc3339,
}

impl From<Subscription> for EndpointView {
    fn from(from: Subscription) -> Self {
        let disabled = !from.is_active();
        let types = Some(from.events).filter(|all| all.iter().all(|pattern| pattern.as_str() != "*"));
        Self {
            id: from.id,
            uid: from.alias,
            url: from.url,
            description: from.description.map(|text| text.to_string()).unwrap_or_default(),
            disabled,
            event_types: types.clone(),
            filter_types: types,
            channels: Some(from.channels).filter(|all| !all.is_empty()),
            metadata: from.metadata,
            throttle_rate: from.rate_limit,
            rate_limit: from.rate_limit,
            version: 1,
            created_at: Rfc3339(from.created_at),
            updated_at: Rfc3339(from.updated_at),
        }
    }
}

pub(crate) async fn list(app: App, Query(paging): Query<Paging>) -> Result<Json<Page>> {
    let asked = paging.by_id(paging.order.unwrap_or(Order::Descending))?;
    let listed = asked.request.page_of(app.caller.subscriptions().await?, |one| one.id.clone());
    asked.page(listed, |one| Ok((one.id.to_string(), EndpointView::from(one.into_inner()))))
}

pub(crate) async fn create(
    app: App,
    Body(mut fields): Body<EndpointFields>,
) -> Result<(StatusCode, Json<EndpointView>)> {
    let (secret, headers) = (fields.secret.take(), fields.headers.take());
    check_header_names(&headers.iter().flat_map(CustomHeaders::names).collect::<Vec<_>>())?;
    let given = fields.change(LeftOut::IsCleared)?;
    let new = NewSubscription {
        id: Some(Ksuid::id(ENDPOINT_PREFIX, &app.caller.cx.new_ids().seq)),
        url: given.url.unwrap_or_default(),
        alias: given.alias.flatten(),
        description: given.description.flatten(),
        events: given.events.flatten(),
        channels: given.channels.flatten(),
        metadata: given.metadata.flatten(),
        rate_limit: given.rate_limit.flatten(),
        active: given.active,
        format: Some(FormatPreset::Svix.into()),
        key_type: key_type_for(secret.as_ref()),
        secret,
        headers,
        ..NewSubscription::default()
    };
    Ok((StatusCode::CREATED, Json(subscription::create(&app.caller, new).await?.0.into())))
}

pub(crate) async fn read(app: App) -> Result<Json<EndpointView>> {
    Ok(Json(app.endpoint().await?.into_inner().into()))
}

pub(crate) async fn put(app: App, Body(fields): Body<EndpointFields>) -> Result<(StatusCode, Json<EndpointView>)> {
    match alias::find_subscription(&app.caller, app.names.ep.as_deref().unwrap_or_default()).await? {
        Some(old) => Ok((StatusCode::OK, update(&app, &old, fields, LeftOut::IsCleared).await?)),
        None => create(app, Body(fields)).await,
    }
}

pub(crate) async fn patch(app: App, Body(fields): Body<EndpointFields>) -> Result<Json<EndpointView>> {
    let old = app.endpoint().await?;
    if fields.secret.is_some() {
        return Err(Problem::invalid("secret", "cannot be patched; rotate it instead"));
    }
    update(&app, &old, fields, LeftOut::Stays).await
}

async fn update(
    app: &App,
    old: &Subscription,
    mut fields: EndpointFields,
    left_out: LeftOut,
) -> Result<Json<EndpointView>> {
    let given_headers = fields.headers.take();
    let mut change = fields.change(left_out)?;
    // Turning on one that is on would clear its failure clock, so a PUT at each deploy would keep a dead one alive.
    change.active = change.active.filter(|active| *active != old.is_active());
    change.url = change.url.filter(|url| *url != old.url);
    if change.url.is_some() {
        change.headers = headers_for_new_url(app, old, given_headers).await?.map(Some);
    }
    Ok(Json(subscription::change(&app.caller, &old.id, &change).await?.into()))
}

/// Stored headers must be given again with a new URL. The operator is spared that if it can read them all back.
async fn headers_for_new_url(
    app: &App,
    old: &Subscription,
    given: Option<CustomHeaders>,
) -> Result<Option<CustomHeaders>> {
    if let Some(given) = given {
        check_header_names(&given.names())?;
        return Ok(Some(given));
    }
    let is_operator = app.caller.meter.is_none();
    if !is_operator || old.header_names.iter().any(|name| is_withheld(name)) {
        return Ok(None);
    }
    Ok(Some(subscription::secret::reveal(&app.caller, &old.id).await?.headers))
}

pub(crate) async fn delete(app: App) -> Result<StatusCode> {
    subscription::delete(&app.caller, &app.endpoint().await?.id).await?;
    Ok(StatusCode::NO_CONTENT)
}
