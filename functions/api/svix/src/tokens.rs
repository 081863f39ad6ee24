//! An application's tokens, each of which also opens its dashboard.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::{Extension, Json};
use serde::Deserialize;
use serde_json::{Value, json};
use surehook_api_base::Result;
use surehook_api_base::auth::{Admin, LinkMaker};
use surehook_api_base::input::Body;
use surehook_api_base::site::Site;
use surehook_api_base::state::Api;
use surehook_core::account::feature_flag::FeatureFlag;
use surehook_core::account::{AccountKey, Label, Scope};
use surehook_core::value::time::{days, hours, seconds};
use surehook_http::extract::Path;
use surehook_http::problem::Problem;
use surehook_service::auth::app_token::NewAppToken;
use surehook_service::{alias, auth};

use crate::applications::{AppFields, make_on_the_way};
use crate::auth::{App, Names, OperatorsApp};

#[derive(Clone, Copy, PartialEq, Deserialize)]
enum Capability {
    ViewBase,
    ViewEndpointSecret,
    ManageEndpointSecret,
    ManageTransformations,
    CreateAttempts,
    ManageEndpoint,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Access {
    application: Option<AppFields>,
    feature_flags: Option<Vec<FeatureFlag>>,
    expiry: Option<u64>,
    read_only: Option<bool>,
    capabilities: Option<Vec<Capability>>,
    session_id: Option<Label>,
}

impl Access {
    /// A token may read, or do everything. One that is asked to do something between would get too much.
    fn scope(&self) -> Result<Scope> {
        let Some(asked) = self.capabilities.as_ref().filter(|_| self.read_only != Some(true)) else {
            return Ok(if self.read_only == Some(true) { Scope::Read } else { Scope::Write });
        };
        let everything = [Capability::ViewBase, Capability::ManageEndpoint, Capability::CreateAttempts];
        if !asked.is_empty() && asked.iter().all(|one| *one == Capability::ViewBase) {
            Ok(Scope::Read)
        } else if everything.iter().all(|one| asked.contains(one)) {
            Ok(Scope::Write)
        } else {
            let why = "must be ViewBase alone, or hold ViewBase, ManageEndpoint and CreateAttempts; Surehook has nothing between";
            Err(Problem::invalid("capabilities", why))
        }
    }
}

pub(crate) async fn create(
    _: Admin,
    LinkMaker(cx, made_by): LinkMaker,
    Path(names): Path<Names>,
    headers: HeaderMap,
    Body(access): Body<Access>,
) -> Result<Json<Value>> {
    let (scope, lifetime) = (access.scope()?, access.expiry.map_or(days(7), seconds));
    if !(hours(1)..=days(7)).contains(&lifetime) {
        return Err(Problem::invalid("expiry", "must be from 3600 to 604800, which is 7 days"));
    }
    let account = match alias::find_account(&cx, &names.app).await? {
        Some(account) => account,
        None => make_on_the_way(&cx, &names.app, access.application).await?,
    };
    let new = NewAppToken {
        scope,
        lifetime,
        session: access.session_id,
        feature_flags: access.feature_flags.unwrap_or_default(),
        made_by,
    };
    let token = auth::app_token::create(&cx, &account, new).await?.token;
    Ok(Json(json!({"url": Site::Account.link_with(&token, &cx, &headers), "token": token})))
}

pub(crate) async fn log_out(State(api): State<Arc<Api>>, key: Option<Extension<AccountKey>>) -> Result<StatusCode> {
    let Extension(key) = key.ok_or_else(|| Problem::forbidden("only a token from app-portal-access can log out"))?;
    auth::app_token::end_sign_in(&api.cx, &key).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Expiry {
    expiry: Option<u64>,
    session_ids: Option<Vec<Label>>,
}

pub(crate) async fn expire_all(
    OperatorsApp(App { caller, .. }): OperatorsApp,
    Body(end): Body<Expiry>,
) -> Result<StatusCode> {
    let (sessions, grace) = (end.session_ids.unwrap_or_default(), seconds(end.expiry.unwrap_or(0)));
    if sessions.len() > 1000 {
        return Err(Problem::invalid("sessionIds", "may list at most 1,000"));
    }
    auth::app_token::end_sign_ins(&caller.cx, &caller.account, &sessions, grace).await?;
    Ok(StatusCode::NO_CONTENT)
}
