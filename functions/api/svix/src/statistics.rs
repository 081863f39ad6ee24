//! An endpoint's attempts and the applications' usage, from the counts by the hour.

use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use surehook_api_base::Result;
use surehook_api_base::auth::ForOperator;
use surehook_api_base::input::Body;
use surehook_core::counts::Counts;
use surehook_core::counts::series::Interval;
use surehook_core::value::time::{Rfc3339, days};
use surehook_service::count;
use surehook_service::count::read::SeriesRequest;
use surehook_service::replay::task::TaskProgress;

use crate::auth::AppCaller;
use crate::input::LenientQuery;
use crate::standings::StatsRange;
use crate::tasks::TaskView;

const DEFAULT_RANGE: Duration = days(28);

/// Counts the attempts of the deliveries that were made for an endpoint in a range of whole hours.
pub(crate) async fn attempts(app: AppCaller, LenientQuery(range): LenientQuery<StatsRange>) -> Result<Json<Value>> {
    let endpoint = app.endpoint().await?;
    let until = range.until.map_or(app.caller.cx.now(), |until| until.0);
    let since = range.since.map_or(until - DEFAULT_RANGE, |since| since.0);
    let request = SeriesRequest { since: Some(since), until: Some(until), interval: Interval::Hour };
    let series = count::read::of_account(&app.caller, request, Some(&endpoint.id)).await?;

    let Counts { delivered, attempts, canceled, .. } = series.total();
    let through = Rfc3339(series.through);
    Ok(Json(json!({"success": delivered, "fail": attempts - delivered, "canceled": canceled, "through": through})))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NewUsageTask {
    since: Rfc3339,
    until: Rfc3339,
    app_ids: Option<Vec<String>>,
}

pub(crate) async fn start_usage_task(
    ForOperator(cx): ForOperator,
    Body(new): Body<NewUsageTask>,
) -> Result<(StatusCode, Json<Value>)> {
    let (task, unknown) = count::task::start(&cx, new.since.0, new.until.0, new.app_ids).await?;
    let mut view = json!(TaskView::from(TaskProgress::finished(task)));
    view["unresolvedAppIds"] = unknown.into();
    Ok((StatusCode::ACCEPTED, Json(view)))
}
