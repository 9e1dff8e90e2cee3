//! Each operation on each layout. `tests/cli/fix_property.rs` covers whole files.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{PatchError, patch};
use crate::rules::Operation::{Expect, Remove, Rename};
use crate::rules::{FieldChange, Operation, PathStep};

fn set(value: impl Into<Value>) -> Operation {
    Operation::Set(value.into())
}

/// `path` has dots between its keys and indexes.
fn patched(text: &str, path: &str, operation: Operation) -> Result<String, PatchError> {
    let steps = ["0"].into_iter().chain(path.split('.'));
    let path = steps
        .map(|it| it.parse().map_or(PathStep::Key(it.into()), PathStep::Index))
        .collect();
    patch(text, &[FieldChange { path, operation }])
}

#[track_caller]
fn assert_patches(cases: &[(&str, &str, Operation, &str)]) {
    for (before, path, operation, after) in cases {
        let found = patched(before, path, operation.clone());
        assert_eq!(found.as_deref(), Ok(*after), "{before:?}");
    }
}

#[test]
fn a_value_is_replaced_in_its_own_quotes() {
    assert_patches(&[
        ("a:   1m  # é\n", "a", set("1Mi"), "a:   1Mi  # é\n"),
        ("a: '1m' # c", "a", set("1Mi"), "a: '1Mi' # c"),
        ("a: \"1m\" # c", "a", set("1Mi"), "a: \"1Mi\" # c"),
        ("a: \"70\"", "a", set(70), "a: 70"),
        ("a: 1", "a", set("2"), "a: \"2\""),
        ("a: b", "a", set("no"), "a: \"no\""),
        ("a: &unused 1", "a", set(2), "a: &unused 2"),
        ("a: # c\nb: 1", "a", set(2), "a: 2 # c\nb: 1"),
        ("a: [1, 2]", "a", set(json!([3])), "a: [3]"),
        (
            "a:\n- b: 1\nc: 2",
            "a",
            set(json!([{"d": 1, "e": 2}])),
            "a:\n  - d: 1\n    e: 2\nc: 2",
        ),
        ("a: 0x10", "a", set(16), "a: 0x10"),
    ]);
}

