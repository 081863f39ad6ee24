//! The `surehook` command. Each subcommand has a module, and most of them call the HTTP API through [`client`].

mod accounts;
mod audit;
mod catalog;
mod checker;
mod client;
mod console;
mod counts;
mod dashboard;
mod deliveries;
mod demo;
mod dev;
mod doctor;
mod export;
mod files;
mod from_svix;
mod holder;
mod holds;
mod import;
mod jobs;
mod listen;
mod moment;
mod operator_keys;
mod output;
mod publish;
mod recall;
mod replay;
mod sources;
mod stopping;
mod subscription_flags;
mod subscriptions;
mod verify;

use std::io;
use std::io::ErrorKind;
use std::process::ExitCode;

use anyhow::Result;
use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use reqwest::Method;
use serde_json::json;
use surehook_core::value::ids::DeliveryId;
use tokio::runtime::{Builder, Runtime};

use crate::client::{CommandError, ConnectionFlags};

// The AWS SDK allocates so much that this allocator takes a fifth off the CPU time of a delivery.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Webhook delivery on your own AWS account.
#[derive(Parser)]
#[command(name = "surehook", version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten, next_help_heading = "Connection and output")]
    connection: ConnectionFlags,
}

const EXIT_CODES: &str =
    "Exit codes: 0 done, 1 refused or failed, 2 wrong usage, 3 wrong key, 4 not found, 5 try again";

