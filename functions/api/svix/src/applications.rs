//! Svix's applications, which are Surehook's accounts.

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

use crate::auth::{AppCaller, OperatorAppCaller, PathNames};
use crate::errors::no_such;
use crate::input::{BodyField, LeftOut, LenientQuery, merge_rate_limits};
use crate::page::{Order, SvixPage, SvixPaging};

/// The body that creates or changes an application.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AppFields {
    #[serde(default, deserialize_with = "present")]
    name: BodyField<Label>,
    #[serde(default, deserialize_with = "present")]
    uid: BodyField<Alias>,
    #[serde(default, deserialize_with = "present")]
    metadata: BodyField<Metadata>,
    #[serde(default, deserialize_with = "present")]
    throttle_rate: BodyField<NonZeroU16>,
    /// The older name of `throttleRate`.
    #[serde(default, deserialize_with = "present")]
    rate_limit: BodyField<NonZeroU16>,
}

impl AppFields {
    fn into_change(self, left_out: LeftOut) -> Result<AccountChange> {
        Ok(AccountChange {
            name: left_out.require("name", self.name)?.map(Some),
            alias: left_out.read(self.uid),
            metadata: left_out.read(self.metadata),
            rate_limit: left_out.read(merge_rate_limits(self.throttle_rate, self.rate_limit)),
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

/// Creates an application. With `get_if_exists`, a `uid` that is in use returns its application instead. The status is
/// 201 for a new application, and 200 for an existing one.
async fn create_account(cx: &Context, fields: AppFields, get_if_exists: bool) -> Result<(StatusCode, Account)> {
    let id: AccountId = Ksuid::id(APP_PREFIX, &cx.ids_for_call().seq);
    let change = AccountChange { policy: Some(Some(Preset::Svix.into())), ..fields.into_change(LeftOut::IsCleared)? };
    match account::create(cx, id.clone(), &change).await {
        Ok(Some(account)) => Ok((StatusCode::CREATED, account)),
        // An earlier try of this same call has created the account.
        Ok(None) => Ok((StatusCode::CREATED, account::get(cx, &id).await?)),
        Err(Failure::AliasInUse(uid)) if get_if_exists => {
            let existing = alias::find_account(cx, uid.as_str()).await?.ok_or(Failure::AliasInUse(uid))?;
            Ok((StatusCode::OK, existing))
        }
        Err(failure) => Err(failure.into()),
    }
}

/// Creates the application that a path calls `name`, from the `application` field of the request's body. Answers 404 if
/// the body has no such field.
pub(crate) async fn create_implicitly(cx: &Context, name: &str, fields: Option<AppFields>) -> Result<Account> {
    let fields = fields.ok_or_else(|| no_such("application", name))?;
    let uid_matches_path = fields.uid.iter().flatten().any(|uid| uid.as_str() == name);
    if !uid_matches_path {
        return Err(Problem::invalid("application.uid", "must be the same as in the path"));
    }
    let (_, account) = create_account(cx, fields, true).await?;
    Ok(account)
}

pub(crate) async fn list(
    ForOperator(cx): ForOperator,
    LenientQuery(paging): LenientQuery<SvixPaging>,
) -> Result<Json<SvixPage>> {
    let page = paging.by_id(paging.order.unwrap_or(Order::Ascending))?;
    let accounts = account::page(&cx, &page.request).await?;
    page.respond(accounts, |account| Ok((account.id.to_string(), AppView::from(account))))
}

#[derive(Deserialize)]
pub(crate) struct CreateAppQuery {
    #[serde(default)]
    get_if_exists: bool,
}

pub(crate) async fn create(
    ForOperator(cx): ForOperator,
    LenientQuery(CreateAppQuery { get_if_exists }): LenientQuery<CreateAppQuery>,
    Body(fields): Body<AppFields>,
) -> Result<(StatusCode, Json<AppView>)> {
    let (status, account) = create_account(&cx, fields, get_if_exists).await?;
    Ok((status, Json(account.into())))
}

pub(crate) async fn read(app: AppCaller) -> Json<AppView> {
    Json((*app.caller.account).clone().into())
}

pub(crate) async fn put(
    ForOperator(cx): ForOperator,
    Path(names): Path<PathNames>,
    Body(fields): Body<AppFields>,
) -> Result<(StatusCode, Json<AppView>)> {
    let (status, account) = match alias::find_account(&cx, &names.app).await? {
        Some(old) => (StatusCode::OK, account::update(&cx, &old.id, &fields.into_change(LeftOut::IsCleared)?).await?),
        None => create_account(&cx, fields, false).await?,
    };
    Ok((status, Json(account.into())))
}

pub(crate) async fn patch(
    OperatorAppCaller(AppCaller { caller, .. }): OperatorAppCaller,
    Body(fields): Body<AppFields>,
) -> Result<Json<AppView>> {
    let change = fields.into_change(LeftOut::Stays)?;
    Ok(Json(account::update(&caller.cx, &caller.account.id, &change).await?.into()))
}

pub(crate) async fn delete(OperatorAppCaller(AppCaller { caller, .. }): OperatorAppCaller) -> Result<StatusCode> {
    account::delete(&caller.cx, &caller.account.id).await?;
    Ok(StatusCode::NO_CONTENT)
}
