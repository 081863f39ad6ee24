//! `surehook export`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use surehook_core::render::secret::{KeyType, Secret};
use surehook_core::subscription::pacing::RateLimit;

use crate::client::{Client, Failure, given, patiently, text};
use crate::output::counting_bar;

const ACCOUNTS_AT_ONCE: usize = 8;
/// What cannot be read back, each with the field that tells of it.
const HIDDEN: [(&str, &str); 3] = [("headers", "/headerNames/0"), ("auth", "/authType"), ("tls", "/tlsFields/0")];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to write the JSON Lines, or - for standard output. They hold every secret
    #[arg(default_value = "-")]
    file: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
}

struct Exported {
    row: Value,
    hidden: Vec<&'static str>,
}

/// It writes only once it has read everything, so that no file looks whole and is not.
pub(crate) async fn run(Args { file, force }: Args, api: &Client) -> Result<()> {
    let is_filled = file.metadata().is_ok_and(|found| found.is_file() && found.len() > 0);
    ensure!(force || !is_filled, "{} exists; name another file, or pass --force", file.display());
    let accounts = match api.typed_account() {
        Some(id) => vec![api.get(&format!("/v1/accounts/{id}"), &()).await?],
        None => api.list("/v1/accounts").await?,
    };
    let bar = counting_bar(accounts.len(), "accounts")?;
    let reads = stream::iter(&accounts).map(|account| rows_of(api, account)).buffered(ACCOUNTS_AT_ONCE);
    let read = reads.inspect(|_| bar.inc(1)).try_concat().await;
    bar.finish_and_clear();
    let rows: Vec<Exported> = read.context("nothing was written")?;

    let lines: String = rows.iter().map(|one| format!("{}\n", one.row)).collect();
    write(&file, &lines).with_context(|| format!("cannot write {}", file.display()))?;
    for (Exported { row, hidden }, line) in rows.iter().zip(1..).filter(|(one, _)| !one.hidden.is_empty()) {
        let (account, id, hidden) = (text(&row["account"]), text(&row["id"]), hidden.join(" and "));
        eprintln!(
            "line {line}: {account}/{id} has {hidden}, which cannot be read back; it is written with active: false"
        );
    }
    let written: BTreeSet<&str> = rows.iter().map(|one| text(&one.row["account"])).collect();
    for id in accounts.iter().map(|account| text(&account["id"])).filter(|id| !written.contains(id)) {
        eprintln!("the account {id} has no subscription, so it has no row");
    }
    eprintln!("exported {} subscriptions as JSON Lines, with their secrets", rows.len());
    Ok(())
}

/// What is deleted meanwhile is left out.
async fn rows_of(api: &Client, account: &Value) -> Result<Vec<Exported>> {
    let api = api.for_account(text(&account["id"]).parse()?).patient();
    let is_gone = |error: &anyhow::Error| matches!(error.downcast_ref(), Some(Failure::Refused { status: 404, .. }));
    let subscriptions =
        api.list("/v1/webhooks").await.or_else(|error| if is_gone(&error) { Ok(Vec::new()) } else { Err(error) });
    let mut rows = Vec::new();
    for subscription in subscriptions? {
        let path = format!("/v1/webhooks/{}/secret", text(&subscription["id"]));
        match patiently(async || api.get(&path, &[("old", true)]).await).await {
            Ok(answer) => rows.push(exported(account, &subscription, &answer)),
            Err(Failure::Refused { status: 404, .. }) => {}
            Err(failure) => return Err(failure.into()),
        }
    }
    Ok(rows)
}

fn exported(account: &Value, subscription: &Value, secrets: &Value) -> Exported {
    let secret = text(&secrets["secret"]);
    let has = |pointer: &str| subscription.pointer(pointer).is_some_and(Value::is_string);
    let hidden: Vec<&str> = HIDDEN.into_iter().filter(|(_, pointer)| has(pointer)).map(|(name, _)| name).collect();
    let format = &subscription["effectiveFormat"];
    let mut row = json!({
        "account": account["id"], "accountName": account["name"], "policy": account["policy"],
        "accountAlias": account["alias"], "accountFormat": account["format"], "accountMetadata": account["metadata"],
        "accountRateLimit": importable_rate(&account["rateLimit"]), "rateLimit": importable_rate(&subscription["rateLimit"]),
        "adminEmails": account["adminEmails"].as_array().filter(|emails| !emails.is_empty()),
        "format": format, "secret": secret,
        "oldSecrets": secrets["oldSecrets"].as_array().filter(|old| !old.is_empty()),
        "keyType": (format["signature"].is_null() && secret.parse::<Secret>().is_err()).then_some(KeyType::Text).or(KeyType::needed_for(secret)),
        "active": subscription["active"] == true && hidden.is_empty(),
    });
    for name in ["id", "url", "events", "description", "filter", "alias", "metadata", "channels"] {
        row[name] = subscription[name].clone();
    }
    Exported { row: given(row), hidden }
}

/// Svix's API takes higher rates than an import does. No subscription is sent that fast.
pub(crate) fn importable_rate(rate: &Value) -> Option<u64> {
    rate.as_u64().map(|rate| rate.min(RateLimit::MOST.into()))
}

/// Only its owner may read the file.
fn write(path: &Path, lines: &str) -> std::io::Result<()> {
    if path == Path::new("-") {
        return stdout().write_all(lines.as_bytes());
    }
    let mut file = File::create(path)?;
    #[cfg(unix)]
    if file.metadata()?.is_file() {
        file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    }
    file.write_all(lines.as_bytes())
}
