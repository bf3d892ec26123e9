//! Reads DaCe's JSON, from version 0.14 to 2.0. Nothing outside this module sees the file's shape.

mod control;
mod data;
mod dataflow;
mod json;
mod scan;
mod sources;

use std::cell::RefCell;
use std::sync::Arc;

use indexmap::IndexMap;
use json::{Json, malformed};
use rustc_hash::FxHashMap;
pub use scan::MAX_JSON_DEPTH;

use crate::dialect::{self, Evidence};
use crate::patch::META;
use crate::{
    Code, Diagnostic, Expr, Lambda, Meta, Name, Result, Sdfg, SourcePosition, Statement, Support, Within,
    parse_expression, parse_lambda, parse_statements, refuse,
};

/// Gives the text of a nested graph that is stored in a file of its own.
pub type Loader<'l> = &'l dyn Fn(&str) -> Result<String>;

/// How many files deep graphs may refer to each other.
const MAX_FILE_DEPTH: usize = 16;

/// Reads a graph from the text of an `.sdfg` file. `load` is given the path of each nested graph stored apart.
///
/// The graph is not validated; that is for [`check`](crate::check()). Reading recurses as deep as the file nests, so
/// give it a large stack if the file is someone else's.
///
/// # Errors
///
/// The text is not the JSON of a graph, is past a limit, or holds an element that is malformed or not supported; or
/// `load` fails.
///
/// ```
/// use flowprobe_ir::{Diagnostic, read};
///
/// let no_files = |path: &str| Err(Diagnostic::new(format!("cannot open {path}")));
/// let sdfg = read(r#"{"type": "SDFG", "attributes": {"name": "idle"}}"#, &no_files)?;
/// assert_eq!(sdfg.name(), "idle");
/// assert!(read(r#"{"type": "SDFG", "attri"#, &no_files).unwrap_err().problem.contains("cut short"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn read(text: &str, load: Loader<'_>) -> Result<Sdfg> {
    read_with_sources(text, load).map(|(sdfg, _)| sdfg)
}

/// [`read`], which also gives the path of each of the user's files that source positions name, after that name.
///
/// # Errors
///
/// As for [`read`].
pub fn read_with_sources(text: &str, load: Loader<'_>) -> Result<(Sdfg, Vec<(Name, String)>)> {
    let mut reader = Reader {
        load,
        file_depth: 0,
        source_files: Vec::new(),
        sources: RefCell::default(),
        regions: 0,
        evidence: Evidence::default(),
        expressions: FxHashMap::default(),
        statements: FxHashMap::default(),
        lambdas: FxHashMap::default(),
    };
    let mut sdfg = reader.file(text)?;
    sdfg.dialect = dialect::detect(&sdfg, &reader.evidence);
    Ok((sdfg, reader.sources.into_inner().into_paths()))
}

struct Reader<'l> {
    load: Loader<'l>,
    file_depth: usize,
    /// Those that the file which is being read lists.
    source_files: Vec<Option<Name>>,
    sources: RefCell<sources::SourceFiles>,
    /// Numbers the regions of files that do not.
    regions: u32,
    evidence: Evidence,
    // The same few texts occur thousands of times, so each is parsed once.
    expressions: FxHashMap<Box<str>, Expr>,
    statements: FxHashMap<Box<str>, Arc<[Statement]>>,
    lambdas: FxHashMap<Box<str>, Arc<Lambda>>,
}

fn cached<T: Clone>(
    cache: &mut FxHashMap<Box<str>, T>,
    text: &str,
    parse: impl FnOnce(&str) -> Result<T>,
) -> Result<T> {
    if let Some(known) = cache.get(text) {
        return Ok(known.clone());
    }
    let parsed = parse(text)?;
    cache.insert(text.into(), parsed.clone());
    Ok(parsed)
}

fn not_json(error: &serde_json::Error) -> Diagnostic {
    if error.is_eof() {
        Diagnostic::new(format!("the file is cut short: {error}")).help("copy or save it again")
    } else if error.is_data() {
        Diagnostic::new(format!("the file is past a limit: {error}")).help("inline some of the nested graphs")
    } else {
        Diagnostic::new(format!("the file is not JSON: {error}")).help("give a graph saved by DaCe's `sdfg.save(path)`")
    }
}

