//! Svix's messages, which are Surehook's events.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use surehook_api_base::Result;
use surehook_api_base::input::Body;
use surehook_api_base::state::Api;
use surehook_core::account::policy::Policy;
use surehook_core::event::headers::EventHeaders;
use surehook_core::event::{ContentType, Event};
use surehook_core::render::headers::CustomHeaders;
use surehook_core::value::channels::Channels;
use surehook_core::value::ids::{Alias, EventId, EventType, MESSAGE_PREFIX, Seq, Tag};
use surehook_core::value::ksuid::Ksuid;
use surehook_core::value::time::{Rfc3339, days, hours};
use surehook_core::value::trace::TraceParent;
use surehook_http::extract::Path;
use surehook_http::problem::Problem;
use surehook_service::caller::Caller;
use surehook_service::failure::Failure;
use surehook_service::publish::intake::NewEvent;
use surehook_service::publish::message::NewMessage;
use surehook_service::{alias, log, publish};

use crate::applications::{AppFields, create_implicitly};
use crate::auth::{AppCaller, MessagePublisher, PathNames, caller};
use crate::errors::rename_field;
use crate::input::{LenientQuery, MessageQuery};
use crate::page::{SvixPage, SvixPaging};
use crate::payloads::{Payloads, raw_json};

const MAX_RETENTION_DAYS: u64 = 90;
const HEADERS_FIELD: &str = "transformationsParams.headers";

/// The body that creates a message.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct MessageFields {
    event_type: EventType,
    #[serde(alias = "data")]
    payload: Box<RawValue>,
    event_id: Option<Alias>,
    channels: Option<Channels>,
    tags: Option<Vec<Tag>>,
    /// The application to create, if the path names none that exists.
    application: Option<AppFields>,
    /// In days.
    payload_retention_period: Option<u64>,
    payload_retention_hours: Option<u64>,
    transformations_params: Option<SendingParams>,
    /// Read only in order to refuse it.
    deliver_at: Option<Value>,
}

/// The `transformationsParams` that ask for headers, or for a body to be sent as it is. Any other parameter is refused,
/// since it would be for a transformation, which Surehook does not run.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct SendingParams {
    raw_payload: Option<String>,
    /// A header whose value is `null` is left out.
    headers: Option<BTreeMap<String, Option<String>>>,
}

impl SendingParams {
    /// Returns the content type among the headers, and the other headers.
    fn take_headers(&mut self) -> Result<(Option<ContentType>, EventHeaders)> {
        let invalid = |why| Problem::invalid(HEADERS_FIELD, why);
        let given = self.headers.take().unwrap_or_default().into_iter();
        let mut headers = BTreeMap::from_iter(given.filter_map(|(name, value)| Some((name, value?))));
        let name = headers.keys().find(|name| name.eq_ignore_ascii_case("content-type")).cloned();
        let content_type = name.and_then(|name| headers.remove(&name));
        if content_type.is_some() && self.raw_payload.is_none() {
            return Err(Problem::invalid(HEADERS_FIELD, "content-type goes only with rawPayload"));
        }
        let content_type = content_type.map(|text| text.parse()).transpose().map_err(invalid)?;
        Ok((content_type, CustomHeaders::try_from(headers).map_err(invalid)?.into()))
    }
}

impl MessageFields {
    /// Refuses the fields that are malformed, or that ask for something that Surehook does not do.
    fn check(&self) -> Result<()> {
        if self.deliver_at.is_some() {
            Err(Problem::invalid("deliverAt", "Surehook sends at once; create the message when it is due"))
        } else if !self.payload.get().starts_with('{') {
            Err(Problem::invalid("payload", "must be a JSON object"))
        } else {
            Ok(())
        }
    }

    /// Returns the message's own retention, if it asks for one. Refuses a retention that is longer than the `policy`'s.
    fn retention(&self, policy: &Policy) -> Result<Option<Duration>> {
        let (field, retention) = match (self.payload_retention_period, self.payload_retention_hours) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => {
                return Err(Problem::invalid("payloadRetentionHours", "send either this or payloadRetentionPeriod"));
            }
            (Some(count), None) => {
                ("payloadRetentionPeriod", (1..=MAX_RETENTION_DAYS).contains(&count).then(|| days(count)))
            }
            (None, Some(count)) => {
                ("payloadRetentionHours", (1..=MAX_RETENTION_DAYS * 24).contains(&count).then(|| hours(count)))
            }
        };
        let retention = retention.ok_or_else(|| Problem::invalid(field, "must be more than 0, and at most 90 days"))?;

