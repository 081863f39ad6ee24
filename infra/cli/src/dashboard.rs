//! `surehook portal`, `surehook accounts portal` and `surehook branding`.

use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::Method;
use serde_json::{Value, json};
use surehook_core::account::portal::{Origin, ReturnUrl, ZoneName};
use surehook_core::operator::branding::{Color, Logo};
use surehook_core::value::time::days;

use crate::client::{Client, given, text};
use crate::files;
use crate::holder::Holder;
use crate::moment::duration;
use crate::output::print;

pub(crate) const OPERATORS_LINKS: &str = "/v1/admin/portal";
const BRANDING: &str = "/v1/admin/branding";

#[derive(clap::Args)]
pub(crate) struct Link {
    /// Up to 7 days
    #[arg(long, default_value = "1h", value_parser = duration)]
    lifetime: Duration,
    #[command(flatten)]
    holder: Holder,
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

impl Link {
    pub(crate) async fn run(self, api: &Client, path: &str) -> Result<()> {
        if self.end_all {
            api.call(Method::DELETE, path, json!({})).await?;
            return api.output.line("ended all links", &json!({"ended": true}));
        }
        let mut fields = self.holder.fields();
        fields["lifetimeSeconds"] = json!(self.lifetime.as_secs());
        (fields["timeZone"], fields["theme"]) = (json!(self.time_zone), json!(self.theme));
        (fields["returnUrl"], fields["embedOrigin"]) = (json!(self.return_url), json!(self.embed_origin));
        let link = api.call(Method::POST, path, given(fields)).await?;
        api.output.line(text(&link["url"]), &link)
    }
}

/// For `surehook dev`.
pub(crate) async fn print_links(api: &Client, account: &str) -> Result<()> {
    let own = (format!("The dashboard of `{account}`"), format!("/v1/accounts/{account}/portal"));
    for (what, path) in [own, ("The operator's pages".into(), OPERATORS_LINKS.into())] {
        let link = api.call(Method::POST, &path, json!({"lifetimeSeconds": days(1).as_secs()})).await?;
        _ = print(format_args!("{what}, for a day:\n\n  {}\n", text(&link["url"])));
    }
    Ok(())
}

#[derive(clap::Args)]
pub(crate) struct Branding {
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

impl Branding {
    pub(crate) async fn run(self, api: &Client) -> Result<()> {
        let read = |path: &PathBuf| -> Result<Logo> {
            let mut png = Vec::new();
            // Enough to tell that a larger one is too large.
            files::open(path)?.take(1 << 20).read_to_end(&mut png)?;
            Ok(Logo::of_png(png)?)
        };
        let logo = self.logo.as_ref().map(|path| read(path).with_context(|| format!("the logo {}", path.display())));
        let mut change = given(json!({"name": self.name, "logo": logo.transpose()?, "color": self.color}));
        self.clear.iter().for_each(|field| change[field] = Value::Null);
        let mut branding = match change == json!({}) {
            true => api.get(BRANDING, &()).await?,
            false => api.call(Method::PUT, BRANDING, change).await?,
        };
        // A terminal has no use for the picture.
        branding["logo"] = branding["logo"].is_string().into();
        api.output.record(&branding)
    }
}
