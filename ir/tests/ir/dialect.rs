//! Which DaCe release's convention a file follows, when its `dace_version` is missing or wrong.

use flowprobe_ir::Dialect::{V1, V2};
use flowprobe_ir::{Dialect, GraphBuilder, Sdfg, Type, check, write};
use serde_json::Value;

use crate::{load, saved};

/// A file that passes `part` of an array of the shape `outer` to a nested graph that declares the shape `inner`.
fn file(outer: &str, part: &str, inner: &str) -> Value {
    let mut graph = GraphBuilder::new("outer");
    graph.array("a", Type::Float64, outer);
    graph.state("call", |state| {
        state.nested("inner", |nested| _ = nested.array("b", Type::Float64, inner)).input("b", part);
    });
    saved(graph)
}

fn stating(version: Option<&str>, mut file: Value) -> Sdfg {
    file["dace_version"] = version.into();
    load(&file).unwrap()
}

fn detected(version: Option<&str>, file: &Value) -> Option<Dialect> {
    stating(version, file.clone()).dialect
}

#[test]
fn the_spelling_of_symbols_counts_for_more_than_the_version() {
    let new = file("N", "a[1:N]", "N");
    let old: Value = serde_json::from_str(&new.to_string().replace('$', "")).unwrap();
    for version in [None, Some("1.0.2"), Some("2.0.0b2"), Some("unknown")] {
        assert_eq!((detected(version, &old), detected(version, &new)), (Some(V1), Some(V2)), "{version:?}");
    }
    assert_eq!(detected(Some("2.0.0a4"), &new), Some(V1), "the previews still pass windows");
}

#[test]
fn a_window_shows_the_old_convention() {
    for window in [file("8", "a[2:6]", "4"), file("8, 8", "a[3, :]", "8")] {
        assert_eq!((detected(None, &window), detected(Some("2.0.0"), &window)), (Some(V1), Some(V1)));
    }
}

#[test]
fn the_version_settles_what_the_content_leaves_open() {
    let open = file("8", "a[2:6]", "8");
    let versions = [Some("0.16.1"), Some("2.0.0b2"), None];
    assert_eq!(versions.map(|version| detected(version, &open)), [Some(V1), Some(V2), None]);
}

#[test]
fn the_user_is_asked_only_where_it_changes_the_result() {
    let open = stating(None, file("8", "a[2:6]", "8"));
    insta::assert_snapshot!(check(open.clone(), None).unwrap_err());
    assert_eq!(check(open.clone(), Some(V1)).unwrap().dialect(), V1);
    assert!(!write(&open).contains("dace_version"), "saving must not settle it");
    assert!(check(stating(None, file("8", "a[0:6]", "8")), None).is_ok());
}
