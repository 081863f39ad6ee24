//! Applications, which are accounts.

use std::num::NonZeroU16;

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use surehook_api_base::Result;
use surehook_api_base::auth::ForOperator;
use surehook_api_base::input::Body;
use surehook_core::account::policy::{Preset, present};
use surehook_core::account::{Account, AccountChange, Label};
use surehook_core::subscription::pacing::RateLimit;
use surehook_core::value::ids::{APP_PREFIX, AccountId, Alias};
use surehook_core::value::ksuid::Ksuid;
use surehook_core::value::metadata::Metadata;
use surehook_core::value::time::Rfc3339;
use surehook_http::extract::Path;
use surehook_http::problem::Problem;
use surehook_service::context::Context;
use surehook_service::failure::Failure;
use surehook_service::{account, alias};

use crate::auth::{App, Names, OperatorsApp};
use crate::errors::no_such;
use crate::input::{Field, LeftOut, Query, rate};
use crate::page::{Order, Page, Paging};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AppFields {
    #[serde(default, deserialize_with = "present")]
    name: Field<Label>,
    #[serde(default, deserialize_with = "present")]
    uid: Field<Alias>,
    #[serde(default, deserialize_with = "present")]
    metadata: Field<Metadata>,
    #[serde(default, deserialize_with = "present")]
    throttle_rate: Field<NonZeroU16>,
    #[serde(default, deserialize_with = "present")]
    rate_limit: Field<NonZeroU16>,
}

impl AppFields {
    fn change(self, left_out: LeftOut) -> Result<AccountChange> {
        Ok(AccountChange {
            name: left_out.require("name", self.name)?.map(Some),
            alias: left_out.read(self.uid),
            metadata: left_out.read(self.metadata),
            rate_limit: left_out.read(rate(self.throttle_rate, self.rate_limit)),
            ..AccountChange::default()
        })
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AppView {
    id: AccountId,
    uid: Option<Alias>,
    name: String,
    metadata: Metadata,
    throttle_rate: Option<RateLimit>,
    rate_limit: Option<RateLimit>,
    created_at: Rfc3339,
    updated_at: Rfc3339,
}

impl From<Account> for AppView {
    fn from(Account { id, alias, name, metadata, rate_limit, created_at, updated_at, .. }: Account) -> Self {
        Self {
            name: name.map_or(id.to_string(), |name| name.to_string()),
            id,
            uid: alias,
            metadata,
            throttle_rate: rate_limit,
            rate_limit,
            created_at: Rfc3339(created_at),
            updated_at: Rfc3339(updated_at.unwrap_or(created_at)),
        }
    }
}

/// With `or_existing`, a uid in use gives its application. The status tells the two apart.
async fn make(cx: &Context, fields: AppFields, or_existing: bool) -> Result<(StatusCode, Account)> {
    let id: AccountId = Ksuid::id(APP_PREFIX, &cx.new_ids().seq);
    let change = AccountChange { policy: Some(Some(Preset::Svix.into())), ..fields.change(LeftOut::IsCleared)? };
    match account::create(cx, id.clone(), &change).await {
        Ok(Some(account)) => Ok((StatusCode::CREATED, account)),
        // By an earlier try at this very call.
        Ok(None) => Ok((StatusCode::CREATED, account::get(cx, &id).await?)),
        Err(Failure::AliasInUse(uid)) if or_existing => {
            Ok((StatusCode::OK, alias::find_account(cx, uid.as_str()).await?.ok_or(Failure::AliasInUse(uid))?))
        }
        Err(failure) => Err(failure.into()),
    }
}

/// For a path whose `name` leads to no application, and a body that may describe it.
pub(crate) async fn make_on_the_way(cx: &Context, name: &str, fields: Option<AppFields>) -> Result<Account> {
    let fields = fields.ok_or_else(|| no_such("application", name))?;
    if fields.uid.iter().flatten().all(|uid| uid.as_str() != name) {
        return Err(Problem::invalid("application.uid", "must be the same as in the path"));
    }
    Ok(make(cx, fields, true).await?.1)
}

pub(crate) async fn list(ForOperator(cx): ForOperator, Query(paging): Query<Paging>) -> Result<Json<Page>> {
    let asked = paging.by_id(paging.order.unwrap_or(Order::Ascending))?;
    asked
        .page(account::page(&cx, &asked.request).await?, |account| Ok((account.id.to_string(), AppView::from(account))))
}

#[derive(Deserialize)]
pub(crate) struct Creation {
    #[serde(default)]
    get_if_exists: bool,
}

pub(crate) async fn create(
    ForOperator(cx): ForOperator,
    Query(Creation { get_if_exists }): Query<Creation>,
    Body(fields): Body<AppFields>,
) -> Result<(StatusCode, Json<AppView>)> {
    let (status, account) = make(&cx, fields, get_if_exists).await?;
    Ok((status, Json(account.into())))
}

pub(crate) async fn read(app: App) -> Json<AppView> {
    Json((*app.caller.account).clone().into())
}

pub(crate) async fn put(
    ForOperator(cx): ForOperator,
    Path(names): Path<Names>,
    Body(fields): Body<AppFields>,
) -> Result<(StatusCode, Json<AppView>)> {
    let (status, account) = match alias::find_account(&cx, &names.app).await? {
        Some(old) => (StatusCode::OK, account::update(&cx, &old.id, &fields.change(LeftOut::IsCleared)?).await?),
        None => make(&cx, fields, false).await?,
    };
    Ok((status, Json(account.into())))
}

pub(crate) async fn patch(
    OperatorsApp(App { caller, .. }): OperatorsApp,
    Body(fields): Body<AppFields>,
) -> Result<Json<AppView>> {
    Ok(Json(account::update(&caller.cx, &caller.account.id, &fields.change(LeftOut::Stays)?).await?.into()))
}

pub(crate) async fn delete(OperatorsApp(App { caller, .. }): OperatorsApp) -> Result<StatusCode> {
    account::delete(&caller.cx, &caller.account.id).await?;
    Ok(StatusCode::NO_CONTENT)
}
