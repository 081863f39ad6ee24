//! `surehook recall` and `surehook erase`.

use anyhow::Result;
use reqwest::Method;
use serde_json::json;
use surehook_core::subscription::matching::TypePattern;
use surehook_core::value::ids::{AccountId, EventId, Tag};
use surehook_core::value::time::{Rfc3339, Time};

use crate::client::{Client, given, patiently};
use crate::jobs::{Caution, Irreversible, confirm};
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
    caution: Caution,
}

pub(crate) async fn run(Args { events, caution }: Args, erase: bool, api: &Client) -> Result<()> {
    let Events { event_id, since, until, kind, tag, all_accounts } = events;
    let account = api.account_unless(all_accounts)?;
    let (verb, whose) = (if erase { "erase" } else { "recall" }, account.map_or("all accounts", AccountId::as_str));
    if let Some([id]) = event_id.as_deref().filter(|_| erase && !caution.dry_run && !caution.no_wait) {
        confirm(&format!("erase 1 event of {whose} for good"), caution.yes)?;
        let path = format!("/v1/events/{id}");
        patiently(async || api.call(Method::DELETE, &path, json!({})).await).await?;
        return api.output.line(&format!("erased {id}"), &json!({"erased": id}));
    }
    let until = api.time_of(until).await?;
    let since = api.time_of(since).await?.or(tag.as_ref().map(|_| Rfc3339(Time::MIN)));
    let body = given(json!({
        "account": account, "eventIds": event_id, "since": since, "until": until, "type": kind, "tag": tag, "erase": erase,
    }));
    let deed = format!("{verb} {{}} of {whose} for good");
    Irreversible { path: PATH, body, deed, counted_as: ["event", "events"], ends_at_count: true }
        .run(api, caution)
        .await
}
