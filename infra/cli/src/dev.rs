//! `surehook dev`: runs all of Surehook in this process.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use surehook_catalog::strictness::Strictness;
use surehook_core::account::policy::PolicyChoice;
use surehook_core::render::format::Format;
use surehook_core::value::brand::Brand;
use surehook_local::Local;
use surehook_local::options::Options;
use surehook_service::settings::environment::Environment;
use surehook_service::settings::generated::Settings;
use tracing::Level;

use crate::client::{ApiClient, fits_a_header};
use crate::dashboard::print_links;
use crate::output::print;
use crate::{console, demo};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The address to serve on
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// The folder that holds the data
    #[arg(long, value_name = "DIR", default_value = ".surehook")]
    data: PathBuf,
    /// The admin key [default: made once, and kept in the data folder]
    #[arg(long, value_name = "KEY")]
    admin_key: Option<String>,
    /// The default policy: default, compact, full, standard, svix, or JSON with overrides [default: default]
    #[arg(long, value_name = "NAME")]
    policy: Option<PolicyChoice>,
    /// The default format: envelope, bare, svix, or JSON with a signature [default: envelope]
    #[arg(long)]
    format: Option<Format>,
    /// What the catalog refuses: open, known or valid [default: open]
    #[arg(long, value_name = "LEVEL")]
    event_types: Option<Strictness>,
    /// The name in the X-{Brand}- headers [default: Surehook]
    #[arg(long, value_name = "NAME")]
    brand: Option<Brand>,
    /// The receiver's sources, as JSON. Each gets the route /in/{source}
    #[arg(long, value_name = "FILE")]
    sources: Option<PathBuf>,
    /// Post each message of the receiver's work queue to this handler
    #[arg(long, value_name = "URL", requires = "sources")]
    forward: Option<reqwest::Url>,
    /// Refuse loopback, as a deployment does
    #[arg(long)]
    strict_urls: bool,
    /// Add an account with a healthy and a flaky endpoint, and publish to them
    #[arg(long, conflicts_with = "strict_urls")]
    demo: bool,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let mut settings = Settings::read(Environment::PROCESS)?;
    settings.policy = args.policy.unwrap_or(settings.policy);
    settings.format = args.format.unwrap_or(settings.format);
    settings.event_types = args.event_types.unwrap_or(settings.event_types);
    settings.brand = args.brand.unwrap_or(settings.brand);
    settings.allow_loopback = !args.strict_urls;
    settings.mail_from.get_or_insert("surehook@localhost".parse()?);
    settings.operator_email.get_or_insert("operator@localhost".parse()?);

    ensure!(args.admin_key.as_deref().is_none_or(fits_a_header), "--admin-key must be printable ASCII, without spaces");
    ensure!(
        args.forward.as_ref().is_none_or(|url| url.scheme().starts_with("http")),
        "--forward must start with http:// or https://"
    );
    console::start(Environment::PROCESS.optional("SUREHOOK_LOG")?.unwrap_or(Level::INFO));

    let mut options = Options::new(args.listen, args.data.clone(), settings);
    options.admin_key = args.admin_key;
    options.sources = args.sources;
    options.forward = args.forward;
    let local = Local::start(options).await?;
    // A closed pipe is no reason to stop delivering.
    _ = print(greeting(&local, &args.data));

    // A server that listens on every interface can be reached on loopback.
    let api = ApiClient::new(&local.url.replace("//0.0.0.0", "//127.0.0.1"), &local.admin_key)?;
    // The server is up already, so a caller may change anything that these steps read. Their failure must not stop the
    // server.
    if args.demo {
        demo::run(&api).await.unwrap_or_else(|error| tracing::warn!("the demo has stopped: {error:#}"));
    } else {
        print_first_links(&api).await.unwrap_or_else(|error| tracing::warn!("no links were made: {error:#}"));
    }

    tokio::signal::ctrl_c().await?;
    local.stop().await;
    Ok(())
}

/// Prints sign-in links to the first account's dashboard and to the operator's pages, if there is an account.
async fn print_first_links(api: &ApiClient) -> Result<()> {
    let accounts = api.get("/v1/accounts", &[("limit", 1)]).await?;
    match accounts["data"][0]["id"].as_str() {
        Some(account) => print_links(api, account).await,
        None => Ok(()),
    }
}

fn greeting(Local { url, admin_key, publish_key, .. }: &Local, data: &Path) -> String {
    format!(
        r#"Surehook is listening on {url}

  admin key    {admin_key}
  publish key  {publish_key}
  data         {}

To send a webhook to your own server on port 3000, paste this into another terminal:

  export SUREHOOK_URL={url} SUREHOOK_KEY='{admin_key}'
  api() {{ curl -sS -w '\n' -X "$1" "$SUREHOOK_URL$2" -H "Authorization: Bearer $SUREHOOK_KEY" -H 'Surehook-Account: acme' ${{3:+--data-raw}} ${{3:+"$3"}}; }}
  api PUT  /v1/accounts/acme
  api POST /v1/webhooks '{{"url":"http://localhost:3000/hook"}}'
  api POST /v1/events '{{"account":"acme","type":"invoice.paid","data":{{"amount":4200}}}}'
  api POST /dev/clock '{{"advanceSeconds":3600}}'
  api GET  /v1/deliveries
  api POST /v1/accounts/acme/portal
"#,
        data.display()
    )
}
