//! The text form of the loop IR, for `--dump` and for the tests of passes. `docs/architecture.md` explains it.

use std::fmt::Write;
use std::rc::Rc;

use flowprobe_ir::{Name, Storage, Type};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::{
    Axis, Buffer, Combine, Expr, For, Hint, Literal, Map, Op, Program, Reach, Sharing, SiteId, Sites, Stmt, Unary, Var,
    VarId, Vars, Window,
};

/// The whole program.
pub fn program(program: &Program) -> String {
    let mut writer = Writer::new(&program.vars, &program.sites);
    for (name, function) in program.functions() {
        let parameters: Vec<String> = function.parameters.iter().map(|var| writer.declarator(*var)).collect();
        writer.nest(format!("{name}({})", parameters.join(", ")), &function.body);
    }
    let mut buffers = String::new();
    // Showing where one buffer starts may name another.
    let mut next = 0;
    while let Some((buffer, name)) = writer.buffers.get_index(next).map(|(key, name)| (key.clone(), name.clone())) {
        let extents: Vec<_> = buffer
            .extents
            .iter()
            .map(|extent| extent.as_ref().map_or("?".into(), |known| writer.expr(known)))
            .collect();
        let (strides, start) = (writer.items(&buffer.strides), writer.expr(&buffer.start));
        let rest = writer.clause("to", buffer.corner.iter().flatten()) + if buffer.is_given { "" } else { " | view" };
        _ = writeln!(
            buffers,
            "buffer {name}: {}[{}] strides {strides} at {start}{rest}",
            buffer.element,
            extents.join(", ")
        );
        next += 1;
    }
    buffers + &writer.out
}

/// Some statements, without the buffers that they use.
#[cfg(test)]
pub fn statements(body: &[Stmt], program: &Program) -> String {
    let mut writer = Writer::new(&program.vars, &program.sites);
    writer.list(body);
    writer.out
}

pub fn expression(expr: &Expr, vars: &Vars) -> String {
    Writer::new(vars, &Sites::default()).expr(expr)
}

struct Writer<'p> {
    vars: &'p Vars,
    sites: &'p Sites,
    /// The second variable with a name gets `'2` after it, and so does the second buffer on a memory.
    names: FxHashMap<VarId, Name>,
    buffers: IndexMap<Rc<Buffer>, Name>,
    uses: FxHashMap<(Name, bool), u32>,
    out: String,
    depth: usize,
}

pub(super) fn word(value: impl std::fmt::Debug) -> String {
    format!("{value:?}").to_lowercase()
}

impl<'p> Writer<'p> {
    fn new(vars: &'p Vars, sites: &'p Sites) -> Self {
        let (names, buffers, uses) = Default::default();
        Writer { vars, sites, names, buffers, uses, out: String::new(), depth: 0 }
    }

    fn numbered(&mut self, name: Name, is_buffer: bool) -> Name {
        let uses = self.uses.entry((name.clone(), is_buffer)).and_modify(|uses| *uses += 1).or_insert(1);
        if *uses == 1 { name } else { format!("{name}'{uses}").into() }
    }

    fn var(&mut self, var: VarId) -> Name {
        if !self.names.contains_key(&var) {
            let name = self.numbered(crate::names::word(&self.vars[var].name).into(), false);
            self.names.insert(var, name);
        }
        self.names[&var].clone()
    }

    fn buffer(&mut self, buffer: &Rc<Buffer>) -> Name {
        if !self.buffers.contains_key(buffer) {
            let memory = buffer.start.base().map_or("memory".into(), |var| self.var(var));
            let name = self.numbered(memory, true);
            self.buffers.insert(buffer.clone(), name);
        }
        self.buffers[buffer].clone()
    }

    fn declarator(&mut self, var: VarId) -> String {
        let Var { ty, length, storage, reach, per_thread, is_scratch, .. } = &self.vars[var];
        let length = length.map(|length| format!("[{length}]")).unwrap_or_default();
        let marks = [
            (*reach != Reach::Own).then(|| word(reach)),
            is_scratch.then(|| "scratch".to_owned()),
            per_thread.then(|| "per-thread".to_owned()),
            (!matches!(storage, Storage::Register | Storage::Heap)).then(|| storage.name().to_owned()),
        ];
        marks.into_iter().flatten().fold(format!("{}: {ty}{length}", self.var(var)), |text, mark| text + " @" + &mark)
    }

