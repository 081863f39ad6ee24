//! How long an import and an export take, and what an import makes when it is killed and run again.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Instant;

use surehook_tests::*;

use crate::dev::Dev;

const ACCOUNTS: usize = 2000;
const SUBSCRIPTIONS: usize = 5000;

/// Gives what it printed.
async fn timed(dev: &Dev, name: &str, args: &[&str]) -> String {
    let (began, output) = (Instant::now(), dev.command(args).output().await.unwrap());
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{err}");
    println!(
        "{name} in {:.1} s: {}",
        began.elapsed().as_secs_f64(),
        if args[0] == "import" { &out } else { &err }.trim()
    );
    out
}

/// An account's rows are scattered over the file. Nothing is published, so nothing is dialled.
fn write_sheet(path: &Path) {
    let row = |number: usize| {
        let (account, format) = (number % ACCOUNTS, r#""{""preset"":""bare"",""signature"":""github""}""#);
        format!("c{account},http://127.0.0.1:9/{number},old-secret-{number},\"order.*,invoice.paid\",{format}\n")
    };
    let rows: String = (0..SUBSCRIPTIONS).map(row).collect();
    std::fs::write(path, format!("account,url,secret,events,format\n{rows}")).unwrap();
}

pub(crate) async fn run() {
    let file = tempfile::NamedTempFile::new().unwrap();
    write_sheet(file.path());
    let import = ["import", file.path().to_str().unwrap()];

    let dev = Dev::start().await;
    timed(&dev, "a dry run", &[import[0], import[1], "--dry-run"]).await;
    timed(&dev, "an import", &import).await;
    timed(&dev, "the same again", &import).await;
    drop(dev);

    let mut dev = Dev::start().await;
    let mut importing = dev.command(&import).spawn().unwrap();
    let halfway = format!("/v1/accounts/c{}", ACCOUNTS / 2);
    eventually("half is made", async || dev.api.get(&halfway).await.status == 200).await;
    importing.kill().await.unwrap();
    dev.kill_and_restart().await;
    timed(&dev, "after both it and the server were killed halfway, the rest", &import).await;

    let exported = timed(&dev, "an export", &["export"]).await;
    let urls: BTreeSet<String> =
        exported.lines().map(|line| line.parse::<Value>().unwrap()["url"].to_string()).collect();
    assert_eq!((exported.lines().count(), urls.len()), (SUBSCRIPTIONS, SUBSCRIPTIONS));
}
