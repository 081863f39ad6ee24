//! Applications, which are accounts.

use std::num::NonZeroU16;

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use surehook_core::accounts::account::{Account, AccountChange, Label};
use surehook_core::accounts::policy::{Preset, present};
use surehook_core::subscriptions::pacing::RateLimit;
use surehook_core::values::ids::{APP_PREFIX, AccountId, Alias};
use surehook_core::values::ksuid::Ksuid;
use surehook_core::values::metadata::Metadata;
use surehook_core::values::time::Rfc3339;
use surehook_http::extract::Path;
use surehook_http::problem::Problem;
use surehook_service::failure::Failure;
use surehook_service::services::Services;

use crate::Result;
use crate::auth::ForOperator;
use crate::input::Body;
use crate::svix::auth::{App, Names, OperatorsApp};
use crate::svix::errors::no_such;
use crate::svix::input::{Field, LeftOut, Query, rate};
use crate::svix::page::{Order, Page, Paging};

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
async fn make(services: &Services, fields: AppFields, or_existing: bool) -> Result<(StatusCode, Account)> {
    let id: AccountId = Ksuid::id(APP_PREFIX, &services.new_ids().seq);
    let change = AccountChange { policy: Some(Some(Preset::Svix.into())), ..fields.change(LeftOut::IsCleared)? };
    match surehook_service::accounts::create(&services, id.clone(), &change).await {
        Ok(Some(account)) => Ok((StatusCode::CREATED, account)),
        // By an earlier try at this very call.
        Ok(None) => Ok((StatusCode::CREATED, surehook_service::accounts::get(&services, &id).await?)),
        Err(Failure::AliasInUse(uid)) if or_existing => Ok((
            StatusCode::OK,
            surehook_service::aliases::find_account(&services, uid.as_str()).await?.ok_or(Failure::AliasInUse(uid))?,
        )),
        Err(failure) => Err(failure.into()),
    }
}

/// For a path whose `name` leads to no application, and a body that may describe it.
pub(crate) async fn make_on_the_way(services: &Services, name: &str, fields: Option<AppFields>) -> Result<Account> {
    let fields = fields.ok_or_else(|| no_such("application", name))?;
    if fields.uid.iter().flatten().all(|uid| uid.as_str() != name) {
        return Err(Problem::invalid("application.uid", "must be the same as in the path"));
    }
    Ok(make(services, fields, true).await?.1)
}

pub(crate) async fn list(ForOperator(services): ForOperator, Query(paging): Query<Paging>) -> Result<Json<Page>> {
    let asked = paging.by_id(paging.order.unwrap_or(Order::Ascending))?;
    asked.page(surehook_service::accounts::page(&services, &asked.turn).await?, |account| {
        Ok((account.id.to_string(), AppView::from(account)))
    })
}

#[derive(Deserialize)]
pub(crate) struct Creation {
    #[serde(default)]
    get_if_exists: bool,
}

pub(crate) async fn create(
    ForOperator(services): ForOperator,
    Query(Creation { get_if_exists }): Query<Creation>,
    Body(fields): Body<AppFields>,
) -> Result<(StatusCode, Json<AppView>)> {
    let (status, account) = make(&services, fields, get_if_exists).await?;
    Ok((status, Json(account.into())))
}

pub(crate) async fn read(app: App) -> Json<AppView> {
    Json((*app.caller.account).clone().into())
}

pub(crate) async fn put(
    ForOperator(services): ForOperator,
    Path(names): Path<Names>,
    Body(fields): Body<AppFields>,
) -> Result<(StatusCode, Json<AppView>)> {
    let (status, account) = match surehook_service::aliases::find_account(&services, &names.app).await? {
        Some(old) => (
            StatusCode::OK,
            surehook_service::accounts::update(&services, &old.id, &fields.change(LeftOut::IsCleared)?).await?,
        ),
        None => make(&services, fields, false).await?,
    };
    Ok((status, Json(account.into())))
}

pub(crate) async fn patch(
    OperatorsApp(App { caller, .. }): OperatorsApp,
    Body(fields): Body<AppFields>,
) -> Result<Json<AppView>> {
    Ok(Json(
        surehook_service::accounts::update(&caller.services, &caller.account.id, &fields.change(LeftOut::Stays)?)
            .await?
            .into(),
    ))
}

pub(crate) async fn delete(OperatorsApp(App { caller, .. }): OperatorsApp) -> Result<StatusCode> {
    surehook_service::accounts::delete(&caller.services, &caller.account.id).await?;
    Ok(StatusCode::NO_CONTENT)
}
