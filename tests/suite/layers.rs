//! The layout in `docs/architecture.md`: imports run one way, and handlers leave the table to use cases.

use std::path::{Path, PathBuf};

fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

fn depends_on(folder: &str, name: &str) -> bool {
    let manifest = std::fs::read_to_string(project().join(folder).join("Cargo.toml")).unwrap();
    manifest.lines().any(|line| line.split(['.', ' ']).next() == Some(name))
}

#[test]
fn imports_run_down_the_layers() {
    let shared = ["core", "store", "service", "http", "aws"];
    let functions = ["api", "sender", "sweeper", "ingest", "receiver", "reconciler"];
    let uses = |folder: &str, name: &str| depends_on(folder, &format!("surehook-{name}"));
    for (index, layer) in shared.iter().enumerate() {
        for above in shared[index + 1..].iter().chain(&functions) {
            assert!(!uses(&format!("shared/{layer}"), above), "{layer} depends on {above}");
        }
    }
    for function in functions {
        let folder = format!("functions/{function}");
        assert!(uses(&folder, "service") && !functions.iter().any(|other| uses(&folder, other)), "{function}");
    }
    assert!(!depends_on("shared/service", "axum") && !depends_on("shared/store", "axum"));
    assert!(["tokio", "rand", "reqwest"].iter().all(|name| !depends_on("shared/core", name)));
}

#[test]
fn no_handler_reads_or_writes_the_table() {
    let sources = files_in(&project().join("functions")).into_iter().filter(|path| path.extension().unwrap() == "rs");
    for path in sources {
        assert!(!std::fs::read_to_string(&path).unwrap().contains(".table"), "{}", path.display());
    }
}
