//! `surehook recall` and `surehook erase`.

use anyhow::Result;
use reqwest::Method;
use serde_json::json;
use surehook_core::subscription::matching::TypePattern;
use surehook_core::value::ids::{AccountId, EventId, Tag};
use surehook_core::value::time::{Rfc3339, Time};

use crate::client::{ApiClient, with_retries, without_nulls};
use crate::jobs::{IrreversibleJob, JobFlags, confirm};
use crate::moment::Moment;

const PATH: &str = "/v1/admin/recalls";

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).multiple(true).args(["event_id", "since", "tag"]))]
pub(crate) struct Events {
    /// These events of --account
    #[arg(long, value_name = "IDS", value_delimiter = ',', conflicts_with_all = ["since", "until", "kind", "tag", "all_accounts"])]
    event_id: Option<Vec<EventId>>,
    /// Events published since a time, a date, or an age such as 2h
    #[arg(long, value_name = "WHEN")]
    since: Option<Moment>,
    #[arg(long, value_name = "WHEN")]
    until: Option<Moment>,
    /// Only this event type or prefix
    #[arg(long = "type", value_name = "TYPE")]
    kind: Option<TypePattern>,
    /// Only events with this tag, of any age unless --since is given
    #[arg(long)]
    tag: Option<Tag>,
    /// In every account, and not only in --account
    #[arg(long)]
    all_accounts: bool,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    events: Events,
    #[command(flatten)]
    job_flags: JobFlags,
}

/// Recalls the chosen events, and with `erase` also removes their data.
pub(crate) async fn run(Args { events, job_flags }: Args, erase: bool, api: &ApiClient) -> Result<()> {
    let Events { event_id, since, until, kind, tag, all_accounts } = events;
    let account = api.account_or_all(all_accounts)?;
    let verb = if erase { "erase" } else { "recall" };
    let whose = account.map_or("all accounts", AccountId::as_str);

    // A single event is erased by a call of its own, without a job.
    let may_erase_directly = erase && !job_flags.dry_run && !job_flags.no_wait;
    if may_erase_directly && let Some([id]) = event_id.as_deref() {
        confirm(&format!("erase 1 event of {whose} for good"), job_flags.yes)?;
        let path = format!("/v1/events/{id}");
        with_retries(async || api.call(Method::DELETE, &path, json!({})).await).await?;
        return api.output.line(&format!("erased {id}"), &json!({"erased": id}));
    }

    let until = api.time_of(until).await?;
    let mut since = api.time_of(since).await?;
    if since.is_none() && tag.is_some() {
        since = Some(Rfc3339(Time::MIN));
    }
    let body = without_nulls(json!({
        "account": account, "eventIds": event_id, "since": since, "until": until, "type": kind, "tag": tag,
        "erase": erase,
    }));
    let action = format!("{verb} {{}} of {whose} for good");
    let job = IrreversibleJob { path: PATH, body, action, nouns: ["event", "events"], ends_at_count: true };
    job.run(api, job_flags).await
}
