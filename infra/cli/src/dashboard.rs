//! `surehook portal`, `surehook accounts portal` and `surehook branding`.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::Method;
use serde_json::{Value, json};
use surehook_core::account::portal::{Origin, ReturnUrl, ZoneName};
use surehook_core::operator::branding::{Color, Logo};
use surehook_core::value::time::days;

use crate::client::{ApiClient, text, without_nulls};
use crate::files;
use crate::holder::HolderFlags;
use crate::moment::duration;
use crate::output::print;

/// The route for sign-in links to the operator's pages.
pub(crate) const OPERATOR_LINKS_PATH: &str = "/v1/admin/portal";
const BRANDING_PATH: &str = "/v1/admin/branding";
/// How much of a logo's file is read. It is enough to tell that a larger logo is too large.
const MAX_LOGO_READ_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
pub(crate) struct LinkFlags {
    /// Up to 7 days
    #[arg(long, default_value = "1h", value_parser = duration)]
    lifetime: Duration,
    #[command(flatten)]
    holder: HolderFlags,
    /// Such as America/Los_Angeles. The reader's own by default
    #[arg(long, value_name = "ZONE")]
    time_zone: Option<ZoneName>,
    /// The reader's own by default
    #[arg(long, value_parser = ["light", "dark"])]
    theme: Option<String>,
    /// A page of yours, which every page links back to
    #[arg(long, value_name = "URL")]
    return_url: Option<ReturnUrl>,
    /// The one origin that may frame the pages
    #[arg(long, value_name = "ORIGIN")]
    embed_origin: Option<Origin>,
    /// Make no link, and end all that have been made
    #[arg(long, conflicts_with_all = ["lifetime", "user", "read_only", "time_zone", "theme", "return_url", "embed_origin"])]
    end_all: bool,
}

impl LinkFlags {
    /// Makes a sign-in link at the route `path` and prints it, or ends all links of that route.
    pub(crate) async fn run(self, api: &ApiClient, path: &str) -> Result<()> {
        if self.end_all {
            api.call(Method::DELETE, path, json!({})).await?;
            return api.output.line("ended all links", &json!({"ended": true}));
        }

        let mut fields = self.holder.fields();
        fields["lifetimeSeconds"] = json!(self.lifetime.as_secs());
        fields["timeZone"] = json!(self.time_zone);
        fields["theme"] = json!(self.theme);
        fields["returnUrl"] = json!(self.return_url);
        fields["embedOrigin"] = json!(self.embed_origin);
        let link = api.call(Method::POST, path, without_nulls(fields)).await?;
        api.output.line(text(&link["url"]), &link)
    }
}

/// Prints sign-in links to the dashboard of `account` and to the operator's pages, for `surehook dev`.
pub(crate) async fn print_links(api: &ApiClient, account: &str) -> Result<()> {
    let dashboard = (format!("The dashboard of `{account}`"), format!("/v1/accounts/{account}/portal"));
    let operator_pages = ("The operator's pages".into(), OPERATOR_LINKS_PATH.into());
    for (what, path) in [dashboard, operator_pages] {
        let link = api.call(Method::POST, &path, json!({"lifetimeSeconds": days(1).as_secs()})).await?;
        _ = print(format_args!("{what}, for a day:\n\n  {}\n", text(&link["url"])));
    }
    Ok(())
}

#[derive(clap::Args)]
pub(crate) struct BrandingFlags {
    /// Your company's or product's name
    #[arg(long)]
    name: Option<String>,
    /// A PNG of up to 256 KiB
    #[arg(long, value_name = "FILE")]
    logo: Option<PathBuf>,
    /// Such as '#0b6e4f'
    #[arg(long)]
    color: Option<Color>,
    /// Go back to the default for that field. May be repeated
    #[arg(long, value_name = "FIELD", value_parser = ["name", "logo", "color"])]
    clear: Vec<String>,
}

impl BrandingFlags {
    pub(crate) async fn run(self, api: &ApiClient) -> Result<()> {
        let logo =
            self.logo.as_ref().map(|path| read_logo(path).with_context(|| format!("the logo {}", path.display())));
        let mut change = without_nulls(json!({"name": self.name, "logo": logo.transpose()?, "color": self.color}));
        for field in &self.clear {
            change[field] = Value::Null;
        }

        let mut branding = if change == json!({}) {
            api.get(BRANDING_PATH, &()).await?
        } else {
            api.call(Method::PUT, BRANDING_PATH, change).await?
        };
        // A terminal has no use for the picture, so only whether there is one is shown.
        branding["logo"] = branding["logo"].is_string().into();
        api.output.record(&branding)
    }
}

fn read_logo(path: &Path) -> Result<Logo> {
    let mut png = Vec::new();
    files::open(path)?.take(MAX_LOGO_READ_BYTES).read_to_end(&mut png)?;
    Ok(Logo::of_png(png)?)
}
