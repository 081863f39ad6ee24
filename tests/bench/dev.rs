//! `surehook dev` as a process, and what it uses.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use surehook_tests::*;
use tempfile::TempDir;
use tokio::process::{Child, Command};

#[derive(Clone, Copy)]
pub(crate) enum Build {
    Today,
    /// a2d4a27.
    Release,
}

impl Build {
    pub(crate) fn binary(self, name: &str) -> PathBuf {
        let folder = std::env::var(if let Self::Today = self { "BINARIES" } else { "RELEASE_BINARIES" });
        Path::new(&folder.expect("start this with tests/bench/run")).join(name)
    }
}

pub(crate) fn binary(name: &str) -> PathBuf {
    Build::Today.binary(name)
}

/// The CPU seconds so far of each thread, with its name.
pub(crate) fn thread_times(process: &Child) -> impl Iterator<Item = (String, f64)> {
    std::fs::read_dir(format!("/proc/{}/task", process.id().unwrap())).unwrap().flatten().map(|thread| {
        let read = |name: &str| std::fs::read_to_string(thread.path().join(name)).unwrap_or_default();
        (read("comm"), read("schedstat").split(' ').next().and_then(|nanos| nanos.parse().ok()).unwrap_or(0.0) / 1e9)
    })
}

/// A line of `/proc/PID/status`, in MB.
pub(crate) fn memory(process: &Child, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id().unwrap())).unwrap();
    status.split_once(field).unwrap().1.split_whitespace().next().unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
}

pub(crate) struct Dev {
    pub api: Client,
    pub process: Child,
    build: Build,
    data: TempDir,
}

impl Dev {
    pub(crate) async fn start() -> Self {
        Self::of(Build::Today).await
    }

    pub(crate) async fn of(build: Build) -> Self {
        let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let (api, data) = (
            Client::new(&format!("http://{address}")).with_key(ADMIN_KEY).for_account(ACCOUNT),
            TempDir::new().unwrap(),
        );
        let dev = Self { process: spawn(build, &api, data.path()).await, api, build, data };
        dev.api.put("/v1/accounts/acme", json!({})).await.expect(201);
        dev
    }

    pub(crate) async fn kill_and_restart(&mut self) {
        self.process.kill().await.unwrap();
        self.process = spawn(self.build, &self.api, self.data.path()).await;
    }

    /// The command line, with the operator's key for this server.
    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(binary("surehook"));
        command.args(args).args(["--api-url", &self.api.url, "--key", ADMIN_KEY]).kill_on_drop(true);
        command
    }

    /// The CPU seconds so far of the functions, and of the database's threads.
    pub(crate) fn cpu(&self) -> [f64; 2] {
        let mut seconds = [0.0; 2];
        thread_times(&self.process).for_each(|(name, time)| seconds[usize::from(name.starts_with("database"))] += time);
        seconds
    }
}

async fn spawn(build: Build, api: &Client, data: &Path) -> Child {
    let mut command = Command::new(build.binary("surehook"));
    command
        .args(["dev", "--admin-key", ADMIN_KEY, "--listen", api.url.trim_start_matches("http://"), "--data"])
        .arg(data);
    // The part `turns` measures the worst that an operator can allow an account.
    command.env("SUREHOOK_REPEAT_REPLAYS_PER_DAY", "60");
    let process = command.stdout(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    eventually("it listens", async || api.try_send("GET", "/healthz", "").await.is_ok()).await;
    process
}
