//! Events as publishers send them, over HTTP or on the ingest queue, and the answer for each.

use std::collections::BTreeMap;

use futures::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use surehook_core::event::headers::EventHeaders;
use surehook_core::event::{ContentType, MAX_DATA_BYTES, tags};
use surehook_core::subscription::matching::content_of;
use surehook_core::value::channels::Channels;
use surehook_core::value::ids::{AccountId, EventId, EventType, Tag};
use surehook_core::value::trace::TraceParent;
use utoipa::ToSchema;

use crate::catalog::check::TypeCheck;
use crate::context::Context;
use crate::failure::Failure;
use crate::publish::draft::{Audience, Draft, Published};
use crate::publish::routing;
use crate::{publish, upgrade};

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(examples(json!({"account": "acme", "type": "invoice.paid", "id": "inv-1-paid", "data": {"amount": 4200}})))]
pub struct NewEvent {
    pub account: AccountId,
    pub r#type: EventType,
    /// Any JSON value, up to 1 MiB. It is sent byte for byte.
    #[schema(value_type = Value)]
    pub data: Box<RawValue>,
    /// With it, `data` is a string, whose text is the body in any format but `envelope`.
    pub content_type: Option<ContentType>,
    /// Makes the call safe to repeat.
    pub id: Option<EventId>,
    /// To find it by, or to recall it by. They are not sent.
    #[schema(max_items = 5)]
    pub tags: Option<Vec<Tag>>,
    /// A subscription that has channels gets it only if they have one in common.
    pub channels: Option<Channels>,
    /// Sent with each attempt at this event. A header of the subscription or its format wins over one of the same name.
    pub headers: Option<EventHeaders>,
    /// The publisher's place in a W3C trace. It wins over the request's header of the same name.
    pub traceparent: Option<TraceParent>,
}

impl NewEvent {
    /// Checks the event's data and tags. An event without an id gets one that is derived from `idempotency_key`.
    pub fn checked(mut self, idempotency_key: Option<&[u8]>) -> Result<Self, Failure> {
        check_size(&self.data)?;
        if let Some(content_type) = &self.content_type {
            content_type.check_data(&self.data)?;
        }
        self.tags = self.tags.map(tags::checked).transpose()?;
        self.id = self.id.or(idempotency_key.map(EventId::derived));
        Ok(self)
    }

    /// Puts the event into the trace of the request that brought it, unless the event names its own.
    pub fn in_trace(self, request: Option<TraceParent>) -> Self {
        Self { traceparent: self.traceparent.or(request), ..self }
    }

    /// Makes the checks that depend on the deployment: on its brand, its upgrade and its catalog.
    pub(crate) async fn check_in(&self, cx: &Context, type_check: &mut TypeCheck<'_>) -> Result<(), Failure> {
        if let Some(headers) = &self.headers {
            headers.refuse_reserved(&cx.settings.brand).map_err(|why| Failure::invalid("headers", why))?;
        }
        if let Some(feature) = self.draft().feature_of_format_4() {
            upgrade::require_current_format(cx, feature).await?;
        }
        type_check.check(&self.r#type, &content_of(&self.data, self.content_type.as_ref())).await
    }

    /// Makes the draft that publishes this event to the subscriptions that match it.
    pub(crate) fn draft(&self) -> Draft<'_> {
        Draft {
            tags: self.tags.as_deref().unwrap_or_default(),
            content_type: self.content_type.as_ref(),
            channels: self.channels.clone().unwrap_or_default(),
            headers: self.headers.clone().unwrap_or_default(),
            trace: self.traceparent,
            ..Draft::new(self.id.clone(), self.r#type.clone(), &self.data, Audience::Matching)
        }
    }
}

#[derive(Clone, Serialize, ToSchema)]
pub struct Accepted {
    pub id: EventId,
    pub duplicate: bool,
}

/// Publishes `events`, which may be for several accounts, and returns a result for each, in order.
///
/// An `Err` in `events` stands for an event that the caller has already refused, and is returned as it is.
pub async fn accept_all<E: From<Failure>>(
    cx: &Context,
    mut events: Vec<Result<NewEvent, E>>,
) -> Vec<Result<Accepted, E>> {
    check_all(cx, &mut events).await;

    let mut drafts_by_account: BTreeMap<AccountId, Vec<Draft<'_>>> = BTreeMap::new();
    for event in events.iter().flatten() {
        drafts_by_account.entry(event.account.clone()).or_default().push(event.draft());
    }

    let accept = |(account, drafts): (AccountId, Vec<_>)| async move {
        let results = accept_for_account(cx, &account, &drafts).await;
        let results = results.unwrap_or_else(|failure| vec![Err(failure); drafts.len()]);
        (account, results.into_iter())
    };
    let accepting: Vec<_> = drafts_by_account.into_iter().map(accept).collect();
    let mut results_by_account = BTreeMap::from_iter(join_all(accepting).await);

    // An account's results are in the order of its events, so each event takes its account's next result.
    let result_of = |event: Result<NewEvent, E>| {
        let result = results_by_account.get_mut(&event?.account).and_then(Iterator::next);
        Ok(result.expect("a result for each draft")?)
    };
    events.into_iter().map(result_of).collect()
}

/// Replaces each event that the deployment refuses with the failure that says why.
async fn check_all<E: From<Failure>>(cx: &Context, events: &mut [Result<NewEvent, E>]) {
    let mut type_check = TypeCheck::new(cx);
    for entry in events {
        let Ok(event) = &*entry else { continue };
        let checked = event.check_in(cx, &mut type_check).await;
        if let Err(failure) = checked {
            *entry = Err(failure.into());
        }
    }
}

/// Publishes one account's drafts, and returns a result for each. The outer error applies to all of them.
async fn accept_for_account(
    cx: &Context,
    id: &AccountId,
    drafts: &[Draft<'_>],
) -> Result<Vec<Result<Accepted, Failure>>, Failure> {
    let account = routing::account_or_copy(cx, id).await?.ok_or_else(|| Failure::NoAccount(id.clone()))?;
    let results = publish::publish_using_cache(cx, &account, drafts).await?;

    let answer = |published: surehook_store::error::Result<Published>| match published? {
        Published::Accepted { id, duplicate, .. } => {
            tracing::debug!(account = %account.id, event = %id, duplicate, "published");
            Ok(Accepted { id, duplicate })
        }
        Published::Conflict(id) => Err(Failure::EventIdInUse(id)),
    };
    Ok(results.into_iter().map(|(_, published)| answer(published)).collect())
}

/// Refuses `data` if it is larger than an event's data may be.
pub(crate) fn check_size(data: &RawValue) -> Result<(), Failure> {
    let bytes = data.get().len();
    if bytes > MAX_DATA_BYTES {
        return Err(Failure::DataTooLarge { bytes });
    }
    Ok(())
}