impl Reader<'_> {
    fn file(&mut self, text: &str) -> Result<Sdfg> {
        match scan::parse(text) {
            Ok(root) => self.root(&root),
            Err(error) => match scan::with_quoted_specials(text) {
                Some(text) => self.root(&scan::parse(&text).map_err(|error| not_json(&error))?),
                None => Err(not_json(&error)),
            },
        }
    }

    fn root(&mut self, root: &Json) -> Result<Sdfg> {
        if !root.any(&["traceEvents", "regions", "format"]).is_null() {
            refuse!("the file is a report, not a graph"; help: "show reports with `flowprobe report`");
        }
        if root.get("type").as_str() != Some("SDFG") {
            refuse!("the file is JSON, but not an SDFG"; help: "give a graph saved by DaCe's `sdfg.save(path)`");
        }
        if self.file_depth == 0 {
            self.evidence.version = root.get("dace_version").as_str().map(str::to_owned);
            self.evidence.old_region_flag = !root.get("attributes").get("using_experimental_blocks").is_null();
        }
        let files = root.list("source_files")?.iter().map(|path| self.sources.get_mut().name(path.as_str()?)).collect();
        let outer_files = std::mem::replace(&mut self.source_files, files);
        let sdfg = self.sdfg(root);
        self.source_files = outer_files;
        sdfg
    }

    fn external_sdfg(&mut self, path: &str) -> Result<Sdfg> {
        if self.file_depth == MAX_FILE_DEPTH {
            refuse!("graph files refer to each other more than {MAX_FILE_DEPTH} deep"; help: "remove the cycle");
        }
        self.file_depth += 1;
        let sdfg = (self.load)(path).and_then(|text| self.file(&text)).within(|| format!("file {path:?}"));
        self.file_depth -= 1;
        sdfg
    }

    fn sdfg(&mut self, json: &Json) -> Result<Sdfg> {
        let mut meta = self.meta(json);
        meta.label = json.get("attributes").text("name")?.into();
        let place = format!("sdfg {:?}", meta.label);
        self.sdfg_content(json, meta).within(|| place)
    }

    fn sdfg_content(&mut self, json: &Json, meta: Meta) -> Result<Sdfg> {
        let attributes = json.get("attributes");
        let mut sdfg = Sdfg { meta, ..Sdfg::default() };
        for (name, data) in attributes.entries("_arrays")? {
            if !data.is_null() {
                sdfg.data.insert(name.into(), self.data(data).within(|| format!("container {name:?}"))?);
            }
        }
        for (name, ty) in attributes.entries("symbols")? {
            sdfg.symbols.insert(name.into(), self.dtype(ty).within(|| format!("symbol {name:?}"))?);
        }
        for (name, pair) in attributes.entries("constants_prop")? {
            sdfg.constants.insert(name.into(), self.constant(pair).within(|| format!("constant {name:?}"))?);
        }
        sdfg.support = graph_support(attributes, &["frame", "null"])?;
        sdfg.gpu_support = graph_support(attributes, &["cuda", "hip"])?;
        sdfg.body = self.region(json)?;
        Ok(sdfg)
    }

    fn meta(&self, json: &Json) -> Meta {
        let attributes = json.get("attributes");
        let label = [attributes.get("label"), json.get("label")].iter().find_map(|label| label.as_str());
        let own = attributes.get(META).list("providers").unwrap_or_default();
        let mut marks: Vec<Name> = Vec::new();
        for mark in std::iter::once(attributes.get("instrument")).chain(own).filter_map(mark) {
            if !marks.contains(&mark) {
                marks.push(mark);
            }
        }
        Meta { label: label.unwrap_or_default().into(), marks, source: self.source(attributes.get("debuginfo")) }
    }

    fn source(&self, info: &Json) -> Option<SourcePosition> {
        let line = info.get("start_line").as_count().filter(|line| *line > 0)?;
        let file = match info.get("filename").as_str() {
            Some(path) => self.sources.borrow_mut().name(path),
            None => self.source_files.get(info.get("file_index").as_count()? as usize)?.clone(),
        };
        Some(SourcePosition { file: file?, line })
    }

    /// A size, an index or a mapped symbol.
    fn symbolic(&mut self, json: &Json) -> Result<Expr> {
        match json {
            Json::Text(text) => {
                let expr = self.expression(text)?;
                if !matches!(expr, Expr::Int(_)) {
                    self.evidence.note_symbolic(text, &expr);
                }
                Ok(expr)
            }
            Json::Int(value) => Ok((*value).into()),
            Json::Large(value) => Ok(Expr::Int((*value).into())),
            Json::Float(value) => Ok(Expr::Float(*value)),
            Json::Bool(value) => Ok(Expr::Bool(*value)),
            _ if !json.get("main").is_null() => self.symbolic(json.get("main")),
            _ => refuse!("an expression is missing or is not a string"; help: "save the graph again with DaCe"),
        }
    }

    fn symbolic_list(&mut self, items: &[Json]) -> Result<Vec<Expr>> {
        items.iter().map(|item| self.symbolic(item)).collect()
    }

    fn symbolic_map(&mut self, json: &Json, key: &str) -> Result<IndexMap<Name, Expr>> {
        json.entries(key)?.into_iter().map(|(name, value)| Ok((name.into(), self.symbolic(value)?))).collect()
    }

    fn expression(&mut self, text: &str) -> Result<Expr> {
        match text.as_bytes() {
            [digit @ b'0'..=b'9'] => Ok(Expr::Int((digit - b'0').into())),
            _ => cached(&mut self.expressions, text, parse_expression),
        }
    }

    fn lambda(&mut self, text: &str) -> Result<Arc<Lambda>> {
        cached(&mut self.lambdas, text, |text| parse_lambda(text).map(Arc::new))
    }

    fn code(&mut self, json: &Json) -> Result<Code> {
        let text = code_text(json);
        match json.get("language").as_str().map_or("Python", |name| name.trim_start_matches("Language.")) {
            "Python" => {
                let parse = |text: &str| Ok(self.sources.get_mut().rename_in(parse_statements(text)?).into());
                cached(&mut self.statements, text, parse).map(Code::Python)
            }
            "CPP" => Ok(Code::Cpp(text.into())),
            other => refuse!("code in {other} is not supported"; help: "write it in Python or C++"),
        }
    }

    /// A condition, or nothing if it is absent or always holds.
    fn condition(&mut self, json: &Json) -> Result<Option<Expr>> {
        match code_text(json).trim() {
            "" | "1" | "True" | "true" => Ok(None),
            text if json.get("language").as_str() == Some("CPP") => {
                let python = text.replace("&&", " and ").replace("||", " or ").replace("->", ".");
                self.expression(python.trim_end_matches(';')).map(Some).map_err(|_| {
                    Diagnostic::new(format!("the C++ condition `{text}` is not supported")).help("write it in Python")
                })
            }
            text => self.expression(text).map(Some),
        }
    }
}

