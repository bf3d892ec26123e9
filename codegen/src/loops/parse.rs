//! Reads the text form, so that a test can hand a pass exactly the loops that it is about.
//!
//! It takes the statements that come before `host` in the pipeline, and panics on anything else.

use std::rc::Rc;

use flowprobe_ir::{BinaryOp, Expr as Syntax, Meta, Name, Storage, Type, UnaryOp, parse_expression};
use rustc_hash::FxHashMap;

use super::text::word;
use super::{
    Allocate, Axis, Binary, Binding, Buffer, Combine, Conduct, Copy, Expr, For, Foreign, LabelId, Map, Op, Parallel,
    Program, Reach, Sharing, Site, Spread, Stmt, Unary, Update, VarId, Window, class,
};
use crate::api::Signature;
use crate::reduction::Reduction;
use crate::site::{Element, SiteKind};

/// `buffer` lines, then `call(...)` with its body. Lines that start with `#` are left out.
pub fn program(text: &str) -> Program {
    let (arguments, init_arguments, workspaces, constants) = Default::default();
    let program = Program::new(Signature { name: "test".into(), arguments, init_arguments, workspaces, constants });
    let mut lines: Vec<_> = text.lines().map(|line| (line.len() - line.trim_start().len(), line.trim())).collect();
    lines.retain(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    lines.reverse();
    let mut parser = Parser { program, lines, vars: FxHashMap::default(), buffers: FxHashMap::default() };
    while let Some(buffer) = parser.take(0, "buffer ") {
        parser.buffers.extend([split(buffer, ": ")]);
    }
    let parameters = parser.take(0, "call(").expect("a call").trim_end_matches(')');
    for parameter in items(parameters) {
        let var = parser.declare(parameter);
        parser.program.call.parameters.push(var);
    }
    let names: Vec<Name> =
        parser.program.call.parameters.iter().map(|var| parser.program.vars[*var].name.clone()).collect();
    for name in names {
        let buffer = parser.buffers.contains_key(&*name).then(|| parser.buffer(&name));
        parser.program.arguments.extend(buffer);
    }
    parser.program.call.body = vec![parser.site(SiteKind::Sdfg, "test", 2)];
    assert!(parser.lines.is_empty(), "badly indented: {:?}", parser.lines.last());
    parser.program
}

struct Parser<'t> {
    program: Program,
    /// Those still to read, last first, with their indentation.
    lines: Vec<(usize, &'t str)>,
    vars: FxHashMap<&'t str, VarId>,
    /// Each is read where it is used, since it may depend on the variables there.
    buffers: FxHashMap<&'t str, &'t str>,
}

fn split<'t>(text: &'t str, at: &str) -> (&'t str, &'t str) {
    text.split_once(at).unwrap_or_else(|| panic!("no {at:?} in {text:?}"))
}

/// The parts between the commas that are outside any brackets.
fn items(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let is_separator = move |letter: char| {
        depth += i32::from("([".contains(letter)) - i32::from(")]".contains(letter));
        letter == ',' && depth == 0
    };
    text.split(is_separator).map(str::trim).filter(|item| !item.is_empty())
}

/// What follows `| name` in a line.
fn clause<'t>(line: &'t str, name: &str) -> Option<&'t str> {
    line.split(" | ").skip(1).find_map(|clause| clause.strip_prefix(name)).map(str::trim)
}

fn head(line: &str) -> &str {
    line.split(" | ").next().unwrap_or(line)
}

fn ty(text: &str) -> Type {
    match text.strip_prefix("pointer to ") {
        Some(pointee) => ty(pointee).pointer(),
        None => Type::named(text).unwrap_or_else(|| Type::Opaque(text.into())),
    }
}

