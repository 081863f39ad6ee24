//! `surehook metrics` and `surehook usage`: print the counts as a table, as JSON or as CSV.

use std::io;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};
use surehook_core::value::ids::SubscriptionId;

use crate::client::{ApiClient, CommandError, text, with_retries, without_nulls};
use crate::moment::Moment;
use crate::output::{cell, print};

const METRICS_COLUMNS: [&str; 9] =
    ["at", "deliveries", "delivered", "failed", "pending", "attempts", "p50Ms", "p95Ms", "p99Ms"];
const USAGE_COLUMNS: [&str; 4] = ["account", "events", "deliveries", "attempts"];
const ACCOUNTS_PER_PAGE: u32 = 200;

#[derive(clap::Args)]
struct RangeFlags {
    /// A time, a date, or an age such as 7d
    #[arg(long, value_name = "WHEN")]
    since: Option<Moment>,
    /// What begins at this time is left out, so January is --since 2027-01-01 --until 2027-02-01
    #[arg(long, value_name = "WHEN")]
    until: Option<Moment>,
    /// Print CSV, not a table
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

#[derive(clap::Args)]
#[command(after_help = "Without --since it shows the last 24 hours, or with --step day the last 30 days.")]
pub(crate) struct MetricsArgs {
    #[command(flatten)]
    range: RangeFlags,
    /// How much time a line stands for, in UTC
    #[arg(long, value_parser = ["hour", "day"], default_value = "hour")]
    step: String,
    /// Only this subscription
    #[arg(long, value_name = "ID", conflicts_with = "all_accounts")]
    webhook: Option<SubscriptionId>,
    /// All accounts together. This is the default if no account is named
    #[arg(long)]
    all_accounts: bool,
}

#[derive(clap::Args)]
#[command(after_help = "Without --since it starts with the month, in UTC. With --account it shows only that one.")]
pub(crate) struct UsageArgs {
    #[command(flatten)]
    range: RangeFlags,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct UsagePage {
    data: Vec<Value>,
    next_cursor: Option<String>,
    through: String,
}

impl RangeFlags {
    async fn query(&self, api: &ApiClient) -> Result<Value> {
        Ok(json!({"since": api.time_of(self.since).await?, "until": api.time_of(self.until).await?}))
    }

    /// Prints the `columns` of `rows` as CSV or as a table, and says beside that how far the counts reach.
    fn print(&self, api: &ApiClient, rows: &[Value], columns: &[&str], through: &str) -> Result<()> {
        eprintln!("counted through {through}");
        if self.csv { print_csv(rows, columns) } else { api.output.table(rows, columns) }
    }
}

fn print_csv(rows: &[Value], columns: &[&str]) -> Result<()> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    csv.write_record(columns)?;
    for row in rows {
        csv.write_record(columns.iter().map(|name| csv_cell(&row[name])))?;
    }
    Ok(io::Write::write_all(&mut io::stdout(), &csv.into_inner()?)?)
}

/// An account's id can begin with `-`, which a spreadsheet would take for the start of a formula.
fn csv_cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(id) if id.starts_with('-') => format!("'{id}"),
        other => cell(other),
    }
}

pub(crate) async fn metrics(args: MetricsArgs, api: &ApiClient) -> Result<()> {
    let mut query = args.range.query(api).await?;
    query["step"] = args.step.into();
    query["webhook"] = json!(args.webhook);

    if args.all_accounts {
        api.account_or_all(true)?;
    }
    let names_account = api.has_account_key() || api.required_account().is_ok();
    let is_of_account = !args.all_accounts && (names_account || args.webhook.is_some());
    let path = if is_of_account { "/v1/metrics" } else { "/v1/admin/metrics" };
    let series = api.get(path, &without_nulls(query)).await?;
    if api.output.json {
        return api.output.record(&series);
    }

    let mut rows = series["data"].as_array().cloned().unwrap_or_default();
    for row in &mut rows {
        for percentile in ["p50", "p95", "p99"] {
            row[format!("{percentile}Ms")] = row["latencyMs"][percentile].clone();
        }
    }
    args.range.print(api, &rows, &METRICS_COLUMNS, text(&series["through"]))
}

pub(crate) async fn usage(UsageArgs { range }: UsageArgs, api: &ApiClient) -> Result<()> {
    let mut query = range.query(api).await?;
    query["limit"] = ACCOUNTS_PER_PAGE.into();
    let (mut rows, through) = loop {
        if let Some(listed) = list_usage(api, query.clone()).await? {
            break listed;
        }
    };

    // An account from the environment must not quietly leave the others off a bill.
    if let Some(account) = api.account_from_flag() {
        rows.retain(|row| row["account"] == account.as_str());
    }
    if api.output.json {
        eprintln!("counted through {through}");
        return print(serde_json::to_string_pretty(&rows)?);
    }
    range.print(api, &rows, &USAGE_COLUMNS, &through)
}

/// Reads all pages, and returns the accounts with the time that the counts reach. Returns `None` if a further hour was
/// counted between two pages, since the accounts would then be billed for different times.
async fn list_usage(api: &ApiClient, mut query: Value) -> Result<Option<(Vec<Value>, String)>, CommandError> {
    let mut rows = Vec::new();
    let mut reached = None;
    loop {
        let page_query = without_nulls(query.clone());
        let page: UsagePage = with_retries(async || api.get_as("/v1/admin/usage", &page_query).await).await?;
        // Both are RFC 3339 in UTC, so they compare as text.
        let end = query["until"].as_str().map_or(page.through.as_str(), |until| until.min(&page.through)).to_owned();
        if *reached.get_or_insert(end.clone()) != end {
            return Ok(None);
        }
        rows.extend(page.data);
        match page.next_cursor {
            Some(cursor) => query["cursor"] = cursor.into(),
            None => return Ok(Some((rows, page.through))),
        }
    }
}
