//! The calls of one run, in order. A failure may not come again, so they are all that there is to go by.

use std::fmt::Write;
use std::path::PathBuf;

use surehook_local::tap::Call;

/// Of a request or an outcome. Only the receiver's bodies are longer.
const MOST_BYTES: usize = 20_000;

#[derive(Default)]
pub(super) struct Journal(String);

impl Journal {
    /// One line: the invocation, the call, and what came of it.
    pub(super) fn note(&mut self, Call { function, operation, body, .. }: Call<'_>, outcome: &str) {
        let task = tokio::task::try_id().map(|id| id.to_string()).unwrap_or_default();
        let [body, outcome] = [body, outcome].map(|text| &text[..text.floor_char_boundary(MOST_BYTES)]);
        writeln!(self.0, "{function}\t{task}\t{operation}\t{}\t{outcome}", body.replace('\n', " ")).unwrap();
    }

    pub(super) fn save(&self, seed: u64) -> PathBuf {
        let path = tempfile::Builder::new().prefix(&format!("seed-{seed}-")).suffix(".tsv").tempfile().unwrap();
        std::fs::write(&path, &self.0).unwrap();
        path.keep().unwrap().1
    }
}