    fn items<'e>(&mut self, items: impl IntoIterator<Item = &'e Expr>) -> String {
        items.into_iter().map(|item| self.expr(item)).collect::<Vec<_>>().join(", ")
    }

    fn operand(&mut self, expr: &Expr) -> String {
        let is_infix = expr.as_binary().is_some_and(|(op, ..)| op.sign().is_some());
        let text = self.expr(expr);
        if is_infix || matches!(expr.parts(), Some((Op::Select, _))) { format!("({text})") } else { text }
    }

    fn expr(&mut self, expr: &Expr) -> String {
        match (expr, expr.parts()) {
            (_, Some((op, operands))) => self.applied(op, expr.ty(), operands),
            (Expr::Var(var, _), _) => self.var(*var).to_string(),
            (Expr::Element(element), _) => {
                format!("{}[{}]", self.buffer(&element.buffer), self.items(&element.indices))
            }
            _ => expr.as_int().unwrap_or_default().to_string(),
        }
    }

    fn applied(&mut self, op: &Op, ty: &Type, operands: &[Expr]) -> String {
        let function = match (op, operands) {
            (Op::Literal(literal), _) => return self::literal(literal),
            (Op::Binary(op), [a, b]) if let Some(sign) = op.sign() => {
                return format!("{} {sign} {}", self.operand(a), self.operand(b));
            }
            (Op::Select, [test, a, b]) => {
                return format!("{} if {} else {}", self.operand(a), self.operand(test), self.operand(b));
            }
            (Op::Unary(Unary::Negate), [a]) => return format!("-{}", self.operand(a)),
            (Op::Unary(Unary::Not), [a]) => return format!("not {}", self.operand(a)),
            (Op::Address, [a]) => return format!("&{}", self.operand(a)),
            (Op::Field(name), [a]) => return format!("{}.{name}", self.operand(a)),
            (Op::Method(name, _), [a, rest @ ..]) => {
                return format!("{}.{name}({})", self.operand(a), self.items(rest));
            }
            (Op::Record, _) if *ty == Type::Void => return format!("{{{}}}", self.items(operands)),
            (Op::Cast | Op::Record, _) => ty.to_string(),
            (Op::Binary(op), _) => word(op),
            (Op::Unary(op), _) => word(op),
            (Op::Builtin(builtin), _) => builtin.name().to_owned(),
            (Op::User(name), _) => format!("user.{name}"),
            (Op::Routine(routine), _) => routine.name.to_string(),
            (other, _) => word(other),
        };
        format!("{function}({})", self.items(operands))
    }

    fn axis(&mut self, axis: &Axis) -> String {
        let step = if axis.step == Expr::Int(1) { String::new() } else { format!(":{}", self.expr(&axis.step)) };
        format!("{} in {}:{}{step}", self.var(axis.var), self.expr(&axis.start), self.expr(&axis.stop))
    }

    fn window(&mut self, window: &Window) -> String {
        let Window { pointer, extents, strides, .. } = window;
        format!("({}; extents {}; strides {})", self.expr(pointer), self.items(extents), self.items(strides))
    }

    fn combine(&mut self, combine: &Combine) -> String {
        let op = combine.reduction.map_or_else(|| format!("({})", self.expr(&combine.result)), word);
        if combine.sharing == Sharing::Undecided {
            format!("{op}=")
        } else {
            format!("{} {op}=", word(combine.sharing))
        }
    }

    fn line(&mut self, text: impl std::fmt::Display) {
        _ = writeln!(self.out, "{:1$}{text}", "", 2 * self.depth.min(60));
    }

    fn nest(&mut self, head: impl std::fmt::Display, body: &[Stmt]) {
        self.line(head);
        self.depth += 1;
        self.list(body);
        self.depth -= 1;
    }

    fn list(&mut self, body: &[Stmt]) {
        body.iter().for_each(|stmt| self.statement(stmt));
    }

    fn statement(&mut self, stmt: &Stmt) {
        let head = match stmt {
            Stmt::Declare(var, None) => format!("let {}", self.declarator(*var)),
            Stmt::Declare(var, Some(value)) => format!("let {} = {}", self.declarator(*var), self.expr(value)),
            Stmt::Assign(target, value) => format!("{} = {}", self.expr(target), self.expr(value)),
            Stmt::Eval(call) => self.expr(call),
            Stmt::Update(update) => {
                let fetch = update.fetch.as_ref().map(|old| format!("{} = ", self.expr(old))).unwrap_or_default();
                let (target, op) = (self.expr(&update.target), self.combine(&update.combine));
                format!("{fetch}{target} {op} {}", self.expr(&update.value))
            }
            Stmt::Foreign(code) => {
                format!("c++ {:?} with {}", code.code, self.items(code.bindings.iter().map(|b| &b.value)))
            }
            Stmt::Block(_) => "block".to_owned(),
            Stmt::If(condition, ..) => format!("if {}", self.expr(condition)),
            Stmt::While(condition, ..) => format!("while {}", self.expr(condition)),
            Stmt::For(inner) => self.counted(inner),
            Stmt::Break | Stmt::Continue => word(stmt),
            Stmt::Label(label) => format!("label {}", label.0),
            Stmt::Goto(label) => format!("goto {}", label.0),
            Stmt::Site(site, body) => return self.site(*site, body),
            Stmt::Allocate(new) => {
                let (pointer, count, holder) = (self.var(new.pointer), self.expr(&new.count), self.var(new.holder));
                format!("{} {pointer}[{count}] in {holder}", if new.keep { "ensure" } else { "allocate" })
            }
            Stmt::Release(holder) => format!("release {}", self.var(*holder)),
            Stmt::Map(map) => self.map(map),
            Stmt::Copy(copy) => {
                let op = copy.combine.as_ref().map_or("=".to_owned(), |combine| self.combine(combine));
                format!("copy {} {op} {}", self.window(&copy.destination), self.window(&copy.source))
            }
            Stmt::Parallel(team) => format!("parallel {}{}", self.var(team.team), self.clause("if", &team.condition)),
            Stmt::Outlined(function) => format!("function {} | restrict {}", function.name, word(function.restrict)),
            Stmt::Launch(launch) => format!("launch {} | shape {}", launch.name, self.expr(&launch.shape)),
        };
        let (first, second) = match stmt {
            Stmt::If(_, then, otherwise) => (&**then, Some(("else", otherwise))),
            Stmt::While(_, steps, body) => (&**body, Some(("each time", steps))),
            _ => {
                let mut inside: &[Stmt] = &[];
                stmt.for_each_list(&mut |list| inside = list);
                (inside, None)
            }
        };
        self.nest(head, first);
        second.into_iter().filter(|(_, list)| !list.is_empty()).for_each(|(head, list)| self.nest(head, list));
    }

    fn clause<'e>(&mut self, word: &str, items: impl IntoIterator<Item = &'e Expr>) -> String {
        let items = self.items(items);
        if items.is_empty() { items } else { format!(" | {word} {items}") }
    }

    fn variables(&mut self, word: &str, vars: impl IntoIterator<Item = VarId>) -> String {
        let values: Vec<Expr> = vars.into_iter().map(|var| self.vars.value(var)).collect();
        self.clause(word, &values)
    }

    fn counted(&mut self, counted: &For) -> String {
        let mut head = format!("for {}", self.axis(&counted.axis));
        head += if counted.declares { "" } else { " | symbol" };
        head += if counted.independent { " | independent" } else { "" };
        head + &match &counted.hint {
            Some(Hint::Rolled) => " | rolled".to_owned(),
            None => String::new(),
            Some(Hint::Unroll(_)) => " | unroll".to_owned(),
            Some(Hint::Share(kind, _)) => format!(" | share {kind}"),
            Some(Hint::Lanes(totals, condition)) => {
                let lanes = self.variables("lanes", totals.iter().map(|(_, var)| *var));
                (if totals.is_empty() { " | lanes".to_owned() } else { lanes }) + &self.clause("if", condition)
            }
        }
    }

    fn map(&mut self, map: &Map) -> String {
        let axes: Vec<String> = map.axes.iter().map(|axis| self.axis(axis)).collect();
        format!("map {} | {} | promised {}", axes.join(", "), word(map.spread), map.promised)
            + &map.omp_schedule.map(|(kind, _)| format!(" | schedule {kind}")).unwrap_or_default()
            + &self.variables("free", map.division.free.iter().copied())
            + &self.variables("divided", map.division.divided.iter().copied())
            + if map.division.is_uneven { " | uneven" } else { "" }
            + &self.clause("if", &map.division.conditions)
    }

    fn site(&mut self, id: SiteId, body: &[Stmt]) {
        let site = &self.sites[id];
        let source = site.meta.source.as_ref().map(|source| format!(" at {}:{}", source.file, source.line));
        self.line(crate::names::comment(&format!(
            "site {} {}{}",
            site.kind.word(),
            site.meta.label,
            source.unwrap_or_default()
        )));
        self.depth += 1;
        for remark in &site.remarks {
            let subject = if remark.subject.is_empty() { String::new() } else { format!(" ({})", remark.subject) };
            self.line(crate::names::comment(&format!("# {}: {}{subject}", remark.pass, remark.text)));
        }
        self.list(body);
        self.depth -= 1;
    }
}

fn literal(literal: &Literal) -> String {
    match literal {
        Literal::Bool(value) => value.to_string(),
        Literal::Real(bits) => format!("{:?}", f64::from_bits(*bits)),
        Literal::Unsigned(value) => value.to_string(),
        Literal::Text(text) => format!("{text:?}"),
        Literal::Named(name) => name.to_string(),
        other => word(other),
    }
}