fn mark(json: &Json) -> Option<Name> {
    let name = json.as_str()?;
    let name =
        name.strip_prefix("InstrumentationType.").or(name.strip_prefix("DataInstrumentationType.")).unwrap_or(name);
    (name != "No_Instrumentation" && name != "Undefined").then(|| name.into())
}

fn code_text<'j>(json: &'j Json) -> &'j str {
    json.as_str().or(json.get("string_data").as_str()).unwrap_or_default()
}

fn graph_support(attributes: &Json, targets: &[&str]) -> Result<Support> {
    let text = |key| -> Result<String> {
        let entries = attributes.entries(key)?;
        let chosen = entries.iter().filter(|(target, _)| targets.contains(target)).map(|(_, code)| code_text(code));
        Ok(chosen.filter(|code| !code.trim().is_empty()).collect::<Vec<_>>().join("\n"))
    };
    Ok(Support {
        global: text("global_code")?,
        init: text("init_code")?,
        exit: text("exit_code")?,
        state_fields: Vec::new(),
    })
}

/// Checks that each element's `id` is its place in the list, which is what edges refer to.
fn numbered<'j, 't>(json: &'j Json<'t>) -> Result<Vec<&'j Json<'t>>> {
    let mut nodes: Vec<&Json> = json.list("nodes")?.iter().collect();
    nodes.sort_by_key(|node| node.get("id").as_count());
    let misplaced = |(place, node): (usize, &&Json)| node.get("id").as_count().is_some_and(|id| id as usize != place);
    if nodes.iter().enumerate().any(misplaced) {
        return Err(malformed("id", "a node's place in its list"));
    }
    Ok(nodes)
}

/// The two ends of an edge.
fn ends(edge: &Json) -> Result<[u32; 2]> {
    let end = |key| edge.get(key).as_count().ok_or_else(|| malformed(key, "a node's id"));
    Ok([end("src")?, end("dst")?])
}

fn dangling([src, dst]: [u32; 2]) -> Diagnostic {
    Diagnostic::new(format!("an edge joins nodes {src} and {dst}, but there are fewer nodes"))
        .help("save the graph again with DaCe")
}
