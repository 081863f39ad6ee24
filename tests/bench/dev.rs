//! `surehook dev` as a process, and what it uses.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use surehook_tests::*;
use tempfile::TempDir;
use tokio::process::{Child, Command};

pub fn binary(name: &str) -> PathBuf {
    Path::new(&std::env::var("BINARIES").expect("start this with tests/bench/run")).join(name)
}

/// A line of `/proc/PID/status`, in MB.
pub fn memory(process: &Child, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id().unwrap())).unwrap();
    status.split_once(field).unwrap().1.split_whitespace().next().unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
}

pub struct Dev {
    pub api: Client,
    pub process: Child,
    data: TempDir,
}

impl Dev {
    pub async fn start() -> Self {
        let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let (api, data) = (
            Client::new(&format!("http://{address}")).with_key(ADMIN_KEY).for_account(ACCOUNT),
            TempDir::new().unwrap(),
        );
        let dev = Self { process: spawn(&api, data.path()).await, api, data };
        dev.api.put("/v1/accounts/acme", json!({})).await.expect(201);
        dev
    }

    pub async fn kill_and_restart(&mut self) {
        self.process.kill().await.unwrap();
        self.process = spawn(&self.api, self.data.path()).await;
    }

    /// The CPU seconds so far of the functions, and of the database's threads.
    pub fn cpu(&self) -> [f64; 2] {
        let mut seconds = [0.0; 2];
        for thread in std::fs::read_dir(format!("/proc/{}/task", self.process.id().unwrap())).unwrap().flatten() {
            let read = |name: &str| std::fs::read_to_string(thread.path().join(name)).unwrap_or_default();
            let nanos = read("schedstat").split(' ').next().and_then(|nanos| nanos.parse().ok()).unwrap_or(0.0);
            seconds[usize::from(read("comm").starts_with("database"))] += nanos / 1e9;
        }
        seconds
    }
}

async fn spawn(api: &Client, data: &Path) -> Child {
    let mut command = Command::new(binary("surehook"));
    command
        .args(["dev", "--admin-key", ADMIN_KEY, "--listen", api.url.trim_start_matches("http://"), "--data"])
        .arg(data);
    let process = command.stdout(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    eventually("it listens", async || api.try_send("GET", "/healthz", "").await.is_ok()).await;
    process
}
