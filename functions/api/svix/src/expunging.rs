//! Expunging: removing the content of messages, which stay listed.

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

use crate::auth::{AppCaller, OperatorAppCaller};

const MAX_IDS_PER_CALL: usize = 100;

pub(crate) async fn expunge(OperatorAppCaller(app): OperatorAppCaller) -> Result<StatusCode> {
    let Event { id, seq, .. } = app.message().await?;
    recall::expunge_events(&app.caller.cx, &app.caller.account, vec![(id, seq)]).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
pub(crate) struct BulkExpunge {
    ids: Option<Vec<String>>,
}

pub(crate) async fn expunge_many(
    OperatorAppCaller(AppCaller { caller, .. }): OperatorAppCaller,
    Body(BulkExpunge { ids }): Body<BulkExpunge>,
) -> Result<Json<Value>> {
    let names = ids.unwrap_or_default();
    if names.len() > MAX_IDS_PER_CALL {
        return Err(Problem::invalid(
            "ids",
            format!("lists {}; send at most {MAX_IDS_PER_CALL} at a time", names.len()),
        ));
    }

    let mut results = BTreeMap::new();
    let mut found = BTreeMap::new();
    for name in names {
        let event = alias::find_event(&caller, &name).await?;
        results.insert(name, if event.is_some() { "expunged" } else { "not-found" });
        found.extend(event.map(|event| (event.id, event.seq)));
    }
    recall::expunge_events(&caller.cx, &caller.account, found.into_iter().collect()).await?;
    Ok(Json(json!({"results": results})))
}
