//! Holds the folders to their layers, so that there is no cycle and no front imports another.

use std::fs;
use std::path::Path;

/// A folder may import only those of an earlier row.
const LAYERS: &[&[&str]] = &[
    &["model"],
    &["scaling"],
    &["snapshot"],
    &["rules"],
    &["policy", "metrics"],
    &["cluster", "report", "tls"],
    &["manifests"],
    &["admission"],
    &["webhook", "audit", "check", "explain", "simulate", "doctor"],
    &["cli"],
];

fn layer_of(folder: &str) -> Option<usize> {
    LAYERS.iter().position(|row| row.contains(&folder))
}

fn source_of(path: &Path) -> String {
    // Tests may put the layers together.
    if path.ends_with("tests") {
        return String::new();
    }
    if path.is_dir() {
        return fs::read_dir(path)
            .unwrap()
            .map(|entry| source_of(&entry.unwrap().path()))
            .collect();
    }
    fs::read_to_string(path).unwrap()
}

#[test]
fn each_folder_imports_only_lower_layers() {
    let entries = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src"))
        .unwrap()
        .map(Result::unwrap);
    for entry in entries.filter(|entry| entry.path().is_dir()) {
        let folder = entry.file_name().into_string().unwrap();
        let own = layer_of(&folder).unwrap_or_else(|| panic!("{folder} is in no layer"));
        let source = source_of(&entry.path());
        for imported in LAYERS[own..]
            .iter()
            .copied()
            .flatten()
            .filter(|other| **other != folder)
        {
            assert!(
                !source.contains(&format!("crate::{imported}::")),
                "{folder} imports {imported}"
            );
        }
    }
}
