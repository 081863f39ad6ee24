//! `surehook event-types`: manages the catalog of event types, and reads or writes it as OpenAPI.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use serde::Serialize;
use serde_json::{Value, json};
use surehook_catalog::definition::{MAX_TYPES, NewDefinition};
use surehook_catalog::exact_json::ExactJson;
use surehook_catalog::openapi_in;
use surehook_catalog::openapi_in::{ImportedType, Webhook};
use surehook_core::account::Label;
use surehook_core::value::ids::EventType;

use crate::client::{ApiClient, split_refusal, with_retries};
use crate::files::read_text;
use crate::output::{Output, print, printable};

const PATH: &str = "/v1/event-types";

#[derive(clap::Subcommand)]
pub(crate) enum EventTypes {
    /// List the event types
    List {
        /// The archived ones too
        #[arg(long)]
        archived: bool,
    },
    /// Show an event type, with its schema and examples
    Get { name: EventType },
    /// Register an event type, or replace all that is said of it
    Put {
        name: EventType,
        #[arg(long, value_name = "TEXT")]
        description: String,
        /// JSON Schema for its data, as JSON or YAML
        #[arg(long, value_name = "FILE")]
        schema: Option<PathBuf>,
        /// An example of its data, as JSON. May be repeated
        #[arg(long = "example", value_name = "JSON", value_parser = str::parse::<ExactJson>)]
        examples: Vec<ExactJson>,
        #[arg(long, value_name = "NAME")]
        group: Option<Label>,
        #[arg(long)]
        deprecated: bool,
    },
    /// Archive an event type. It then counts as not registered
    Archive {
        name: EventType,
        /// Remove it for good
        #[arg(long)]
        expunge: bool,
    },
    /// Register the `webhooks` of an OpenAPI file. It replaces those that differ, and archives none
    Import {
        /// JSON or YAML, or - for standard input
        file: PathBuf,
        /// Check the file, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Print the event types as an OpenAPI 3.1 document
    Export,
}

impl EventTypes {
    pub(crate) async fn run(self, api: &ApiClient) -> Result<()> {
        match self {
            Self::List { archived } => {
                let all = list(api, archived).await?;
                if api.output.json {
                    return print(serde_json::to_string_pretty(&all)?);
                }
                let all = all.iter().map(ExactJson::to_value).collect::<Result<Vec<_>, _>>()?;
                api.output.table(&all, &["name", "group", "deprecated", "archived", "description"])
            }
            Self::Get { name } => show(api.output, &api.get_as(&format!("{PATH}/{name}"), &()).await?),
            Self::Put { name, description, schema, examples, group, deprecated } => {
                let schema = schema.as_deref().map(read_document).transpose()?;
                let new = NewDefinition {
                    description,
                    schema,
                    examples: Some(examples),
                    group,
                    deprecated: Some(deprecated),
                };
                show(api.output, &api.call_as(Method::PUT, &format!("{PATH}/{name}"), new).await?)
            }
            Self::Archive { name, expunge } => {
                api.call(Method::DELETE, &format!("{PATH}/{name}?expunge={expunge}"), json!({})).await?;
                let done = if expunge { "expunged" } else { "archived" };
                api.output.line(&format!("{done} {name}"), &json!({done: name}))
            }
            Self::Import { file, dry_run } => import(&api.with_list_retries(), &file, dry_run).await,
            Self::Export => {
                let document: ExactJson = api.get_as(&format!("{PATH}.openapi.json"), &()).await?;
                print(serde_json::to_string_pretty(&document)?)
            }
        }
    }
}

async fn list(api: &ApiClient, with_archived: bool) -> Result<Vec<ExactJson>> {
    api.list_as(PATH, &[("archived", with_archived)], |_| true).await
}

/// Prints an event type, with the numbers in its schema and examples as they were written.
fn show(output: Output, entry: &ExactJson) -> Result<()> {
    if output.json {
        return print(serde_json::to_string_pretty(entry)?);
    }
    let mut fields = entry.to_value()?;
    if !fields["schema"].is_null() {
        fields["schema"] = entry["schema"].to_string().into();
    }
    fields["examples"] = entry["examples"].items().iter().map(ToString::to_string).collect();
    output.record(&fields)
}

/// Reads a JSON or YAML file.
fn read_document(file: &Path) -> Result<ExactJson> {
    openapi_in::parse(&read_text(file)?).with_context(|| format!("cannot use {}", file.display()))
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct CatalogCounts {
    created: u64,
    updated: u64,
    unchanged: u64,
    refused: u64,
    dry_run: bool,
}

/// Registers the webhooks of an OpenAPI file as event types, and prints what became of them.
async fn import(api: &ApiClient, file: &Path, dry_run: bool) -> Result<()> {
    let webhooks = openapi_in::read(&read_document(file)?).with_context(|| format!("cannot use {}", file.display()))?;
    let stored = list(api, true).await?;
    let stored: BTreeMap<&str, &ExactJson> =
        stored.iter().filter_map(|entry| Some((entry["name"].as_str()?, entry))).collect();
    let is_archived = |entry: &ExactJson| entry["archived"].as_bool() == Some(true);

    let name_of =
        |(key, described): &Webhook| described.as_ref().map_or(key.clone(), |described| described.name.to_string());
    let in_file: Vec<String> = webhooks.iter().map(name_of).collect();
    let mut not_in_file = stored.clone();
    not_in_file.retain(|name, _| !in_file.iter().any(|listed| listed == name));
    let count = in_file.len() + not_in_file.len();
    ensure!(
        count <= MAX_TYPES,
        "the catalog would have {count} types, and the most is {MAX_TYPES}; nothing was imported"
    );

    let mut counts = CatalogCounts { dry_run, ..CatalogCounts::default() };
    for ((key, described), name) in webhooks.into_iter().zip(&in_file) {
        let warn = |words: &str| eprintln!("{}: {}", printable(&key), printable(words));
        let old = stored.get(name.as_str()).copied();
        let changed = match described {
            Ok(described) => {
                for note in &described.notes {
                    warn(note);
                }
                if old.is_some_and(is_archived) {
                    warn("it was archived, and is registered again");
                }
                register(api, described, old, dry_run).await?
            }
            Err(why) => Err(why.0),
        };
        match changed {
            Ok(true) if old.is_none() => counts.created += 1,
            Ok(true) => counts.updated += 1,
            Ok(false) => counts.unchanged += 1,
            Err(why) => {
                warn(&why);
                counts.refused += 1;
            }
        }
    }

    let staying = not_in_file.values().filter(|entry| !is_archived(entry)).count();
    if staying > 0 {
        eprintln!("{staying} registered types are not in the file, and stay");
    }
    let CatalogCounts { created, updated, unchanged, refused, .. } = &counts;
    let would = if dry_run { "would be " } else { "" };
    let words =
        format!("{created} {would}registered, {updated} {would}replaced, {unchanged} unchanged, {refused} refused");
    api.output.line(&words, &json!(counts))?;
    ensure!(*refused == 0, "some webhooks were refused; mend them, and run it again with the whole file");
    Ok(())
}

/// Stores an event type, unless it equals the stored `old` one or this is a dry run. The inner result is whether it
/// differs from `old`, or why it was refused.
async fn register(
    api: &ApiClient,
    described: ImportedType,
    old: Option<&ExactJson>,
    dry_run: bool,
) -> Result<Result<bool, String>> {
    let ImportedType { name, definition, feature_flags, .. } = described;
    if feature_flags.is_some_and(|flags| !flags.is_empty()) {
        return Ok(Err("it has feature flags, which only POST /api/v1/event-type/import/openapi can set".into()));
    }

    let new = definition.to_definition(name.clone());
    let wanted = [
        ("description", json!(new.description).into()),
        ("schema", new.schema().cloned().unwrap_or_default()),
        ("examples", ExactJson::Array(new.examples().to_vec())),
        ("group", json!(new.group).into()),
        ("deprecated", ExactJson::Bool(new.deprecated)),
        ("archived", ExactJson::Bool(false)),
    ];
    let is_same = |old: &ExactJson| wanted.iter().all(|(field, value)| old[*field] == *value);
    if old.is_some_and(is_same) {
        return Ok(Ok(false));
    }

    let put = async || api.call(Method::PUT, &format!("{PATH}/{name}"), &definition).await;
    let stored = split_refusal(if dry_run { Ok(Value::Null) } else { with_retries(put).await });
    Ok(stored.context(format!("stopped at {name}, and it is safe to run again"))?.map(|_| true))
}
