//! Adds marks to a graph's JSON text. Every other byte stays as it was, so nothing that we do not model is lost.
//!
//! A mark goes in DaCe's `instrument` field where that is free and DaCe knows the value. All others go in
//! `"_meta_flowprobe": {"providers": [...]}`, which DaCe ignores.
//!
//! ```
//! use flowprobe_ir::patch::{Mark, Step, add_marks};
//! use flowprobe_ir::{BlockId, GraphBuilder, read, write};
//!
//! let mut graph = GraphBuilder::new("idle");
//! graph.state("only", |_| {});
//! let on_the_state = Mark { path: vec![Step::Child(0)], text: "energy".into(), is_dace_value: false };
//! let marked = add_marks(&write(&graph.build()?), &[on_the_state])?;
//! assert_eq!(read(&marked, &|_| unreachable!())?.body.graph[BlockId(0)].meta.marks, ["energy"]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod outline;

use std::ops::Range;

use indexmap::IndexMap;
use outline::Value;

use crate::{Result, refuse};

/// The attribute for the marks that DaCe's own field cannot hold.
pub(crate) const META: &str = "_meta_flowprobe";

/// One step from an element to one directly inside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// The block of a region, or the node of a state, with this id.
    Child(u32),
    /// The branch of a conditional at this position.
    Branch(usize),
    /// The graph of a nested-graph node.
    Graph,
}

/// A mark to add.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mark {
    /// The way from the root graph to the element.
    pub path: Vec<Step>,
    /// The provider, as DaCe spells it (`Timer`) or as a selection (`memory=*`).
    pub text: String,
    /// Whether DaCe loads this value from this element's `instrument` field.
    pub is_dace_value: bool,
}

/// `text`, which [`read`](crate::read) has accepted, with `marks` added. Marks that are there already are not repeated.
///
/// ```
/// use flowprobe_ir::patch::{Mark, add_marks};
///
/// let mark = Mark { path: Vec::new(), text: "Timer".into(), is_dace_value: true };
/// let patched = add_marks(r#"{"type": "SDFG", "attributes": {"name": "g"}}"#, &[mark]).unwrap();
/// assert_eq!(patched, r#"{"type": "SDFG", "attributes": {"instrument": "Timer", "name": "g"}}"#);
/// ```
///
/// # Errors
///
/// A path leads to no element of this text, as it does when it enters a nested graph that has a file of its own.
pub fn add_marks(text: &str, marks: &[Mark]) -> Result<String> {
    let root = outline::of(text)?;
    let mut elements: IndexMap<usize, (&Value<'_>, Vec<&Mark>)> = IndexMap::new();
    for mark in marks {
        let Some(element) = follow(&root, &mark.path) else {
            refuse!("a selected element is in a nested graph that has a file of its own";
                help: "instrument that file, and leave its elements out here with `=GLOB`");
        };
        elements.entry(element.span.start).or_insert((element, Vec::new())).1.push(mark);
    }
    let mut edits: Vec<_> = elements.values().flat_map(|(element, marks)| edits_for(text, element, marks)).collect();
    edits.sort_by_key(|(span, _)| span.start);

    let (mut patched, mut copied) = (String::with_capacity(text.len() + 64 * marks.len()), 0);
    for (span, new) in edits {
        patched.extend([&text[copied..span.start], &new]);
        copied = span.end;
    }
    Ok(patched + &text[copied..])
}

fn follow<'v, 't>(root: &'v Value<'t>, path: &[Step]) -> Option<&'v Value<'t>> {
    let (mut element, mut steps) = (root, path.iter());
    while let Some(step) = steps.next() {
        element = match *step {
            Step::Child(id) => child(element.get("nodes")?.items(), id)?,
            Step::Graph => element.get("attributes")?.get("sdfg").filter(|graph| graph.is_object())?,
            Step::Branch(index) => {
                let branch = element.get("branches")?.items().get(index)?.items().get(1)?;
                // The reader puts a branch that is itself a loop in a region of its own.
                if branch.get("type").is_some_and(|class| class.token() == "LoopRegion") {
                    steps.next();
                }
                branch
            }
        };
    }
    Some(element)
}

/// The child that the reader calls `id`. It sorts them by their ids, with those that have none first.
fn child<'v, 't>(children: &'v [Value<'t>], id: u32) -> Option<&'v Value<'t>> {
    let own_id = |child: &&Value<'_>| child.get("id")?.token().parse::<u32>().ok();
    children.get(id as usize).filter(|child| own_id(child) == Some(id)).or_else(|| {
        let mut sorted: Vec<_> = children.iter().collect();
        sorted.sort_by_key(own_id);
        sorted.get(id as usize).copied()
    })
}

type Edit = (Range<usize>, String);

