//! `surehook deliveries`, `retry` and `cancel`.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use surehook_core::subscription::matching::TypePattern;
use surehook_core::value::ids::{DeliveryId, EventId, SubscriptionId, Tag};

use crate::client::{ApiClient, CommandError, text, without_nulls};
use crate::moment::Moment;
use crate::output::{cell, print};

/// The fields that a table of deliveries shows.
pub(crate) const COLUMNS: [&str; 8] =
    ["createdAt", "status", "event", "eventId", "webhookId", "attempts", "responseStatus", "id"];
const FOLLOW_INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Show this delivery, with its attempts
    #[arg(conflicts_with_all = ["webhook", "event_id", "tag", "Filters", "follow"])]
    id: Option<DeliveryId>,
    /// Only this subscription's
    #[arg(long, value_name = "ID")]
    webhook: Option<SubscriptionId>,
    /// Only this event's
    #[arg(long, value_name = "ID", conflicts_with_all = ["webhook", "Filters"])]
    event_id: Option<EventId>,
    /// Those of the newest events with this tag
    #[arg(long, conflicts_with_all = ["webhook", "event_id", "Filters", "follow"])]
    tag: Option<Tag>,
    #[command(flatten)]
    filters: Filters,
    /// How many of the newest to show
    #[arg(long, short = 'n', default_value_t = 20)]
    limit: usize,
    /// Go on printing new deliveries, and changes to the newest 200
    #[arg(long, short)]
    follow: bool,
}

#[derive(clap::Args)]
struct Filters {
    #[arg(long, value_parser = ["pending", "delivered", "failed"])]
    status: Option<String>,
    /// An event type, or a prefix such as invoice.*
    #[arg(long = "type", value_name = "TYPE")]
    event: Option<TypePattern>,
    /// A time, a date, or an age such as 2h
    #[arg(long, value_name = "WHEN")]
    since: Option<Moment>,
    #[arg(long, value_name = "WHEN")]
    until: Option<Moment>,
}

pub(crate) async fn run(args: Args, api: &ApiClient) -> Result<()> {
    if let Some(id) = &args.id {
        return show(api, id).await;
    }
    if let Some(tag) = &args.tag {
        return list_by_tag(api, tag, args.limit).await;
    }

    let path = match (&args.webhook, &args.event_id) {
        (Some(id), _) => format!("/v1/webhooks/{id}/deliveries"),
        (_, Some(id)) => format!("/v1/events/{id}/deliveries"),
        _ => "/v1/deliveries".into(),
    };
    if let Some(id) = &args.event_id {
        warn_of_skipped(api, id.as_str()).await?;
    }
    let Filters { status, event, since, until } = args.filters;
    let since = api.time_of(since).await?;
    let until = api.time_of(until).await?;
    let filters = without_nulls(json!({"status": status, "event": event, "since": since, "until": until}));
    let mut rows = api.list_while(&path, &filters, |rows| rows.len() < args.limit).await?;
    if args.follow {
        return follow(api, &path, &filters, rows, args.limit).await;
    }
    rows.truncate(args.limit);
    api.output.table(&rows, &COLUMNS)
}

/// Prints the newest `limit` of `rows`, and then keeps reading the log to print each row that is new or has changed.
async fn follow(api: &ApiClient, path: &str, filters: &Value, mut rows: Vec<Value>, limit: usize) -> Result<()> {
    let mut seen = by_id(rows.get(limit..).unwrap_or_default());
    loop {
        for row in rows.iter().rev().filter(|row| seen.get(text(&row["id"])) != Some(row)) {
            let [at, status, kind, event, webhook, attempts, answer, _] = COLUMNS.map(|name| cell(&row[name]));
            let answer = row["error"].as_str().unwrap_or(&answer);
            let line = format!("{at}  {status:<9}  {kind} {event} -> {webhook}, attempts {attempts}: {answer}");
            api.output.line(&line, row)?;
        }
        seen = by_id(&rows);

        tokio::time::sleep(FOLLOW_INTERVAL).await;
        // Pages are read until one holds a row that has been seen, so that a burst leaves no row out.
        let all_new = |rows: &[Value]| !rows.is_empty() && rows.iter().all(|row| !seen.contains_key(text(&row["id"])));
        match api.list_while(path, filters, all_new).await {
            Ok(newest) => rows = newest,
            Err(error) if error.downcast_ref().is_some_and(CommandError::is_transient) => eprintln!("{error}"),
            Err(error) => return Err(error),
        }
    }
}

fn by_id(rows: &[Value]) -> HashMap<String, Value> {
    rows.iter().map(|row| (text(&row["id"]).to_owned(), row.clone())).collect()
}

/// Names the subscriptions that `event` was not sent to because they were off.
async fn warn_of_skipped(api: &ApiClient, event: &str) -> Result<()> {
    let found = api.get(&format!("/v1/events/{event}/deliveries"), &[("limit", 1)]).await?;
    for id in found["skipped"].as_array().into_iter().flatten() {
        eprintln!("{event} was not sent to {}, which was off at the time", cell(id));
    }
    Ok(())
}

/// Prints the deliveries of the newest `limit` events that have `tag`.
async fn list_by_tag(api: &ApiClient, tag: &Tag, limit: usize) -> Result<()> {
    let events = api.list_while(&format!("/v1/tags/{tag}/events"), &(), |events| events.len() < limit).await?;
    if events.is_empty() {
        eprintln!("no event within retention has the tag {tag}");
    }

    let mut rows = Vec::new();
    for event in events.iter().take(limit) {
        let id = text(&event["id"]);
        warn_of_skipped(api, id).await?;
        let deliveries = api.list(&format!("/v1/events/{id}/deliveries")).await?;
        if deliveries.is_empty() {
            eprintln!("{id}, of the type {}, has no delivery in the log", cell(&event["type"]));
        }
        rows.extend(deliveries);
    }
    api.output.table(&rows, &COLUMNS)
}

/// Retries or cancels a waiting delivery, and prints it. `action` is `retry` or `cancel`.
pub(crate) async fn retry_or_cancel(api: &ApiClient, id: &DeliveryId, action: &str) -> Result<()> {
    api.output.record(&api.post_idempotent(&format!("/v1/deliveries/{id}/{action}"), &json!({})).await?)
}

/// Prints one delivery with its attempts.
async fn show(api: &ApiClient, id: &DeliveryId) -> Result<()> {
    let mut row = api.get(&format!("/v1/deliveries/{id}"), &()).await?;
    let attempts = api.list(&format!("/v1/deliveries/{id}/attempts")).await?;
    if api.output.json {
        row["attemptLog"] = attempts.into();
        return api.output.record(&row);
    }
    api.output.record(&row)?;
    print("")?;
    api.output.table(&attempts, &["number", "at", "durationMs", "responseStatus", "error", "responseBody"])
}
