//! Removing the content of messages.

use std::collections::BTreeMap;

use axum::Json;
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use surehook_api_base::Result;
use surehook_api_base::input::Body;
use surehook_core::event::Event;
use surehook_http::problem::Problem;
use surehook_service::{alias, recall};

use crate::auth::{App, OperatorsApp};

const MAX_EXPUNGED: usize = 100;

pub(crate) async fn expunge(OperatorsApp(app): OperatorsApp) -> Result<StatusCode> {
    let Event { id, seq, .. } = app.message().await?;
    recall::expunge_events(&app.caller.cx, &app.caller.account, vec![(id, seq)]).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
pub(crate) struct Expunging {
    ids: Option<Vec<String>>,
}

pub(crate) async fn expunge_many(
    OperatorsApp(App { caller, .. }): OperatorsApp,
    Body(Expunging { ids }): Body<Expunging>,
) -> Result<Json<Value>> {
    let (names, mut results, mut found) = (ids.unwrap_or_default(), BTreeMap::new(), BTreeMap::new());
    if names.len() > MAX_EXPUNGED {
        return Err(Problem::invalid("ids", format!("lists {}; send at most {MAX_EXPUNGED} at a time", names.len())));
    }
    for name in names {
        let event = alias::find_event(&caller, &name).await?;
        results.insert(name, if event.is_some() { "expunged" } else { "not-found" });
        found.extend(event.map(|event| (event.id, event.seq)));
    }
    recall::expunge_events(&caller.cx, &caller.account, found.into_iter().collect()).await?;
    Ok(Json(json!({"results": results})))
}
