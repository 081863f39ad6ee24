//! `surehook sources`: checks, inspects and replays the sources of the receiving side.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::{Method, Url};
use serde_json::{Value, json};
use surehook_core::inbound::sources::SourceFile;
use surehook_core::inbound::work::ReceivedId;
use surehook_core::value::ids::SourceName;
use surehook_core::value::time::{Rfc3339, Time};

use crate::client::{ApiClient, ConnectionFlags, text, with_retries};
use crate::moment::Moment;
use crate::output::{Output, cell, print};

#[derive(clap::Subcommand)]
pub(crate) enum Sources {
    /// Check a file of sources before you deploy it. It needs no key
    Check { file: PathBuf },
    /// Show each source, with its mistake or the failure of its last poll
    List,
    /// Show what came in, newest first, or one event with its headers and body
    Events {
        source: SourceName,
        #[arg(value_name = "EVENT_ID")]
        id: Option<ReceivedId>,
        /// Print only the event's body, byte for byte
        #[arg(long, requires = "id")]
        body: bool,
        /// How many of the newest to show
        #[arg(long, short = 'n', default_value_t = 20, conflicts_with = "id")]
        limit: usize,
    },
    /// Show the latest requests that were refused, and why
    Refusals { source: SourceName },
    /// Put events on the work queue again
    Replay {
        source: SourceName,
        #[arg(value_name = "EVENT_ID", required_unless_present = "since")]
        ids: Vec<ReceivedId>,
        /// All since a time, a date, or an age such as 2h, oldest first
        #[arg(long, value_name = "WHEN", conflicts_with = "ids")]
        since: Option<Moment>,
        /// Only events with this name
        #[arg(long = "type", value_name = "TYPE", requires = "since")]
        kind: Option<String>,
    },
}

impl Sources {
    pub(crate) async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        match self.execute(connection).await {
            // The sending side answers a route that it lacks with a pointer to its `/openapi.json`.
            Err(error) if error.to_string().contains("/openapi.json") => {
                Err(error.context("this is the sending stack; give --api-url and --key of the receiving one"))
            }
            result => result,
        }
    }

    async fn execute(self, connection: &ConnectionFlags) -> Result<()> {
        let output = connection.output;
        match self {
            Self::Check { file } => check(&file, output),
            Self::List => {
                let sources = connection.open()?.list("/v1/sources").await?;
                output.table(&sources, &["name", "scheme", "keepDays", "polled", "mark", "error"])
            }
            Self::Events { source, id: Some(id), body, .. } => {
                show(&connection.open()?, &event_path(&source, id.as_str()), body).await
            }
            Self::Events { source, limit, .. } => {
                let mut events =
                    connection.open()?.list_while(&events_path(&source), &(), |events| events.len() < limit).await?;
                events.truncate(limit);
                output.table(&events, &["receivedAt", "type", "via", "eventId"])
            }
            Self::Refusals { source } => {
                let refusals = connection.open()?.list(&format!("/v1/sources/{source}/refusals")).await?;
                output.table(&refusals, &["at", "status", "reason"])
            }
            Self::Replay { source, ids, since, kind } => {
                let api = connection.open()?;
                let mut ids: Vec<String> = ids.iter().map(ToString::to_string).collect();
                if let Some(Rfc3339(since)) = api.time_of(since).await? {
                    let is_since = |event: &Value| text(&event["receivedAt"]).parse().is_ok_and(|at: Time| at >= since);
                    let events =
                        api.list_while(&events_path(&source), &(), |events| events.last().is_none_or(is_since)).await?;
                    let is_wanted =
                        |event: &&Value| is_since(event) && kind.as_ref().is_none_or(|kind| event["type"] == *kind);
                    ids.extend(events.iter().rev().filter(is_wanted).map(|event| text(&event["eventId"]).to_owned()));
                    ensure!(!ids.is_empty(), "the log has no such event since {since}, so nothing was replayed");
                }
                replay(&api, &source, ids).await
            }
        }
    }
}

pub(crate) fn read_file(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).with_context(|| format!("cannot read {} as UTF-8 text", path.display()))
}

/// Prints a line for each source in the file, and fails if any has a mistake.
fn check(path: &Path, output: Output) -> Result<()> {
    let sources = SourceFile::new(&read_file(path)?).with_context(|| path.display().to_string())?.all();
    for source in &sources {
        match source {
            Ok((name, _)) => output.line(&format!("{name}: fine"), &json!({"name": name, "error": null}))?,
            Err(mistake) => {
                output.line(&mistake.to_string(), &json!({"name": mistake.name, "error": mistake.to_string()}))?
            }
        }
    }
    let mistakes = sources.iter().filter(|source| source.is_err()).count();
    ensure!(mistakes == 0, "{mistakes} of {} sources cannot be used", sources.len());
    Ok(())
}

fn events_path(source: &SourceName) -> String {
    format!("/v1/sources/{source}/events")
}

/// The path of a received event. The id is percent-encoded, since another vendor's id can hold any character.
fn event_path(source: &SourceName, id: &str) -> String {
    let mut url = Url::parse("http://localhost/v1/sources").expect("is a URL");
    url.path_segments_mut().expect("has a path").extend([source.as_str(), "events", id]);
    url.path().to_owned()
}

/// Prints a received event with its headers and body, or only the body's bytes.
async fn show(api: &ApiClient, path: &str, only_body: bool) -> Result<()> {
    let event = api.get(path, &()).await?;
    if only_body {
        let bytes = match (event["body"].as_str(), event["bodyUrl"].as_str()) {
            (Some(body), _) => body.into(),
            (_, Some(url)) => api.download(Url::parse(url)?.path()).await?,
            _ => BASE64_STANDARD.decode(text(&event["bodyBase64"]))?,
        };
        return Ok(std::io::stdout().write_all(&bytes)?);
    }
    if api.output.json {
        return api.output.record(&event);
    }

    let mut head: Value =
        ["eventId", "type", "via", "receivedAt"].into_iter().map(|name| (name, event[name].clone())).collect();
    head.as_object_mut().expect("is an object").extend(event["headers"].as_object().cloned().unwrap_or_default());
    api.output.record(&head)?;
    let body = event.get("body").map_or("The body is large or no text. --body prints it.".into(), cell);
    print(format_args!("\n{body}"))
}

/// Puts each of the events on the work queue again, once even if its id is repeated.
async fn replay(api: &ApiClient, source: &SourceName, mut ids: Vec<String>) -> Result<()> {
    let mut seen = std::collections::HashSet::new();
    ids.retain(|id| seen.insert(id.clone()));

    // All events are looked up first, so that a mistyped id does not leave the others half done.
    for id in &ids {
        with_retries(async || api.get(&event_path(source, id), &()).await).await?;
    }

    for (done, id) in ids.iter().enumerate() {
        let replayed = api.call(Method::POST, &format!("{}/replay", event_path(source, id)), json!({})).await;
        let replayed = replayed.with_context(|| format!("stopped at {id}, after {done} of {}", ids.len()))?;
        api.output.line(&format!("replayed {id}"), &replayed)?;
    }
    Ok(())
}
