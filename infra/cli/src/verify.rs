//! `surehook verify`.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::header::HeaderMap;
use secrecy::SecretString;
use serde_json::json;
use surehook_core::ids::SourceName;
use surehook_core::layout::compact;
use surehook_core::signing::Brand;
use surehook_core::sources::{Scheme, SourceFile, Verifier};
use surehook_core::verifying::{Rejection, Request};
use surehook_store::clock::{Clock, SystemClock};

use crate::client::Failure;
use crate::files::headers;
use crate::output::Output;
use crate::sources::read_file;
use crate::subscription_flags::header;

#[derive(clap::Args)]
pub struct Signing {
    /// The signing secret
    #[arg(long, env = "SUREHOOK_SECRET", hide_env_values = true)]
    secret: Option<SecretString>,
    /// standard, branded, stripe, github, shopify or slack. For any other, use --source
    #[arg(long, default_value = "standard", value_parser = |name: &str| serde_json::from_value::<Scheme>(name.into()))]
    scheme: Scheme,
    /// The name in the X-{Brand}- headers, for the scheme branded
    #[arg(long, default_value = "Surehook")]
    brand: Brand,
    /// Take the scheme and the secrets from this source
    #[arg(long, value_name = "NAME", requires = "sources", conflicts_with_all = ["scheme", "brand"])]
    source: Option<SourceName>,
    /// The file that lists it
    #[arg(long, value_name = "FILE", requires = "source")]
    sources: Option<PathBuf>,
}

/// A verifier, with the URL that its vendor signs, if it signs one.
pub struct Checker {
    verifier: Verifier,
    url: String,
}

impl Signing {
    /// `None` without a secret.
    pub fn checker(self) -> Result<Option<Checker>> {
        if let Some((name, path)) = self.source.zip(self.sources) {
            let source = SourceFile::new(&read_file(&path)?)?.get(&name);
            let source = source.with_context(|| format!("{} has no source {name}", path.display()))??;
            let verifier = source.verifier.with_context(|| format!("{name} has no scheme, and is only polled"))?;
            ensure!(source.url.is_some() || !verifier.signs_url(), "{name} signs its URL; set its `url`");
            return Ok(Some(Checker { verifier, url: source.url.unwrap_or_default() }));
        }
        let verifier = self.secret.map(|secret| Verifier::new(self.scheme, &[secret], self.brand)).transpose();
        let verifier = verifier.map_err(|why| anyhow!(why.0.replace("secrets[0]", "the secret")))?;
        Ok(verifier.map(|verifier| Checker { verifier, url: String::new() }))
    }
}

#[derive(clap::Args)]
pub struct Args {
    /// The file that holds the raw body, or - for standard input
    #[arg(default_value = "-")]
    body: PathBuf,
    /// A header of the request. May be repeated
    #[arg(long, short = 'H', value_name = "NAME: VALUE", value_parser = header)]
    header: Vec<(String, String)>,
    /// A file of the request's headers: one a line, or JSON
    #[arg(long, value_name = "FILE")]
    headers: Option<PathBuf>,
    #[command(flatten)]
    signing: Signing,
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = if path == Path::new("-") {
        std::io::stdin().read_to_end(&mut bytes).map(|_| bytes)
    } else {
        std::fs::read(path)
    };
    read.with_context(|| format!("cannot read {}", path.display()))
}

pub fn run(Args { body, header: pairs, headers: file, signing }: Args, output: Output) -> Result<()> {
    let checker = signing.checker()?.ok_or(Failure::Usage("no secret; pass --secret, or set SUREHOOK_SECRET"))?;
    let in_file = |path: PathBuf| headers::parse(&read(&path)?).context(format!("cannot use {}", path.display()));
    let mut headers: HeaderMap = pairs.iter().filter_map(|(name, value)| headers::header(name, value)).collect();
    for (name, value) in &file.map(in_file).transpose()?.unwrap_or_default() {
        headers.append(name, value.clone());
    }
    match check(&checker, &headers, &read(&body)?) {
        Ok(()) => output.line("the signature matches", &json!({"valid": true})),
        Err(why) if output.json => output.line("", &json!({"valid": false, "why": why})).and(Err(anyhow!(why))),
        Err(why) => bail!(why),
    }
}

/// Refuses with the reason, having tried the ways in which a body is commonly changed on its way.
pub fn check(Checker { verifier, url }: &Checker, headers: &HeaderMap, body: &[u8]) -> Result<(), String> {
    let verify = |body: &[u8]| verifier.accept(&Request { headers, body, url }, SystemClock.now().unix_seconds());
    match verify(body) {
        Ok(_) => return Ok(()),
        Err(Rejection::Mismatch) => {}
        Err(why @ Rejection::Stale(_)) => return Err(format!("the secret and the body are right, but {why}")),
        Err(why @ Rejection::MissingHeader(_)) => {
            let names: Vec<&str> = headers.keys().map(|name| name.as_str()).collect();
            return Err(format!("{why}; is --scheme right? The headers are: {}", names.join(", ")));
        }
        Err(why) => return Err(why.to_string()),
    }
    let text = String::from_utf8_lossy(body);
    let text = text.as_ref();
    let changes = [
        ("white space or a byte-order mark was added around it", text.trim_start_matches('\u{feff}').trim().to_owned()),
        ("its last line break was removed", format!("{text}\n")),
        ("its line breaks were changed to CRLF", text.replace("\r\n", "\n")),
        ("its JSON was laid out anew", compact(text)),
        ("it was quoted as a JSON string", serde_json::from_str(text).unwrap_or_default()),
    ];
    Err(match changes.iter().find(|(_, original)| verify(original.as_bytes()) != Err(Rejection::Mismatch)) {
        Some((change, _)) => format!("the secret is right, but the body is not the one that was signed: {change}; verify the raw bytes"),
        None => "no signature matches: the secret is another subscription's or was rotated, or the body or a signed header was changed".into(),
    })
}
