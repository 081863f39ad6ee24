//! Starts the binary, and reads what it prints.

use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use surehook_tests::{ACCOUNT, ADMIN_KEY, Client, eventually};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};

pub(crate) fn surehook(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_surehook"));
    command.args(args).stdin(Stdio::null()).stdout(Stdio::piped()).kill_on_drop(true);
    command
}

/// A command that acts for the tests' account on the API at `url`. `line` is split at spaces.
pub(crate) fn against(url: &str, line: &str) -> Command {
    let mut command = surehook(&line.split(' ').collect::<Vec<_>>());
    command.env("SUREHOOK_URL", url).env("SUREHOOK_KEY", ADMIN_KEY).env("SUREHOOK_ACCOUNT", ACCOUNT);
    command
}

pub(crate) struct Finished {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Finished {
    pub(crate) async fn of(mut command: Command, input: &[u8]) -> Self {
        let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // It may have ended without reading.
        _ = child.stdin.take().unwrap().write_all(input).await;
        let output = child.wait_with_output().await.unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code().unwrap(), out, err }
    }

    #[track_caller]
    pub(crate) fn says(&self, code: i32, words: &str) {
        assert!(
            self.code == code && (self.out.clone() + &self.err).contains(words),
            "{}: {}{}",
            self.code,
            self.out,
            self.err
        );
    }
}

pub(crate) fn dev(data: &Path, args: &[&str]) -> Command {
    let mut command = surehook(&["dev", "--data", data.to_str().unwrap()]);
    if !args.contains(&"--listen") {
        command.args(["--listen", "127.0.0.1:0"]);
    }
    command.args(args);
    command
}

pub(crate) struct Running {
    child: Child,
    output: Arc<Mutex<String>>,
}

impl Running {
    pub(crate) fn start(mut command: Command) -> Self {
        let (mut child, output) = (command.spawn().unwrap(), Arc::new(Mutex::new(String::new())));
        let (mut lines, kept) = (BufReader::new(child.stdout.take().unwrap()).lines(), output.clone());
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                *kept.lock().unwrap() += &(line + "\n");
            }
        });
        Self { child, output }
    }

    /// `surehook dev`, with a client that acts for the tests' account.
    pub(crate) async fn dev(data: &Path, args: &[&str]) -> (Self, Client) {
        let running = Self::start(dev(data, &[args, &["--admin-key", ADMIN_KEY]].concat()));
        let client = Client::new(&running.word_after("listening on").await).with_key(ADMIN_KEY).for_account(ACCOUNT);
        (running, client)
    }

    pub(crate) fn output(&self) -> String {
        self.output.lock().unwrap().clone()
    }

    pub(crate) async fn prints(&self, words: &str) {
        eventually(words, async || self.output().contains(words)).await;
    }

    pub(crate) async fn word_after(&self, words: &str) -> String {
        self.prints(words).await;
        self.output().split_once(words).unwrap().1.split_whitespace().next().unwrap().to_owned()
    }

    /// Sends a signal, such as `INT`, and returns the exit code.
    pub(crate) async fn signal(&mut self, name: &str) -> Option<i32> {
        let id = self.child.id().unwrap().to_string();
        assert!(Command::new("sh").args(["-c", "kill -s $0 $1", name, &id]).status().await.unwrap().success());
        self.child.wait().await.unwrap().code()
    }

    /// `kill -9`.
    pub(crate) async fn kill(mut self) {
        self.child.kill().await.unwrap();
    }
}
