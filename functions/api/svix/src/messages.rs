//! Messages, which are events.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use surehook_api_base::Result;
use surehook_api_base::input::Body;
use surehook_api_base::state::Api;
use surehook_core::account::policy::Policy;
use surehook_core::event::{ContentType, Event};
use surehook_core::value::channels::Channels;
use surehook_core::value::ids::{Alias, EventId, EventType, MESSAGE_PREFIX, Seq, Tag};
use surehook_core::value::ksuid::Ksuid;
use surehook_core::value::time::{Rfc3339, days, hours};
use surehook_http::extract::Path;
use surehook_http::problem::Problem;
use surehook_service::failure::Failure;
use surehook_service::publish::intake::NewEvent;
use surehook_service::publish::message::NewMessage;
use surehook_service::{alias, log, publish};
use surehook_store::payload;

use crate::applications::{AppFields, make_on_the_way};
use crate::auth::{App, Names, Sender, caller};
use crate::errors::renaming;
use crate::input::{Query, Search};
use crate::page::{Page, Paging};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct MessageFields {
    event_type: EventType,
    #[serde(alias = "data")]
    payload: Box<RawValue>,
    event_id: Option<Alias>,
    channels: Option<Channels>,
    tags: Option<Vec<Tag>>,
    application: Option<AppFields>,
    payload_retention_period: Option<u64>,
    payload_retention_hours: Option<u64>,
    transformations_params: Option<RawBody>,
    deliver_at: Option<Value>,
}

/// Any other parameter would be for a transformation, which Surehook does not run.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct RawBody {
    raw_payload: Option<String>,
    headers: Option<RawHeaders>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RawHeaders {
    #[serde(rename = "content-type", alias = "Content-Type")]
    content_type: Option<ContentType>,
}

impl MessageFields {
    fn check(&self) -> Result<()> {
        let raw = self.transformations_params.as_ref();
        if self.deliver_at.is_some() {
            Err(Problem::invalid("deliverAt", "Surehook sends at once; create the message when it is due"))
        } else if !self.payload.get().starts_with('{') {
            Err(Problem::invalid("payload", "must be a JSON object"))
        } else if raw.is_some_and(|raw| raw.headers.is_some() && raw.raw_payload.is_none()) {
            Err(Problem::invalid("transformationsParams.headers", "goes only with rawPayload"))
        } else {
            Ok(())
        }
    }

