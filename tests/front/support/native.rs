//! Graphs of one C++ tasklet, with which tests see exactly what the generated function is given.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::Sandbox;

/// A graph under construction. In its code, the argument `x` is called `_x`.
pub struct Native(pub Value);

impl Native {
    pub fn new(code: &str) -> Self {
        let tasklet = json!({"type": "Tasklet", "id": 0, "attributes": {"label": "body",
            "code": {"string_data": code, "language": "CPP"}, "in_connectors": {}, "out_connectors": {}}});
        let state = json!({"type": "SDFGState", "label": "only", "id": 0, "nodes": [tasklet], "edges": []});
        Self(json!({"type": "SDFG", "dace_version": "2.0.0", "nodes": [state], "edges": [],
            "attributes": {"name": "native", "_arrays": {}, "symbols": {}}}))
    }

    /// Sets the graph's `global_code`, `init_code` or `exit_code`.
    pub fn with_code(mut self, key: &str, code: &str) -> Self {
        self.0["attributes"][key] = json!({"frame": {"string_data": code, "language": "CPP"}});
        self
    }

    pub fn symbols(mut self, names: &[&str]) -> Self {
        names.iter().for_each(|name| self.0["attributes"]["symbols"][name] = "int32".into());
        self
    }

    pub fn scalar(self, name: &str, dtype: &str) -> Self {
        self.argument(name, "Scalar", json!({"dtype": dtype, "shape": ["1"]}))
    }

    pub fn array(self, name: &str, dtype: &str, shape: &[&str]) -> Self {
        self.argument(name, "Array", json!({"dtype": dtype, "shape": shape}))
    }

    /// Adds a container of any description. The tasklet writes arrays, and reads everything else.
    pub fn argument(mut self, name: &str, class: &str, attributes: Value) -> Self {
        let range = |size: &Value| json!({"start": "0", "end": format!("{} - 1", size.as_str().unwrap()), "step": "1"});
        let ranges: Vec<_> = attributes["shape"].as_array().unwrap().iter().map(range).collect();
        let memlet = json!({"data": {"type": "Memlet", "attributes": {"data": name, "subset": {"type": "Range", "ranges": ranges}}}});
        self.0["attributes"]["_arrays"][name] = json!({"type": class, "attributes": attributes});

        let (state, connector) = (&mut self.0["nodes"][0], format!("_{name}"));
        let id = state["nodes"].as_array().unwrap().len();
        state["nodes"]
            .as_array_mut()
            .unwrap()
            .push(json!({"type": "AccessNode", "id": id, "attributes": {"data": name}}));
        let (side, edge) = match class {
            "Array" => (
                "out_connectors",
                json!({"src": "0", "src_connector": connector, "dst": id.to_string(), "attributes": memlet}),
            ),
            _ => (
                "in_connectors",
                json!({"src": id.to_string(), "dst": "0", "dst_connector": connector, "attributes": memlet}),
            ),
        };
        state["nodes"][0]["attributes"][side][&connector] = Value::Null;
        state["edges"].as_array_mut().unwrap().push(edge);
        self
    }

    pub fn save(&self, sandbox: &Sandbox) -> PathBuf {
        sandbox.write("native.sdfg", self.0.to_string())
    }
}

/// `y[i] += a * x[i] + k`, with a float32 `a` and an int8 `k`.
pub fn axpy() -> Native {
    let graph = Native::new("for (int i = 0; i < N; ++i) _y[i] += _a * _x[i] + _k;").symbols(&["N", "UNUSED"]);
    graph.array("x", "float64", &["N"]).array("y", "float64", &["N"]).scalar("a", "float32").scalar("k", "int8")
}