impl<'t> Parser<'t> {
    /// The rest of the next line, if it is at `depth` and starts with `start`.
    fn take(&mut self, depth: usize, start: &str) -> Option<&'t str> {
        self.lines.pop_if(|(own, line)| *own == depth && line.starts_with(start)).map(|(_, line)| &line[start.len()..])
    }

    fn list(&mut self, depth: usize) -> Vec<Stmt> {
        std::iter::from_fn(|| self.take(depth, "").map(|line| self.statement(line, depth))).collect()
    }

    fn site(&mut self, kind: SiteKind, label: &str, depth: usize) -> Stmt {
        let meta = Meta { label: label.into(), ..Meta::default() };
        let site = self.program.sites.add(Site::new(kind, "", meta, "test".into(), Element::default()));
        Stmt::Site(site, self.list(depth))
    }

    fn declare(&mut self, declarator: &'t str) -> VarId {
        let mut parts = declarator.split(" @");
        let (name, spelled) = split(parts.next().unwrap_or_default(), ": ");
        let (spelled, length) = spelled.split_once('[').unwrap_or((spelled, ""));
        let id = self.program.vars.add(name, ty(spelled));
        let var = &mut self.program.vars[id];
        (var.length, var.reach) = (length.trim_end_matches(']').parse().ok(), Reach::Own);
        for mark in parts {
            match mark {
                "argument" => var.reach = Reach::Argument,
                "open" => var.reach = Reach::Open,
                "exposed" => var.reach = Reach::Exposed,
                "scratch" => var.is_scratch = true,
                storage => var.storage = Storage::named(storage),
            }
        }
        self.vars.insert(name, id);
        id
    }

    fn buffer(&self, name: &str) -> Rc<Buffer> {
        let line = self.buffers[name];
        let ((shape, rest), corner) = (split(head(line), "] strides "), clause(line, "to"));
        let ((element, extents), (strides, start)) = (split(shape, "["), split(rest, " at "));
        Rc::new(Buffer {
            start: self.expr(start),
            element: ty(element),
            strides: self.exprs(strides),
            extents: items(extents).map(|extent| (extent != "?").then(|| self.expr(extent))).collect(),
            corner: corner.map(|corner| self.exprs(corner)),
            is_given: clause(line, "view").is_none(),
        })
    }

    fn exprs(&self, text: &str) -> Vec<Expr> {
        items(text).map(|item| self.expr(item)).collect()
    }

    fn expr(&self, text: &str) -> Expr {
        match text.strip_prefix('&') {
            Some(place) => self.expr(place).address(),
            None => self.convert(&parse_expression(text).unwrap_or_else(|problem| panic!("{text:?}: {problem}"))),
        }
    }

    fn convert(&self, syntax: &Syntax) -> Expr {
        let all = |parts: &[Syntax]| parts.iter().map(|part| self.convert(part)).collect::<Vec<_>>();
        match syntax {
            _ if let Some(value) = syntax.as_int() => Expr::Int(value),
            Syntax::Float(value) => Expr::real(*value),
            Syntax::Name(name) => self.program.vars.value(self.vars[&**name]),
            Syntax::Unary(UnaryOp::Negate, operand) => Expr::unary(Unary::Negate, self.convert(operand)),
            Syntax::Binary(op, operands) => {
                Expr::binary(binary(*op), self.convert(&operands[0]), self.convert(&operands[1]))
            }
            Syntax::Index(array, indices) => self.buffer(&array.to_string()).at(all(indices)),
            Syntax::Call(call) => match (&*call.function, &all(&call.arguments)[..]) {
                ("min", [a, b]) => Expr::binary(Binary::Min, a.clone(), b.clone()),
                ("max", [a, b]) => Expr::binary(Binary::Max, a.clone(), b.clone()),
                ("lane", [vector, at]) => vector.clone().lane(at.clone(), Type::Float64),
                ("next", [stream]) => Expr::call("next", Conduct::Memory, Type::Int64, [stream.clone()]),
                ("found", []) => Expr::call("found", Conduct::Pure, Type::Float64.pointer(), []),
                ("barrier", []) => Expr::call("barrier", Conduct::Barrier, Type::Void, []),
                (name, [value]) if let Some(ty) = Type::named(name) => value.clone().cast(&ty),
                (name, arguments) if let Some(name) = name.strip_prefix("builtin.") => {
                    let types = Vec::from_iter(arguments.iter().map(|argument| argument.ty().clone()));
                    let (builtin, ty) = crate::functions::find(name, &types).expect("a built-in function");
                    Expr::apply(Op::Builtin(builtin), ty, arguments.to_vec())
                }
                (name, arguments) if let Some(name) = name.strip_prefix("user.") => {
                    Expr::apply(Op::User(name.into()), Type::Float64, arguments.to_vec())
                }
                (name, arguments) => Expr::call(name, Conduct::Memory, Type::Void, arguments.to_vec()),
            },
            other => panic!("cannot read `{other}`"),
        }
    }

    fn axis(&mut self, text: &'t str, declares: bool) -> Axis {
        let (name, range) = split(text, " in ");
        let bounds: Vec<Expr> = range.split(':').map(|bound| self.expr(bound)).collect();
        if declares {
            self.vars.insert(name, self.program.vars.add(name, Type::Int64));
        }
        let step = bounds.get(2).cloned().unwrap_or(Expr::Int(1));
        Axis { var: self.vars[name], start: bounds[0].clone(), stop: bounds[1].clone(), step }
    }

    fn window(&self, text: &str) -> Window {
        let parts: Vec<&str> = text[1..text.len() - 1].split("; ").collect();
        let part = |name: &str| parts.iter().find_map(|part| part.strip_prefix(name)).map(|list| self.exprs(list));
        let (pointer, corner) = (self.expr(parts[0]), part("to"));
        let dtype = pointer.ty().pointee().expect("a pointer").clone();
        let storage = self.program.vars[pointer.base().expect("memory")].storage.clone();
        let [extents, strides] = ["extents", "strides"].map(|name| part(name).expect(name));
        Window { pointer, dtype, storage, extents, strides, corner }
    }

    /// The target, the operation and the value, if the text is an update.
    fn update(&mut self, text: &'t str, ty: impl Fn(&Self, &str) -> Type) -> Option<(&'t str, Combine, &'t str)> {
        let named = [(Reduction::Sum, Binary::Add), (Reduction::Product, Binary::Mul), (Reduction::Min, Binary::Min)];
        let mut known = named
            .map(|(name, op)| (word(name), Some(name), op))
            .into_iter()
            .chain(["(old - new)", "(old - S)"].map(|name| (name.into(), None, Binary::Sub)));
        let ((target, value), reduction, op) =
            known.find_map(|(name, reduction, op)| Some((text.split_once(&format!(" {name}= "))?, reduction, op)))?;
        let mut decided = [Sharing::Alone, Sharing::Atomic].into_iter();
        let decided = decided.find_map(|own| Some((target.strip_suffix(&word(own))?.trim(), own)));
        let (target, sharing) = decided.unwrap_or((target, Sharing::Undecided));
        let (ty, vars) = (ty(self, target), &mut self.program.vars);
        let [old, new] = ["old", "new"].map(|name| vars.add(name, ty.clone()));
        let operand = if text.contains("(old - S)") { self.vars["S"] } else { new };
        let result = Expr::binary(op, vars.value(old), vars.value(operand));
        Some((target, Combine { old, new, result, reduction, sharing }, value))
    }

    fn map(&mut self, line: &'t str, depth: usize) -> Map {
        let spreads = [Spread::Sequential, Spread::Threads, Spread::Team, Spread::GpuGrid, Spread::GpuBlock];
        let spread = spreads.into_iter().find(|own| clause(line, &word(own)).is_some()).expect("a spread");
        let axes = items(head(line)).map(|axis| self.axis(axis, true)).collect();
        let mut map = Map::new("map", spread, axes, self.list(depth + 2));
        map.promised = clause(line, "promised").map_or(map.promised, |count| count.parse().expect("a count"));
        map.omp_threads = clause(line, "team of").map_or(0, |count| count.parse().expect("a count"));
        map.omp_schedule = clause(line, "schedule").map(|_| ("dynamic", 0));
        map
    }

    fn statement(&mut self, line: &'t str, depth: usize) -> Stmt {
        let (first, rest) = line.split_once(' ').unwrap_or((line, ""));
        let label = || LabelId(rest.parse().expect("a number"));
        match first {
            "let" => {
                let (declarator, value) =
                    rest.split_once(" = ").map_or((rest, None), |(own, value)| (own, Some(self.expr(value))));
                Stmt::Declare(self.declare(declarator), value)
            }
            "site" => {
                let (kind, label) = split(rest, " ");
                self.site(SiteKind::ALL.into_iter().find(|own| own.word() == kind).expect("a kind"), label, depth + 2)
            }
            "block" => Stmt::Block(self.list(depth + 2)),
            "if" => {
                let (condition, then) = (self.expr(rest), self.list(depth + 2));
                Stmt::If(condition, then, self.take(depth, "else").map_or(Vec::new(), |_| self.list(depth + 2)))
            }
            "while" => Stmt::While(self.expr(rest), Vec::new(), self.list(depth + 2)),
            "for" => {
                let (declares, independent) = (clause(rest, "symbol").is_none(), clause(rest, "independent").is_some());
                let axis = self.axis(head(rest), declares);
                Stmt::For(Box::new(For { declares, independent, ..For::new(axis, self.list(depth + 2)) }))
            }
            "map" => Stmt::Map(Box::new(self.map(rest, depth))),
            "parallel" => {
                let (team, body) = (self.program.vars.add("team", class("Team")), self.list(depth + 2));
                Stmt::Parallel(Box::new(Parallel { team, condition: None, threads: 0, iterations: None, body }))
            }
            "break" => Stmt::Break,
            "continue" => Stmt::Continue,
            "label" => Stmt::Label(label()),
            "goto" => Stmt::Goto(label()),
            "release" => Stmt::Release(self.vars[rest]),
            "allocate" | "ensure" => {
                let (name, (count, holder)) = (split(rest, "[").0, split(split(rest, "[").1, "] in "));
                let allocate = Allocate::new(name, self.vars[name], self.vars[holder], self.expr(count));
                Allocate { keep: first == "ensure", ..allocate }.into()
            }
            "c++" => {
                let (code, bound) = split(rest, " with");
                let by_reference = clause(bound, "by reference").is_some();
                let bind = |value| Binding { written: true, by_reference, ..Binding::input("x", value) };
                let bindings = self.exprs(head(bound)).into_iter().map(bind).collect();
                Stmt::Foreign(Box::new(Foreign { code: code.trim_matches('"').into(), bindings }))
            }
            "copy" => {
                let resolving = self.update(rest, |this, side| this.window(side).dtype);
                let (to, from) = resolving.as_ref().map_or_else(|| split(rest, " = "), |(to, _, from)| (to, from));
                let (destination, source, combine) =
                    (self.window(to), self.window(from), resolving.map(|found| found.1));
                Stmt::Copy(Box::new(Copy { label: "data".into(), source, destination, combine }))
            }
            _ => self.assignment(line),
        }
    }

    fn assignment(&mut self, line: &'t str) -> Stmt {
        let (left, right) = line.split_once(" = ").map_or((None, line), |(left, right)| (Some(self.expr(left)), right));
        match (self.update(right, |this, target| this.expr(target).ty().clone()), left) {
            (Some((target, combine, value)), fetch) => {
                Stmt::Update(Box::new(Update { target: self.expr(target), value: self.expr(value), combine, fetch }))
            }
            (None, Some(target)) => Stmt::Assign(target, self.expr(right)),
            (None, None) => Stmt::Eval(self.expr(right)),
        }
    }
}

fn binary(op: BinaryOp) -> Binary {
    match op {
        BinaryOp::Add => Binary::Add,
        BinaryOp::Sub => Binary::Sub,
        BinaryOp::Mul => Binary::Mul,
        BinaryOp::Div => Binary::Div,
        BinaryOp::FloorDiv => Binary::FloorDiv,
        BinaryOp::Mod => Binary::Rem,
        BinaryOp::Eq => Binary::Eq,
        BinaryOp::Lt => Binary::Lt,
        BinaryOp::Gt => Binary::Gt,
        other => panic!("cannot read {other:?}"),
    }
}
