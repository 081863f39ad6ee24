//! The data folders that releases wrote.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::{Setup, time};

fn folder(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name)
}

fn copy(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for entry in std::fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy(&entry.path(), &to.join(entry.file_name())),
            false => drop(std::fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

/// What its writer noted for the tests.
pub fn fixture_facts(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(folder(name).join("facts.json")).unwrap()).unwrap()
}

impl Setup {
    /// On a copy of the folder, at the time when it was written.
    pub fn on_fixture(name: &str) -> Self {
        let mut setup = Self::new(&[]);
        copy(&folder(name), &setup.options.data);
        setup.options.frozen_at = Some(time(&fixture_facts(name)["writtenAt"]));
        setup
    }
}
