//! Removing the content of messages.

use std::collections::BTreeMap;

use axum::Json;
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use surehook_core::event::Event;

use super::auth::{App, OperatorsApp};
use crate::{Body, Problem, Result};

const MAX_EXPUNGED: usize = 100;

pub(super) async fn expunge(OperatorsApp(app): OperatorsApp) -> Result<StatusCode> {
    let Event { id, seq, .. } = app.message().await?;
    app.caller.services.expunge_events(&app.caller.account, vec![(id, seq)]).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
pub(super) struct Expunging {
    ids: Option<Vec<String>>,
}

pub(super) async fn expunge_many(
    OperatorsApp(App { caller, .. }): OperatorsApp,
    Body(Expunging { ids }): Body<Expunging>,
) -> Result<Json<Value>> {
    let (names, mut results, mut found) = (ids.unwrap_or_default(), BTreeMap::new(), BTreeMap::new());
    if names.len() > MAX_EXPUNGED {
        return Err(Problem::invalid("ids", format!("lists {}; send at most {MAX_EXPUNGED} at a time", names.len())));
    }
    for name in names {
        let event = caller.find_event(&name).await?;
        results.insert(name, if event.is_some() { "expunged" } else { "not-found" });
        found.extend(event.map(|event| (event.id, event.seq)));
    }
    caller.services.expunge_events(&caller.account, found.into_iter().collect()).await?;
    Ok(Json(json!({"results": results})))
}
