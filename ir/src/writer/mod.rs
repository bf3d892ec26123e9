//! Writes a graph as DaCe's JSON.

mod control;
mod data;
mod dataflow;

use serde_json::{Map, Value, json};

use crate::dialect;
use crate::patch::META;
use crate::{Code, Dialect, Meta, Sdfg, Statement, Support};

/// The values that DaCe takes in the `instrument` field of a graph, a state, a scope or a code node.
const DACE_MARKS: &[&str] = &["Timer", "PAPI_Counters", "LIKWID_CPU", "LIKWID_GPU", "GPU_Events", "GPU_TX_MARKERS"];

/// The text of an `.sdfg` file that DaCe 2.0 loads, and that [`read`](crate::read) turns into the same graph.
///
/// A graph in the [`Dialect::V1`] convention is written for DaCe 1.0, since its nested graphs mean something else
/// to DaCe 2.0. Only what the graph's types hold is written; to mark a file and keep the rest of it, use
/// [`patch`](crate::patch). A mark that DaCe's one `instrument` field cannot hold goes in `_meta_flowprobe`.
///
/// ```
/// use flowprobe_ir::{GraphBuilder, Type, read, write};
///
/// let mut graph = GraphBuilder::new("clear");
/// graph.array("x", Type::Float64, "N");
/// graph.state("only", |state| {
///     state.mapped_tasklet("zero", "i=0:N", &[], "out = 0", &[("out", "x[i]")]);
/// });
/// let text = write(&graph.build()?);
/// assert_eq!(write(&read(&text, &|_| unreachable!())?), text);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn write(sdfg: &Sdfg) -> String {
    // No version is stated where that would settle what the graph's origin left open.
    let dialect = sdfg.dialect.or_else(|| dialect::first_ambiguity(sdfg).is_none().then_some(Dialect::V2));
    let mut root = Writer { sdfg, dialect: dialect.unwrap_or(Dialect::V2) }.sdfg();
    match dialect {
        Some(Dialect::V1) => root["dace_version"] = "1.0.2".into(),
        Some(Dialect::V2) => root["dace_version"] = "2.0.0".into(),
        None => {}
    }
    format!("{root:#}\n")
}

/// Writes the parts of one graph.
#[derive(Clone, Copy)]
struct Writer<'g> {
    sdfg: &'g Sdfg,
    dialect: Dialect,
}

/// A JSON object under construction. Unlike `json!`, it moves its members rather than copying them.
#[derive(Default)]
struct Object(Map<String, Value>);

impl Object {
    fn of_type(class: &str) -> Object {
        Object::default().with("type", class)
    }

    fn with(mut self, key: &str, value: impl Into<Value>) -> Object {
        self.0.insert(key.to_owned(), value.into());
        self
    }

    /// Leaves out what is at its default, as DaCe does.
    fn with_some(self, key: &str, value: Option<impl Into<Value>>) -> Object {
        match value {
            Some(value) => self.with(key, value),
            None => self,
        }
    }

    fn with_flag(self, key: &str, flag: bool) -> Object {
        self.with_some(key, flag.then_some(true))
    }

    /// Adds the marks, the first in DaCe's own field if it is among `dace_marks`.
    fn with_marks(self, meta: &Meta, dace_marks: &[&str]) -> Object {
        let marks: Vec<&str> = meta.marks.iter().map(|mark| mark.as_str()).collect();
        let (field, rest) = marks.split_at(usize::from(marks.first().is_some_and(|mark| dace_marks.contains(mark))));
        self.with_some("instrument", field.first().copied())
            .with_some(META, (!rest.is_empty()).then(|| json!({ "providers": rest })))
    }

    fn with_source(self, meta: &Meta) -> Object {
        let info = meta.source.as_ref().map(|at| {
            json!({
                "type": "DebugInfo", "filename": at.file.as_str(),
                "start_line": at.line, "end_line": at.line, "start_column": 0, "end_column": 0,
            })
        });
        self.with_some("debuginfo", info)
    }
}

impl From<Object> for Value {
    fn from(object: Object) -> Value {
        Value::Object(object.0)
    }
}

impl<K: AsRef<str>> FromIterator<(K, Value)> for Object {
    fn from_iter<I: IntoIterator<Item = (K, Value)>>(members: I) -> Object {
        Object(members.into_iter().map(|(key, value)| (key.as_ref().to_owned(), value)).collect())
    }
}

impl Writer<'_> {
    fn sdfg(self) -> Value {
        let sdfg = self.sdfg;
        let support = |part: fn(&Support) -> &String| {
            let gpu = Some(part(&sdfg.gpu_support)).filter(|code| !code.is_empty());
            Object::default().with("frame", cpp(part(&sdfg.support))).with_some("cuda", gpu.map(|code| cpp(code)))
        };
        let constants = sdfg.constants.iter().map(|(name, constant)| (name, self.constant(constant)));
        let regions_flag = match self.dialect {
            Dialect::V1 => "using_experimental_blocks",
            Dialect::V2 => "using_explicit_control_flow",
        };
        let attributes = Object::default()
            .with("name", sdfg.name().as_str())
            .with("_arrays", Object::from_iter(sdfg.data.iter().map(|(name, each)| (name, self.data(each)))))
            .with("symbols", Object::from_iter(sdfg.symbols.iter().map(|(name, ty)| (name, data::dtype(ty)))))
            .with("constants_prop", Object::from_iter(constants))
            .with("global_code", support(|support| &support.global))
            .with("init_code", support(|support| &support.init))
            .with("exit_code", support(|support| &support.exit))
            .with_flag(regions_flag, sdfg.body.graph.nodes().any(|(_, block)| !control::is_state(block)))
            .with_marks(&sdfg.meta, DACE_MARKS)
            .with_source(&sdfg.meta);
        let head = Object::of_type("SDFG").with("attributes", attributes).with("label", "").with("id", Value::Null);
        self.region(head, &sdfg.body).into()
    }
}

fn cpp(text: &str) -> Value {
    json!({ "string_data": text, "language": "CPP" })
}

fn python(text: impl ToString) -> Value {
    json!({ "string_data": text.to_string(), "language": "Python" })
}

fn statements(list: &[Statement]) -> Value {
    python(list.iter().map(Statement::to_string).collect::<Vec<_>>().join("\n"))
}

fn code(code: &Code) -> Value {
    match code {
        Code::Python(list) => statements(list),
        Code::Cpp(text) => cpp(text),
    }
}
