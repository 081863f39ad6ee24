//! The layout in `docs/architecture.md`: imports run one way, and handlers leave the table to use cases.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

/// The code of each Rust file in `folders` by its path in the project, without comments and unit tests.
fn sources(folders: &[&str]) -> BTreeMap<String, String> {
    let mut sources = BTreeMap::new();
    for path in folders.iter().flat_map(|folder| files_in(&project().join(folder))) {
        let name = path.strip_prefix(project()).unwrap().to_str().unwrap();
        if name.ends_with(".rs") && !name.contains("/tests") {
            let text = std::fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let lines = code.lines().filter(|line| !line.trim_start().starts_with("//"));
            sources.insert(name.to_owned(), Vec::from_iter(lines).join("\n"));
        }
    }
    assert!(!sources.is_empty());
    sources
}

fn files_with(text: &str, folders: &[&str]) -> Vec<String> {
    sources(folders).into_iter().filter(|(_, code)| code.contains(text)).map(|(path, _)| path).collect()
}

const PRODUCT: &[&str] = &["shared", "functions", "infra/cli", "infra/local"];

fn depends_on(folder: &str, name: &str) -> bool {
    let manifest = std::fs::read_to_string(project().join(folder).join("Cargo.toml")).unwrap();
    manifest.lines().any(|line| line.split(['.', ' ']).next() == Some(name))
}

#[test]
fn imports_run_down_the_layers() {
    let shared = ["core", "catalog", "store", "service", "http", "aws"];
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
fn no_part_of_the_api_imports_another() {
    let parts = ["v1", "svix", "dashboard"];
    for part in parts {
        let uses = |other: &str| depends_on(&format!("functions/api/{part}"), &format!("surehook-api-{other}"));
        assert!(uses("base") && !parts.into_iter().any(uses), "{part}");
    }
}

#[test]
fn no_handler_reads_or_writes_the_table() {
    assert_eq!(files_with(".table", &["functions"]), [""; 0]);
}

#[test]
fn only_the_db_and_the_code_that_starts_it_name_dynamodbs_sdk() {
    let mut files = files_with("aws_sdk_dynamodb", PRODUCT);
    files.retain(|path| !path.starts_with("shared/store/src/db/dynamo/"));
    assert_eq!(files, ["infra/local/src/database/connector.rs", "shared/aws/src/lambda.rs"]);
}

#[test]
fn an_import_names_the_file_that_defines_it() {
    for disguise in ["pub use ", ") use ", "#[path"] {
        assert_eq!(files_with(disguise, PRODUCT), [""; 0], "{disguise}");
    }
}

/// For each module of the crate in `folder`, the others that it names by a path from `crate::`.
fn imports(folder: &str) -> BTreeMap<String, BTreeSet<String>> {
    let module_of = |path: &str| {
        let inner = path.split_once("/src/").unwrap().1.trim_end_matches(".rs").trim_end_matches("/mod");
        inner.replace('/', "::")
    };
    let modules = BTreeMap::from_iter(sources(&[folder]).into_iter().map(|(path, code)| (module_of(&path), code)));
    let defining = |path: &str| {
        let is_within = |module: &&String| format!("{path}::").starts_with(&format!("{module}::"));
        modules.keys().filter(is_within).max_by_key(|module| module.len()).cloned()
    };
    let mut imports = BTreeMap::new();
    for (module, code) in &modules {
        let mut named = BTreeSet::new();
        for after in code.split("crate::").skip(1) {
            let end = after.find(|c: char| !c.is_alphanumeric() && !"_:".contains(c)).unwrap_or(after.len());
            let (path, rest) = after.split_at(end);
            let group = rest.strip_prefix('{').map_or("", |rest| rest.split('}').next().unwrap());
            named.extend(group.split(',').filter_map(|name| defining(&format!("{path}{}", name.trim()))));
        }
        named.remove(module);
        imports.insert(module.clone(), named);
    }
    imports
}

#[test]
fn files_do_not_import_one_another_in_a_circle() {
    let api = ["functions/api/base", "functions/api/v1", "functions/api/svix", "functions/api/dashboard"];
    for folder in ["shared/store", "infra/cli", "infra/local"].into_iter().chain(api) {
        let mut left = imports(folder);
        assert!(left.values().any(|named| !named.is_empty()), "{folder}");
        // A module that imports none of those that are left is in no circle.
        while let Some(free) = left.keys().find(|module| left[*module].iter().all(|other| !left.contains_key(other))) {
            left.remove(&free.clone());
        }
        assert!(left.is_empty(), "{folder}: {left:#?}");
    }
}
