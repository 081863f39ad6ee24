//! `surehook jobs`, and what the commands that start a job share: counting first, asking, and showing progress.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indicatif::ProgressBar;
use serde_json::{Value, json};

use crate::client::{ApiClient, CommandError, text, with_retries};

const WATCH_INTERVAL: Duration = Duration::from_millis(500);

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
        #[arg(value_parser = parse_job_id)]
        id: String,
    },
    /// Show a job's progress until it is over
    Watch {
        #[arg(value_parser = parse_job_id)]
        id: String,
    },
    /// Stop a job. What it has done stays done
    Cancel {
        #[arg(value_parser = parse_job_id)]
        id: String,
    },
}

fn parse_job_id(text: &str) -> Result<String, &'static str> {
    let rest = text.strip_prefix("job_").or(text.strip_prefix("rpl_"));
    let is_id = rest.is_some_and(|rest| rest.bytes().all(|b| b.is_ascii_hexdigit()));
    if is_id { Ok(text.to_owned()) } else { Err("a job's id starts with job_ or rpl_") }
}

/// A client that acts for the owner of the job `id`. An id that starts with `job_` is the operator's, and any other is
/// an account's.
fn client_for_job(api: &ApiClient, id: &str) -> ApiClient {
    if id.starts_with("job_") { api.for_operator() } else { api.clone() }
}

impl Jobs {
    pub(crate) async fn run(self, api: &ApiClient) -> Result<()> {
        let read = async |id: &str| client_for_job(api, id).get(&format!("/v1/jobs/{id}"), &()).await;
        match self {
            Self::List { operator, limit } => {
                let api = if operator { api.for_operator() } else { api.clone() };
                let mut jobs = api.list_while("/v1/jobs", &(), |jobs| jobs.len() < limit).await?;
                jobs.truncate(limit);
                api.output.table(&jobs, &["createdAt", "kind", "status", "matched", "dryRun", "account", "id"])
            }
            Self::Get { id } => api.output.record(&read(&id).await?),
            Self::Watch { id } => {
                let job = watch(api, read(&id).await?, None).await?;
                report(api, &job)
            }
            Self::Cancel { id } => {
                let job =
                    client_for_job(api, &id).post_idempotent(&format!("/v1/jobs/{id}/cancel"), &json!({})).await?;
                api.output.record(&job)
            }
        }
    }
}

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct JobFlags {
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
pub(crate) struct IrreversibleJob {
    /// The route that starts the job.
    pub path: &'static str,
    pub body: Value,
    /// What the user is asked to confirm, such as "recall {} of acme for good". `{}` stands for the count and its noun.
    pub action: String,
    /// The noun for what is counted, in the singular and the plural.
    pub nouns: [&'static str; 2],
    /// Whether the job must leave alone what is published after the count.
    pub ends_at_count: bool,
}

impl IrreversibleJob {
    /// Counts what matches by a dry run, asks the user, and then runs the job.
    pub(crate) async fn run(self, api: &ApiClient, job_flags: JobFlags) -> Result<()> {
        let Self { path, mut body, action, nouns: [singular, plural], ends_at_count } = self;
        let api = &api.for_operator();

        let mut total = None;
        let skips_count = job_flags.yes && job_flags.no_wait;
        if !job_flags.dry_run && !skips_count {
            body["dryRun"] = true.into();
            let counted = watch(api, api.post_idempotent(path, &body).await?, None).await?;
            ensure!(counted["status"] == "done", "the count was canceled, so nothing was done");
            total = counted["matched"].as_u64();
            if total == Some(0) {
                eprintln!("nothing matches");
                return report(api, &counted);
            }

            let noun = if total == Some(1) { singular } else { plural };
            let things = format!("{} {noun}", counted["matched"]);
            confirm(&action.replace("{}", &things), job_flags.yes)?;
            let is_open_ended = body["since"].is_string() && body["until"].is_null();
            if ends_at_count && is_open_ended {
                body["until"] = counted["createdAt"].clone();
            }
        }

        body["dryRun"] = job_flags.dry_run.into();
        let job = api.post_idempotent(path, &body).await?;
        let job = if job_flags.no_wait { job } else { watch(api, job, total).await? };
        report(api, &job)
    }
}

/// Says what is about to be done. Unless `yes` is set, asks the user, and fails if they do not agree.
pub(crate) fn confirm(action: &str, yes: bool) -> Result<()> {
    eprintln!("This will {action}.");
    if yes {
        return Ok(());
    }
    eprint!("Go on? [y/N] ");
    let answer = std::io::stdin().lines().next().transpose()?;
    match answer.map(|line| line.trim().to_lowercase()).as_deref() {
        Some("y" | "yes") => Ok(()),
        Some(_) => bail!("nothing was done"),
        None => Err(CommandError::Usage("nobody answered, so nothing was done; add --yes").into()),
    }
}

/// Shows a job's progress, and returns the job once it is over. `total` is how many items it is expected to match.
pub(crate) async fn watch(api: &ApiClient, mut job: Value, total: Option<u64>) -> Result<Value> {
    let id = text(&job["id"]).to_owned();
    let spinner = ProgressBar::new_spinner();
    let api = client_for_job(api, &id);
    let path = format!("/v1/jobs/{id}");
    let of_total = total.map(|total| format!(" of {total}")).unwrap_or_default();
    let (state, advice_on_failure) = if job["dryRun"] == true {
        ("counted. It is only counting, and does nothing if you stop this", "nothing was done; run it again".into())
    } else {
        (
            "done. It goes on if you stop this",
            format!("the job goes on, so do not start it again; run surehook jobs watch {id}"),
        )
    };

    while job["status"] == "running" {
        let hint = if job["matched"] == 0 { " starts within a minute" } else { "" };
        spinner.set_message(format!("{id}{hint}: {}{of_total} {state}", job["matched"]));
        tokio::time::sleep(WATCH_INTERVAL).await;
        job = with_retries(async || api.get(&path, &()).await).await.context(advice_on_failure.clone())?;
    }
    spinner.finish_and_clear();
    Ok(job)
}

/// Prints the job, and fails unless it did all that was asked.
pub(crate) fn report(api: &ApiClient, job: &Value) -> Result<()> {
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