fn edits_for(text: &str, element: &Value<'_>, marks: &[&Mark]) -> Vec<Edit> {
    let attributes = element.get("attributes").filter(|attributes| attributes.is_object());
    let member = |key| attributes.and_then(|attributes| attributes.get(key));
    let field = member("instrument").and_then(|value| value.token().rsplit('.').next());
    let mut field = field.filter(|value| !["No_Instrumentation", "Undefined", "null"].contains(value));
    let meta = member(META).and_then(|value| serde_json::from_str(&text[value.span.clone()]).ok());
    let mut meta: serde_json::Map<_, _> = meta.unwrap_or_default();
    let mut providers = meta.get("providers").and_then(|list| list.as_array()).cloned().unwrap_or_default();

    let (listed, mut changes) = (providers.len(), Vec::new());
    for Mark { text, is_dace_value, .. } in marks {
        if field == Some(text) || providers.iter().any(|known| known == text) {
            continue;
        } else if *is_dace_value && field.is_none() {
            field = Some(text);
            changes.push(("instrument", serde_json::Value::from(text.as_str()).to_string()));
        } else {
            providers.push(text.as_str().into());
        }
    }
    if providers.len() > listed {
        meta.insert("providers".into(), providers.into());
        changes.push((META, serde_json::Value::Object(meta).to_string()));
    }
    match attributes {
        Some(attributes) => set_members(text, attributes, changes),
        None => set_members(text, element, vec![("attributes", format!("{{{}}}", spelled(&changes).join(", ")))]),
    }
}

fn spelled(members: &[(&str, String)]) -> Vec<String> {
    members.iter().map(|(key, value)| format!("\"{key}\": {value}")).collect()
}

/// Replaces the values of those `members` that `object` has, and puts the others first, indented like the rest.
fn set_members(text: &str, object: &Value<'_>, members: Vec<(&str, String)>) -> Vec<Edit> {
    let (old, new): (Vec<_>, Vec<_>) = members.into_iter().partition(|(key, _)| object.get(key).is_some());
    let mut edits: Vec<_> =
        old.into_iter().filter_map(|(key, value)| Some((object.get(key)?.span.clone(), value))).collect();
    if !new.is_empty() {
        let inside = &text[object.span.start + 1..];
        let (indent, rest) = inside.split_at(inside.len() - inside.trim_ascii_start().len());
        let separator = format!(",{}", if indent.is_empty() { " " } else { indent });
        let at = object.span.start + 1 + indent.len();
        edits.push((at..at, spelled(&new).join(&separator) + if rest.starts_with('}') { "" } else { &separator }));
    }
    edits
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patch(text: &str, path: &[Step], marks: &[(&str, bool)]) -> String {
        let mark =
            |&(text, is_dace_value): &(&str, bool)| Mark { path: path.to_vec(), text: text.into(), is_dace_value };
        add_marks(text, &marks.iter().map(mark).collect::<Vec<_>>()).unwrap()
    }

    #[test]
    fn a_taken_field_is_kept_and_nothing_is_repeated() {
        let text = r#"{"attributes": {"instrument": "Timer", "x": NaN, "_meta_flowprobe": {"later": 1}}}"#;
        let marks = [("Timer", true), ("PAPI_Counters", true), ("memory", false), ("memory", false)];
        let patched = patch(text, &[], &marks);
        let meta = r#"{"later":1,"providers":["PAPI_Counters","memory"]}"#;
        assert_eq!(patched, text.replace(r#"{"later": 1}"#, meta));
        assert_eq!(patch(&patched, &[], &marks), patched);
    }

    #[test]
    fn elements_are_found_by_id_and_get_attributes_if_they_lack_them() {
        let text = r#"{"nodes": [{"id": 1, "branches": [[null, {"label": "}\"\\"}]]}, {"id": 0, "attributes": {}}]}"#;
        let timer = [("Timer", true)];
        assert_eq!(patch(text, &[Step::Child(0)], &timer), text.replace("{}", r#"{"instrument": "Timer"}"#));
        let unnumbered = text.replace(r#""id": 0"#, r#""id": null"#);
        assert_eq!(
            patch(&unnumbered, &[Step::Child(0)], &timer),
            unnumbered.replace("{}", r#"{"instrument": "Timer"}"#)
        );
        let expected = text.replace(r#""label""#, r#""attributes": {"instrument": "Timer"}, "label""#);
        assert_eq!(patch(text, &[Step::Child(1), Step::Branch(0)], &timer), expected);
    }

    #[test]
    fn a_free_field_is_replaced_and_indentation_is_followed() {
        let text = "{\"attributes\": {\r\n  \"instrument\": \"No_Instrumentation\"\r\n}}";
        let expected = "{\"attributes\": {\r\n  \"_meta_flowprobe\": {\"providers\":[\"energy\"]},\r\n  \"instrument\": \"Timer\"\r\n}}";
        assert_eq!(patch(text, &[], &[("energy", false), ("Timer", true)]), expected);
    }
}