#[derive(Subcommand)]
enum Command {
    /// Run all of Surehook on this machine, with no AWS account
    Dev(dev::Args),
    /// Check that a deployment works, by sending a webhook through it. With --stack, also check its setup in AWS
    Doctor(doctor::Args),
    /// Create, list and delete accounts, and make links to their dashboard
    #[command(subcommand)]
    Accounts(accounts::Accounts),
    /// Create, list and revoke an account's keys
    #[command(subcommand)]
    Keys(accounts::AccountKeys),
    /// Create, list and revoke your own keys, one for each person or program
    #[command(subcommand)]
    OperatorKeys(operator_keys::OperatorKeys),
    /// Show who changed what, and who read a secret. With --account, only in that account
    Audit(audit::Args),
    /// Print a sign-in link to your own pages: who is failing, search, holds, recalls, jobs and the audit log
    Portal(dashboard::LinkFlags),
    /// Show or set the name, logo and colour of pages and emails
    Branding(dashboard::BrandingFlags),
    /// Manage an account's subscriptions
    #[command(subcommand)]
    Webhooks(subscriptions::Webhooks),
    /// Keep the catalog of event types, and read or write it as OpenAPI
    #[command(subcommand)]
    EventTypes(catalog::EventTypes),
    /// Make accounts and subscriptions from a file or from Svix. Running it again makes nothing twice
    Import(import::Args),
    /// Write all subscriptions with their secrets, as `import` reads them. With --account, only that one's
    Export(export::Args),
    /// Publish one event, or a file of them
    Publish(publish::Args),
    /// Show the delivery log, or one delivery's attempts
    Deliveries(deliveries::Args),
    /// Count deliveries, failures and latency by the hour or the day, for one account or all
    Metrics(counts::MetricsArgs),
    /// List each account's events, deliveries and attempts, to bill by
    Usage(counts::UsageArgs),
    /// Send a delivery, an event, or all that failed or were missed, again, for one account or all
    Replay(replay::Args),
    /// Make a waiting delivery's next attempt now
    Retry { delivery: DeliveryId },
    /// Cancel a waiting delivery. It can still be sent by `replay --delivery`
    Cancel { delivery: DeliveryId },
    /// List the subscriptions that are failing, in all accounts
    Failing {
        /// List those that the server has turned off instead
        #[arg(long)]
        off: bool,
        /// List those whose attempts start more than 5 minutes late instead
        #[arg(long, conflicts_with = "off")]
        behind: bool,
    },
    /// Keep attempts from starting, and let them go again
    #[command(subcommand)]
    Holds(holds::Holds),
    /// Take events back for good, so that they are never sent or shown again
    Recall(recall::Args),
    /// Recall events, and remove their data, tags and response bodies
    Erase(recall::Args),
    /// List, watch and cancel replays and recalls
    #[command(subcommand)]
    Jobs(jobs::Jobs),
    /// Look into the receiving side: what came in, what was refused, and replays
    #[command(subcommand)]
    Sources(sources::Sources),
    /// Run an endpoint on this machine that verifies and prints webhooks
    Listen(listen::Args),
    /// Check a webhook's signature, and say why it does not match
    Verify(verify::Args),
    /// Move the clock of `surehook dev` on, running all that falls due
    Clock {
        /// How far, such as 90s, 2h or 3d
        #[arg(default_value = "0s", value_parser = moment::duration)]
        by: std::time::Duration,
    },
    /// Encrypt every subscription's secrets with the newest encryption key
    Reseal,
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// Parses the command line, and exits on a mistake in it.
fn parse() -> Cli {
    let matches = Cli::command().get_matches();
    let mut cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    cli.connection.is_account_from_flag = matches.value_source("account") == Some(ValueSource::CommandLine);
    cli
}

async fn run(Cli { command, connection }: Cli) -> Result<()> {
    match command {
        Command::Dev(args) => dev::run(args).await,
        Command::Doctor(args) => doctor::run(args, &connection).await,
        Command::Accounts(command) => command.run(&connection.open()?).await,
        Command::Keys(command) => command.run(&connection.open()?).await,
        Command::Portal(link) => link.run(&connection.open()?, dashboard::OPERATOR_LINKS_PATH).await,
        Command::Branding(args) => args.run(&connection.open()?).await,
        Command::Webhooks(command) => command.run(&connection.open()?).await,
        Command::EventTypes(command) => command.run(&connection.open()?).await,
        Command::Import(args) => import::run(args, &connection.open()?).await,
        Command::Export(args) => export::run(args, &connection.open()?).await,
        Command::Publish(args) => publish::run(args, &connection.open()?).await,
        Command::Deliveries(args) => deliveries::run(args, &connection.open()?).await,
        Command::Metrics(args) => counts::metrics(args, &connection.open()?).await,
        Command::Usage(args) => counts::usage(args, &connection.open()?).await,
        Command::Replay(args) => replay::run(args, &connection.open()?).await,
        Command::OperatorKeys(command) => command.run(&connection.open()?).await,
        Command::Audit(args) => audit::run(args, &connection.open()?).await,
        Command::Retry { delivery } => deliveries::retry_or_cancel(&connection.open()?, &delivery, "retry").await,
        Command::Cancel { delivery } => deliveries::retry_or_cancel(&connection.open()?, &delivery, "cancel").await,
        Command::Failing { off, behind } => subscriptions::failing(&connection.open()?, off, behind).await,
        Command::Holds(command) => command.run(&connection.open()?).await,
        Command::Recall(args) => recall::run(args, false, &connection.open()?).await,
        Command::Erase(args) => recall::run(args, true, &connection.open()?).await,
        Command::Jobs(command) => command.run(&connection.open()?).await,
        Command::Sources(command) => command.run(&connection).await,
        Command::Listen(args) => listen::run(args, connection.output).await,
        Command::Verify(args) => verify::run(args, connection.output),
        Command::Reseal => subscriptions::reseal(&connection.open()?).await,
        Command::Clock { by } => {
            let api = connection.open()?;
            let clock = api.call(Method::POST, "/dev/clock", json!({"advanceSeconds": by.as_secs()})).await?;
            api.output.record(&clock)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "surehook", &mut script);
            output::print(String::from_utf8(script)?)
        }
    }
}

/// Builds the async runtime. One core is left to the embedded database's thread, which bounds the speed of `dev`.
fn runtime() -> io::Result<Runtime> {
    let workers = std::thread::available_parallelism().map_or(1, |cores| cores.get() - 1).max(1);
    Builder::new_multi_thread().worker_threads(workers).enable_all().build()
}

fn main() -> ExitCode {
    let result = runtime().map_err(Into::into).and_then(|runtime| runtime.block_on(run(parse())));
    let Err(error) = result else { return ExitCode::SUCCESS };
    // A closed pipe is no failure: a reader such as `| head` has read all that it wants.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {}", output::printable(&format!("{error:#}")));
    error.downcast_ref::<CommandError>().map_or(1, CommandError::exit_code).into()
}
