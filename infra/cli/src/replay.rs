//! `surehook replay`: sends deliveries or events again, at once for a single one and otherwise by a job.

use anyhow::Result;
use reqwest::Method;
use serde_json::json;
use surehook_core::subscription::matching::TypePattern;
use surehook_core::value::ids::{AccountId, DeliveryId, EventId, SubscriptionId};

use crate::client::{ApiClient, CommandError, without_nulls};
use crate::deliveries::COLUMNS;
use crate::jobs::{IrreversibleJob, JobFlags, report, watch};
use crate::moment::Moment;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).args(["delivery", "event_id", "since"]))]
pub(crate) struct Args {
    /// The subscription to send to [default for one event: each that matches]
    webhook: Option<SubscriptionId>,
    /// Send this delivery again
    #[arg(long, value_name = "ID", conflicts_with_all = ["webhook", "dry_run"])]
    delivery: Option<DeliveryId>,
    /// Send these events again
    #[arg(long, value_name = "IDS", value_delimiter = ',')]
    event_id: Option<Vec<EventId>>,
    /// Send events published since a time, a date, or an age such as 2h
    #[arg(long, value_name = "WHEN")]
    since: Option<Moment>,
    #[arg(long, value_name = "WHEN", conflicts_with_all = ["delivery", "event_id"])]
    until: Option<Moment>,
    /// Only this event type or prefix
    #[arg(long = "type", value_name = "TYPE", conflicts_with_all = ["delivery", "event_id"])]
    kind: Option<TypePattern>,
    /// Which of them. The pending have their next attempt now [default: failed,missed]
    #[arg(long, value_delimiter = ',', value_parser = ["failed", "missed", "pending", "delivered"], conflicts_with_all = ["delivery", "event_id"])]
    include: Option<Vec<String>>,
    /// To every active subscription of every account
    #[arg(long, conflicts_with_all = ["webhook", "delivery"])]
    all_accounts: bool,
    /// To every active subscription of these accounts
    #[arg(long, value_name = "IDS", value_delimiter = ',', conflicts_with_all = ["webhook", "delivery", "all_accounts"])]
    accounts: Option<Vec<AccountId>>,
    #[command(flatten)]
    job_flags: JobFlags,
}

pub(crate) async fn run(args: Args, api: &ApiClient) -> Result<()> {
    let Args { webhook, delivery, event_id, since, until, kind, include, all_accounts, accounts, job_flags } = args;
    let since = api.time_of(since).await?;
    let until = api.time_of(until).await?;
    let mut body =
        without_nulls(json!({"eventIds": event_id, "since": since, "until": until, "type": kind, "include": include}));

    if all_accounts || accounts.is_some() {
        // Refuses `--account` beside these flags.
        api.account_or_all(true)?;
        let whose = accounts.as_ref().map_or("all accounts".into(), |ids| format!("{} accounts", ids.len()));
        body["accounts"] = json!(accounts);
        let action = format!("send {{}} to the endpoints of {whose}");
        let job = IrreversibleJob {
            path: "/v1/admin/replays",
            body,
            action,
            nouns: ["delivery", "deliveries"],
            ends_at_count: false,
        };
        return job.run(api, job_flags).await;
    }

    if let Some(id) = delivery {
        let row = api.call(Method::POST, &format!("/v1/deliveries/{id}/redeliver"), json!({})).await?;
        return api.output.record(&row);
    }
    if !job_flags.dry_run
        && let Some([id]) = event_id.as_deref()
    {
        let created =
            api.call(Method::POST, &format!("/v1/webhooks/events/{id}/replay"), json!({"webhook": webhook})).await?;
        return api.output.table(created["data"].as_array().map_or(&[], Vec::as_slice), &COLUMNS);
    }

    let webhook = webhook.ok_or(CommandError::Usage("name the subscription to send to, or pass --all-accounts"))?;
    if job_flags.dry_run {
        body["dryRun"] = true.into();
    }
    let replay = api.call(Method::POST, &format!("/v1/webhooks/{webhook}/replay"), body).await?;
    let replay = if job_flags.no_wait { replay } else { watch(api, replay, None).await? };
    report(api, &replay)
}
