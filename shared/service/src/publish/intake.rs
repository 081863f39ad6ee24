//! Events as publishers write them, over HTTP or on the ingest queue, and the answer for each.

use std::borrow::Cow;
use std::collections::BTreeMap;

use futures::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use surehook_core::event::{ContentType, MAX_DATA_BYTES, tags};
use surehook_core::subscription::matching::content_of;
use surehook_core::value::channels::Channels;
use surehook_core::value::ids::{AccountId, EventId, EventType, Tag};
use utoipa::ToSchema;

use crate::catalog::check::TypeCheck;
use crate::context::Context;
use crate::failure::Failure;
use crate::publish;
use crate::publish::draft::{Audience, Draft, Published};
use crate::publish::routing;

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(examples(json!({"account": "acme", "type": "invoice.paid", "id": "inv-1-paid", "data": {"amount": 4200}})))]
pub struct NewEvent {
    pub account: AccountId,
    pub r#type: EventType,
    /// Any JSON value, up to 256 KiB. It is sent byte for byte.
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
}

pub(crate) fn check_size(data: &RawValue) -> Result<(), Failure> {
    let bytes = data.get().len();
    if bytes > MAX_DATA_BYTES {
        return Err(Failure::DataTooLarge { bytes });
    }
    Ok(())
}

impl NewEvent {
    /// `key` stands in for a missing `id`.
    pub fn checked(mut self, key: Option<&[u8]>) -> Result<Self, Failure> {
        check_size(&self.data)?;
        self.content_type.iter().try_for_each(|kind| kind.check_data(&self.data))?;
        self.tags = self.tags.map(tags::checked).transpose()?;
        self.id = self.id.or(key.map(EventId::derived));
        Ok(self)
    }

    /// What its type's schema must fit.
    pub(crate) fn content(&self) -> Cow<'_, RawValue> {
        content_of(&self.data, self.content_type.as_ref())
    }

    pub(crate) fn draft(&self) -> Draft<'_> {
        Draft {
            tags: self.tags.as_deref().unwrap_or_default(),
            content_type: self.content_type.as_ref(),
            channels: self.channels.clone().unwrap_or_default(),
            ..Draft::new(self.id.clone(), self.r#type.clone(), &self.data, Audience::Matching)
        }
    }
}

#[derive(Clone, Serialize, ToSchema)]
pub struct Accepted {
    pub id: EventId,
    pub duplicate: bool,
}

/// Publishes `events`, which may be for several accounts, and gives a result for each, in order.
/// Those that the caller has already refused stay so.
pub async fn accept_all<E: From<Failure>>(
    cx: &Context,
    mut events: Vec<Result<NewEvent, E>>,
) -> Vec<Result<Accepted, E>> {
    let mut types = TypeCheck::new(cx);
    for place in &mut events {
        let Ok(event) = &*place else { continue };
        let checked = types.check(&event.r#type, &event.content()).await;
        if let Err(failure) = checked {
            *place = Err(failure.into());
        }
    }
    let mut by_account: BTreeMap<AccountId, Vec<Draft<'_>>> = BTreeMap::new();
    for event in events.iter().flatten() {
        by_account.entry(event.account.clone()).or_default().push(event.draft());
    }
    let accept = |(account, drafts): (AccountId, Vec<_>)| async move {
        let results = accept_for(cx, &account, &drafts).await;
        (account, results.unwrap_or_else(|failure| vec![Err(failure); drafts.len()]).into_iter())
    };
    let accepting: Vec<_> = by_account.into_iter().map(accept).collect();
    let mut results = BTreeMap::from_iter(join_all(accepting).await);
    let result_of = |event: Result<NewEvent, E>| {
        let result = results.get_mut(&event?.account).and_then(Iterator::next);
        Ok(result.expect("a result for each draft")?)
    };
    events.into_iter().map(result_of).collect()
}

async fn accept_for(
    cx: &Context,
    id: &AccountId,
    drafts: &[Draft<'_>],
) -> Result<Vec<Result<Accepted, Failure>>, Failure> {
    let account = routing::account_or_copy(cx, id).await?.ok_or_else(|| Failure::NoAccount(id.clone()))?;
    let answer = |published: surehook_store::error::Result<Published>| match published? {
        Published::Accepted { id, duplicate, .. } => {
            tracing::debug!(account = %account.id, event = %id, duplicate, "published");
            Ok(Accepted { id, duplicate })
        }
        Published::Conflict(id) => Err(Failure::EventIdInUse(id)),
    };
    Ok(publish::with_recent_subscriptions(cx, &account, drafts)
        .await?
        .into_iter()
        .map(|(_, published)| answer(published))
        .collect())
}