#[test]
fn a_new_field_goes_last_in_the_style_of_its_map() {
    assert_patches(&[
        (
            "a:\n    b: 1 # c\n# d\ne: 2",
            "a.f.g",
            set(3),
            "a:\n    b: 1 # c\n    f:\n        g: 3\n# d\ne: 2",
        ),
        (
            "- a: |\n    b\n\n- c",
            "0.d",
            set(1),
            "- a: |\n    b\n  d: 1\n\n- c",
        ),
        ("a:\n  b:\nc: 1", "a.d", set(1), "a:\n  b:\n  d: 1\nc: 1"),
        ("a: # c\nb: 1", "a.d", set(1), "a: # c\n  d: 1\nb: 1"),
        ("a: null\n", "a.d", set(1), "a:\n  d: 1\n"),
        ("a: {}", "a.b.c", set("1m"), "a: {b: {c: 1m}}"),
        ("a: { b: 1 }", "a.c", set(2), "a: { b: 1, c: 2 }"),
        (
            "{\n  a: 1, # c\n}",
            "b",
            set(2),
            "{\n  a: 1, # c\n  b: 2,\n}",
        ),
        (
            "{\n\t\"a\": 1\n}",
            "b",
            set("c"),
            "{\n\t\"a\": 1,\n\t\"b\": \"c\"\n}",
        ),
        (r#"{"a":{}}"#, "a.b", set("c"), r#"{"a":{"b": "c"}}"#),
    ]);
}

#[test]
fn a_field_or_an_item_goes_with_its_own_lines_and_no_others() {
    assert_patches(&[
        (
            "a: 1\n# b\nc: 2 # d\n# e\n",
            "c",
            Remove,
            "a: 1\n# b\n# e\n",
        ),
        ("a: 1\nb: 2", "b", Remove, "a: 1"),
        ("a: 1\nb: 2", "a", Remove, "b: 2"),
        ("a:\n  b: 1\nc: 2", "a.b", Remove, "a: {}\nc: 2"),
        ("a:\n- b: 1\n  c: 2\n- d", "a.0", Remove, "a:\n- d"),
        ("a:\n- b: 1\n", "a.0", Remove, "a: []\n"),
        ("- a: 1\n  b: 2", "0.a", Remove, "- b: 2"),
        ("- a: 1\n  # c\n  b: 2", "0.a", Remove, "-\n  # c\n  b: 2"),
        ("{a: 1, b: 2}", "a", Remove, "{b: 2}"),
        ("{ a: 1, b: 2 }", "b", Remove, "{ a: 1 }"),
        ("[{a: 1}]", "0", Remove, "[]"),
        (
            "{\n \"a\": 1,\n \"b\": 2\n}",
            "b",
            Remove,
            "{\n \"a\": 1\n}",
        ),
        ("a: 1", "b.c", Remove, "a: 1"),
    ]);
}

#[test]
fn a_renamed_key_keeps_its_place_and_replaces_its_namesake() {
    assert_patches(&[
        ("'a': 1 # c\nb: 2", "a", Rename("d"), "'d': 1 # c\nb: 2"),
        ("{a: 1, b: 2}", "a", Rename("b"), "{b: 1}"),
    ]);
}

#[test]
fn what_cannot_be_changed_alone_is_refused() {
    let cases = [
        ("a: &x 1\nb: *x", "a", set(2), PatchError::Shared),
        ("a: &x {c: 1}\nb: *x", "b.c", set(2), PatchError::Shared),
        ("a: &x {c: 1}\nb: *x", "a.d", set(2), PatchError::Shared),
        (
            "a: &x {c: 1}\nb: {<<: *x}",
            "b.c",
            set(2),
            PatchError::Shared,
        ),
        (
            "a: &x {c: 1}\nb: {<<: *x, c: 2}",
            "b.c",
            Remove,
            PatchError::Shared,
        ),
        (
            "a:\n  b: 1\n  c: 2\n  b: 3",
            "a.b",
            Rename("d"),
            PatchError::Layout,
        ),
        ("a: !!str 1", "a", set(2), PatchError::Layout),
        (
            "a:\n  # c\n  - 1",
            "a",
            set(json!([2])),
            PatchError::Comment,
        ),
        ("a: [b]", "a.0", Expect("c".into()), PatchError::Missing),
        ("a: []", "a.0.b", set(1), PatchError::Missing),
    ];
    for (text, path, operation, error) in cases {
        assert_eq!(patched(text, path, operation), Err(error), "{text:?}");
    }
}

const ODD: &str = "[a1 :#,'\"\\\\{}\\[\\]&*!|>%\n\r\t\u{1b}\u{85}\u{2028}\u{feff}é😀-]{1,8}";

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn an_odd_key_or_value_stays_one_string(key in ODD, value in ODD) {
        for text in ["z:\n  y: 'x'\n", "z: {y: x}", r#"{"z": {"y": "x"}}"#] {
            let changes = ["y", &key].map(|key| FieldChange {
                path: vec![PathStep::Index(0), PathStep::Key("z".into()), PathStep::Key(key.into())],
                operation: set(&*value),
            });
            let edited = patch(text, &changes).unwrap();
            prop_assert!(!edited.contains(|c: char| c.is_control() && c != '\n'));
            let read: Value = serde_saphyr::from_str(&edited).unwrap();
            prop_assert_eq!(read, json!({"z": {"y": value, &key: value}}));
        }
    }

    #[test]
    fn no_text_makes_an_edit_panic(
        text in "([ab]: ?|[ab]|- |\n {0,2}|[{}\\[\\],'é|?]|&x |\\*x| #){1,12}",
        path in "[ab0](\\.[ab0]){0,2}",
    ) {
        for operation in [set(1), set(json!({"c": [1]})), Remove, Rename("b")] {
            patched(&text, &path, operation).ok();
        }
    }
}
