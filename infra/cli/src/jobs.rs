//! `surehook jobs`, and what the commands that start a job share: counting first, asking, and showing progress.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indicatif::ProgressBar;
use serde_json::{Value, json};

use crate::client::{Client, Failure, patiently, text};

#[derive(clap::Subcommand)]
pub(crate) enum Jobs {
    /// List the account's jobs, or without an account the operator's
    List {
        /// The operator's, even if an account is set
        #[arg(long)]
        operator: bool,
        /// How many of the newest to show
        #[arg(long, short = 'n', default_value_t = 20)]
        limit: usize,
    },
    /// Show a job
    Get {
        #[arg(value_parser = job_id)]
        id: String,
    },
    /// Show a job's progress until it is over
    Watch {
        #[arg(value_parser = job_id)]
        id: String,
    },
    /// Stop a job. What it has done stays done
    Cancel {
        #[arg(value_parser = job_id)]
        id: String,
    },
}

fn job_id(text: &str) -> Result<String, &'static str> {
    let rest = text.strip_prefix("job_").or(text.strip_prefix("rpl_"));
    let is_id = rest.is_some_and(|rest| rest.bytes().all(|b| b.is_ascii_hexdigit()));
    is_id.then(|| text.to_owned()).ok_or("a job's id starts with job_ or rpl_")
}

/// The id says whose it is.
fn owner(api: &Client, id: &str) -> Client {
    if id.starts_with("job_") { api.for_operator() } else { api.clone() }
}

impl Jobs {
    pub(crate) async fn run(self, api: &Client) -> Result<()> {
        let read = async |id: &str| owner(api, id).get(&format!("/v1/jobs/{id}"), &()).await;
        match self {
            Self::List { operator, limit } => {
                let api = if operator { api.for_operator() } else { api.clone() };
                let mut jobs = api.list_while("/v1/jobs", &(), |jobs| jobs.len() < limit).await?;
                jobs.truncate(limit);
                api.output.table(&jobs, &["createdAt", "kind", "status", "matched", "dryRun", "account", "id"])
            }
            Self::Get { id } => api.output.record(&read(&id).await?),
            Self::Watch { id } => report(api, &watch(api, read(&id).await?, None).await?),
            Self::Cancel { id } => {
                api.output.record(&owner(api, &id).post_once(&format!("/v1/jobs/{id}/cancel"), &json!({})).await?)
            }
        }
    }
}

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Caution {
    /// Only count
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    pub yes: bool,
    /// Return once the job has been started. With --yes, it counts nothing first
    #[arg(long)]
    pub no_wait: bool,
}

/// A job that cannot be undone.
pub(crate) struct Irreversible {
    pub path: &'static str,
    pub body: Value,
    /// Such as "recall {} of acme for good", with `{}` for what is counted.
    pub deed: String,
    /// The word for one of those, and for several.
    pub counted_as: [&'static str; 2],
    /// Whether it must leave what is published after the count.
    pub ends_at_count: bool,
}

impl Irreversible {
    /// Counts by a dry run, asks, and then runs it.
    pub(crate) async fn run(self, api: &Client, caution: Caution) -> Result<()> {
        let (Self { path, mut body, deed, counted_as, ends_at_count }, api) = (self, &api.for_operator());
        let mut total = None;
        let is_in_a_hurry = caution.yes && caution.no_wait;
        if !caution.dry_run && !is_in_a_hurry {
            body["dryRun"] = true.into();
            let counted = watch(api, api.post_once(path, &body).await?, None).await?;
            ensure!(counted["status"] == "done", "the count was canceled, so nothing was done");
            total = counted["matched"].as_u64();
            if total == Some(0) {
                eprintln!("nothing matches");
                return report(api, &counted);
            }
            let things = format!("{} {}", counted["matched"], counted_as[usize::from(total != Some(1))]);
            confirm(&deed.replace("{}", &things), caution.yes)?;
            if ends_at_count && body["since"].is_string() && body["until"].is_null() {
                body["until"] = counted["createdAt"].clone();
            }
        }
        body["dryRun"] = caution.dry_run.into();
        let job = api.post_once(path, &body).await?;
        report(api, &if caution.no_wait { job } else { watch(api, job, total).await? })
    }
}

/// Says what is about to be done, and asks unless `yes`.
pub(crate) fn confirm(deed: &str, yes: bool) -> Result<()> {
    eprintln!("This will {deed}.");
    if yes {
        return Ok(());
    }
    eprint!("Go on? [y/N] ");
    match std::io::stdin().lines().next().transpose()?.map(|line| line.trim().to_lowercase()).as_deref() {
        Some("y" | "yes") => Ok(()),
        Some(_) => bail!("nothing was done"),
        None => Err(Failure::Usage("nobody answered, so nothing was done; add --yes").into()),
    }
}

/// Returns the job once it is over. `total` is how many it is expected to match.
pub(crate) async fn watch(api: &Client, mut job: Value, total: Option<u64>) -> Result<Value> {
    let (id, spinner) = (text(&job["id"]).to_owned(), ProgressBar::new_spinner());
    let (api, path) = (owner(api, &id), format!("/v1/jobs/{id}"));
    let of = total.map(|total| format!(" of {total}")).unwrap_or_default();
    let (state, if_lost) = match job["dryRun"] == true {
        true => {
            ("counted. It is only counting, and does nothing if you stop this", "nothing was done; run it again".into())
        }
        false => (
            "done. It goes on if you stop this",
            format!("the job goes on, so do not start it again; run surehook jobs watch {id}"),
        ),
    };
    while job["status"] == "running" {
        spinner.set_message(format!("{id} starts within a minute: {}{of} {state}", job["matched"]));
        tokio::time::sleep(Duration::from_millis(500)).await;
        job = patiently(async || api.get(&path, &()).await).await.context(if_lost.clone())?;
    }
    spinner.finish_and_clear();
    Ok(job)
}

/// Prints the job, and fails unless it did all that was asked.
pub(crate) fn report(api: &Client, job: &Value) -> Result<()> {
    api.output.record(job)?;
    ensure!(job["status"] != "failed", "the {} stopped: {}", text(&job["kind"]), text(&job["error"]));
    ensure!(job["status"] != "canceled", "the {} was canceled", text(&job["kind"]));
    ensure!(job["notFound"] == json!([]), "the events in notFound are unknown, recalled, or past retention");
    if let Some(off) = job["webhooksOff"].as_u64().filter(|off| *off > 0) {
        eprintln!("it leaves out {off} subscriptions that are off or paused; see surehook failing --off");
    }
    let stopped = job["webhooksStopped"].as_u64().unwrap_or(0);
    ensure!(stopped == 0, "{stopped} subscriptions were turned off or deleted meanwhile; see surehook failing --off");
    Ok(())
}