    fn retention(&self, policy: &Policy) -> Result<Option<Duration>> {
        let (field, retention) = match (self.payload_retention_period, self.payload_retention_hours) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => {
                return Err(Problem::invalid("payloadRetentionHours", "send either this or payloadRetentionPeriod"));
            }
            (Some(count), None) => ("payloadRetentionPeriod", (1..=90).contains(&count).then(|| days(count))),
            (None, Some(count)) => ("payloadRetentionHours", (1..=90 * 24).contains(&count).then(|| hours(count))),
        };
        match retention.ok_or_else(|| Problem::invalid(field, "must be more than 0, and at most 90 days"))? {
            longer if longer > policy.retention() => {
                let why = format!(
                    "is longer than the {} seconds of the application's policy; raise `retention` there",
                    policy.retention
                );
                Err(Problem::invalid(field, why))
            }
            retention => Ok(Some(retention)),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct MessageView {
    id: EventId,
    event_id: Option<Alias>,
    event_type: EventType,
    payload: Box<RawValue>,
    channels: Option<Channels>,
    tags: Option<Vec<Tag>>,
    timestamp: Rfc3339,
}

impl MessageView {
    pub(crate) fn of(event: &Event, search: &Search) -> Result<Self> {
        Ok(Self {
            id: event.id.clone(),
            event_id: event.alias.as_ref().map(|alias| alias.name.clone()),
            event_type: event.kind.clone(),
            payload: if search.with_content() { payload_of(event)? } else { raw(&json!({})) },
            channels: Some(event.channels.clone()).filter(|all| !all.is_empty()),
            tags: Some(event.tags.clone()).filter(|all| !all.is_empty()),
            timestamp: Rfc3339(event.accepted_at()),
        })
    }
}

fn raw(value: &impl Serialize) -> Box<RawValue> {
    to_raw_value(value).expect("is JSON")
}

/// The SDKs can read only an object, so any other data is wrapped in one.
fn payload_of(event: &Event) -> Result<Box<RawValue>> {
    if event.data.is_empty() {
        return Ok(raw(&json!({"expired": true})));
    }
    let data = payload::data_of(event)?;
    let is_raw = event.content_type.is_some();
    let as_json = |text: String| RawValue::from_string(text).ok().filter(|json| json.get().starts_with('{'));
    Ok(match is_raw.then(|| serde_json::from_str(data.get()).ok().and_then(as_json)).flatten() {
        Some(object) => object,
        None if data.get().starts_with('{') => data,
        None => raw(&BTreeMap::from([(if is_raw { "raw" } else { "data" }, data)])),
    })
}

pub(crate) async fn create(
    State(api): State<Arc<Api>>,
    Sender { cx, is_admin }: Sender,
    Path(names): Path<Names>,
    Query(search): Query<Search>,
    Body(mut fields): Body<MessageFields>,
) -> Result<(StatusCode, Json<MessageView>)> {
    fields.check()?;
    let account = match (alias::find_account(&cx, &names.app).await?, fields.application.take()) {
        (Some(account), _) => account,
        (None, Some(_)) if !is_admin => {
            return Err(Problem::forbidden("creating the application takes the admin key"));
        }
        (None, application) => make_on_the_way(&cx, &names.app, application).await?,
    };
    let caller = caller(&api, cx, account.into(), None);
    let retention = fields.retention(&caller.policy)?;
    let (data, content_type) = match fields.transformations_params.unwrap_or_default() {
        RawBody { raw_payload: Some(text), headers } => {
            (raw(&text), headers.and_then(|headers| headers.content_type).or("application/json".parse().ok()))
        }
        _ => (fields.payload, None),
    };
    let (account, tags, channels) = (caller.account.id.clone(), fields.tags, fields.channels);
    let event = NewEvent { account, r#type: fields.event_type, data, content_type, id: None, tags, channels };
    let published = publish::message::publish(&caller, NewMessage { event, alias: fields.event_id, retention }).await;
    let event = published.map_err(renaming("alias", "eventId")).map_err(|failure| match failure {
        Failure::AliasInUse(id) => Problem::conflict(format!("the application has a message with the eventId {id}")),
        large @ Failure::DataTooLarge { .. } => Problem::too_large(large.to_string().replacen("data", "payload", 1)),
        other => other.into(),
    })?;
    Ok((StatusCode::ACCEPTED, Json(MessageView::of(&event, &search)?)))
}

/// Near enough, for a walk whose last message has expired since.
pub(crate) fn position_in(id: &EventId) -> Option<Seq> {
    Ksuid::read(MESSAGE_PREFIX, id.as_str()).map(|ksuid| ksuid.seq)
}

pub(crate) async fn list(
    App { caller, .. }: App,
    Query(paging): Query<Paging>,
    Query(search): Query<Search>,
) -> Result<Json<Page>> {
    let filter = search.events()?;
    let past = match paging.id()? {
        Some(id) => log::events::position_of(&caller, &id, &filter).await?.or(position_in(&id)),
        None => None,
    };
    let asked = paging.in_window(past, &search)?;
    let listed = log::events::list(&caller, &asked.request, search.window(), &filter).await?;
    asked.page(listed, |event| Ok((event.id.to_string(), MessageView::of(&event, &search)?)))
}

pub(crate) async fn read(app: App, Query(search): Query<Search>) -> Result<Json<MessageView>> {
    Ok(Json(MessageView::of(&app.message().await?, &search)?))
}