        if retention > policy.retention() {
            let why = format!(
                "is longer than the {} seconds of the application's policy; raise `retention` there",
                policy.retention
            );
            return Err(Problem::invalid(field, why));
        }
        Ok(Some(retention))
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
    /// Makes the view of a message that is alone in its answer.
    pub(crate) async fn read(caller: &Caller, event: &Event, query: &MessageQuery) -> Result<Self> {
        Self::of(event, &Payloads::read(caller, query, vec![event]).await?)
    }

    pub(crate) fn of(event: &Event, payloads: &Payloads) -> Result<Self> {
        Ok(Self {
            id: event.id.clone(),
            event_id: event.alias.as_ref().map(|alias| alias.name.clone()),
            event_type: event.kind.clone(),
            payload: payloads.of(event)?,
            channels: Some(event.channels.clone()).filter(|channels| !channels.is_empty()),
            tags: Some(event.tags.clone()).filter(|tags| !tags.is_empty()),
            timestamp: Rfc3339(event.accepted_at()),
        })
    }
}

pub(crate) async fn create(
    State(api): State<Arc<Api>>,
    MessagePublisher { cx, is_admin }: MessagePublisher,
    Path(names): Path<PathNames>,
    LenientQuery(query): LenientQuery<MessageQuery>,
    request_headers: HeaderMap,
    Body(mut fields): Body<MessageFields>,
) -> Result<(StatusCode, Json<MessageView>)> {
    fields.check()?;
    let mut params = fields.transformations_params.take().unwrap_or_default();
    let (content_type, headers) = params.take_headers()?;
    let account = match (alias::find_account(&cx, &names.app).await?, fields.application.take()) {
        (Some(account), _) => account,
        (None, Some(_)) if !is_admin => {
            return Err(Problem::forbidden("creating the application takes the admin key"));
        }
        (None, application) => create_implicitly(&cx, &names.app, application).await?,
    };
    let caller = caller(&api, cx, account.into(), None);

    let retention = fields.retention(&caller.policy)?;
    let (data, content_type) = match params.raw_payload {
        Some(text) => (raw_json(&text), content_type.or("application/json".parse().ok())),
        None => (fields.payload, None),
    };
    let event = NewEvent {
        account: caller.account.id.clone(),
        r#type: fields.event_type,
        data,
        content_type,
        id: None,
        tags: fields.tags,
        channels: fields.channels,
        headers: Some(headers),
        traceparent: TraceParent::in_headers(&request_headers),
    };

    let published = publish::message::publish(&caller, NewMessage { event, alias: fields.event_id, retention }).await;
    let event = published
        .map_err(rename_field("alias", "eventId"))
        .map_err(rename_field("headers", HEADERS_FIELD))
        .map_err(|failure| match failure {
            Failure::AliasInUse(id) => {
                Problem::conflict(format!("the application has a message with the eventId {id}"))
            }
            large @ Failure::DataTooLarge { .. } => {
                Problem::too_large(large.to_string().replacen("data", "payload", 1))
            }
            other => other.into(),
        })?;
    Ok((StatusCode::ACCEPTED, Json(MessageView::read(&caller, &event, &query).await?)))
}

/// Returns the position that is encoded in a message's id. That is close enough to go on with a list whose last message
/// has expired since the previous page.
pub(crate) fn position_from_id(id: &EventId) -> Option<Seq> {
    Ksuid::parse(MESSAGE_PREFIX, id.as_str()).map(|ksuid| ksuid.seq)
}

pub(crate) async fn list(
    AppCaller { caller, .. }: AppCaller,
    LenientQuery(paging): LenientQuery<SvixPaging>,
    LenientQuery(query): LenientQuery<MessageQuery>,
) -> Result<Json<SvixPage>> {
    let filter = query.events()?;
    let past = match paging.id()? {
        Some(id) => log::events::position_of(&caller, &id, &filter).await?.or(position_from_id(&id)),
        None => None,
    };
    let page = paging.newest_first(past, &query)?;
    let mut listed = log::events::list(&caller, &page.request, query.window(), &filter).await?;
    let payloads = Payloads::read_for_page(&caller, &query, &mut listed, |event| Some(event)).await?;
    page.respond(listed, |event| Ok((event.id.to_string(), MessageView::of(&event, &payloads)?)))
}

pub(crate) async fn read(app: AppCaller, LenientQuery(query): LenientQuery<MessageQuery>) -> Result<Json<MessageView>> {
    Ok(Json(MessageView::read(&app.caller, &app.message().await?, &query).await?))
}
