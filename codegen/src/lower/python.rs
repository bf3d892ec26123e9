//! The statements of Python tasklets.

use flowprobe_ir::{BinaryOp, Expr as Syntax, Name, Names, Result, Statement, Type, refuse};
use indexmap::IndexMap;

use super::Lowerer;
use super::connectors::{Connectors, Local, Port};
use super::expression::Mode;
use super::lines::Lines;
use super::value::{Inferred, Value};
use crate::loops::Expr;
use crate::loops::{Axis, Combine, Conduct, LabelId, Sharing, Stmt, Update, VarId, unknown};
use crate::site::{Context, Element};

/// The calls by which DaCe's front end declares containers, which do nothing.
const DECLARING: [&str; 5] =
    ["define_local", "define_local_scalar", "define_local_structure", "define_stream", "define_streamarray"];

/// The state of one attempt at a tasklet's code.
#[derive(Default)]
struct Body {
    /// Python's variables live for the whole tasklet, so all are declared first. Their types only grow.
    variables: IndexMap<Name, Variable>,
    /// The connectors that the code points elsewhere, with the variable for that and where it points at first.
    pointers: IndexMap<Name, (VarId, Expr)>,
    /// Whether any output holds integers.
    has_whole_output: bool,
    /// For each output that is resolved only if the code assigns it: the variable that says whether it did.
    flags: IndexMap<Name, VarId>,
    widened: bool,
    end: Option<LabelId>,
    loops: usize,
}

#[derive(Clone)]
struct Variable {
    var: VarId,
    inferred: Inferred,
    /// Whether an annotation has given its type.
    is_fixed: bool,
}

pub(super) fn assigns(statement: &Statement, name: &Name) -> bool {
    let mut found = false;
    statement.for_each_assigned(&mut |assigned| found |= assigned == name);
    found
}

/// How often one way through `statements` may assign `name`. A loop counts as two rounds.
fn most_assignments(statements: &[Statement], name: &Name) -> usize {
    let most = |statement: &Statement| match statement {
        Statement::If { then, otherwise, .. } => most_assignments(then, name).max(most_assignments(otherwise, name)),
        Statement::While { .. } | Statement::For { .. } => 2 * usize::from(assigns(statement, name)),
        _ => usize::from(assigns(statement, name)),
    };
    statements.iter().map(most).sum()
}

/// Whether every way through `statements` assigns `name`.
fn always_assigns(statements: &[Statement], name: &Name) -> bool {
    let mut returns = false;
    statements.iter().any(|statement| {
        statement.walk(&mut |inner| returns |= *inner == Statement::Return);
        !returns
            && match statement {
                Statement::If { then, otherwise, .. } => always_assigns(then, name) && always_assigns(otherwise, name),
                Statement::Assign { .. } => assigns(statement, name),
                _ => false,
            }
    })
}

/// The names that are subscripted, and those that are given to a call that stands alone and so may write to them.
fn usage(statements: &[Statement]) -> (Names, Names) {
    let (mut subscripted, mut passed) = (Names::default(), Names::default());
    for statement in statements {
        statement.for_each_expression(&mut |expr| {
            expr.walk(&mut |part| {
                if let Syntax::Index(base, _) = part
                    && let Syntax::Name(name) = &**base
                {
                    subscripted.insert(name.clone());
                }
            });
        });
        statement.walk(&mut |inner| {
            if let Statement::Eval(call) = inner {
                call.for_each_name(&mut |name| _ = passed.insert(name.clone()));
            }
        });
    }
    (subscripted, passed)
}

/// Whether the tasklet is `out = expression`, and means the same with memory in place of its connectors.
/// A conditional keeps its variables, since loads that always happen are what lets it vectorise.
fn is_one_plain_assignment(statements: &[Statement], inputs: &Connectors<'_>, outputs: &Connectors<'_>) -> bool {
    let [Statement::Assign { targets, value }] = statements else { return false };
    let mut plain = matches!(targets.as_slice(), [Syntax::Name(name)] if outputs.len() == 1 && outputs.get(name).is_some_and(|ports| ports.len() == 1));
    value.walk(&mut |part| {
        plain &= !matches!(part, Syntax::Select(_) | Syntax::Binary(BinaryOp::And | BinaryOp::Or, _))
    });
    let mut read = Vec::new();
    value.for_each_name(&mut |name| read.extend(inputs.get_index_of(name)));
    read.sort_unstable();
    let is_memory = |port: &Port<'_>| !port.stream && port.value_type() == port.dtype;
    plain
        && read.into_iter().eq(0..inputs.len())
        && inputs.values().chain(outputs.values()).flatten().all(is_memory)
        && outputs.keys().all(|name| !inputs.contains_key(name))
}

impl<'g> Lowerer<'g> {
    pub(super) fn python(
        &mut self,
        statements: &[Statement],
        element: Element,
        inputs: Connectors<'g>,
        outputs: Connectors<'g>,
    ) -> Result<Vec<Stmt>> {
        let (subscripted, passed) = usage(statements);
        let in_place = is_one_plain_assignment(statements, &inputs, &outputs);
        let direct = |name: &Name, port: &Port<'g>| {
            in_place
                || !port.single
                || port.is_declared_pointer()
                || (subscripted.contains(name) && port.takes_subscripts() && !port.scalar)
        };
        let has_whole_output = outputs.values().flatten().any(|port| port.dtype.is_integer());
        let (mut out, mut stores, mut body) = (Vec::new(), Vec::new(), Body { has_whole_output, ..Body::default() });
        let (lines, mut loaded, mut stored) = (Lines::of(statements), Vec::new(), Vec::new());
        self.code.outputs = outputs.keys().map(|name| (*name).clone()).collect();
        for (name, mut ports) in inputs {
            ports.truncate(1);
            // A dynamic input may only be valid where the code reads it, but assigning its name must not write to it.
            let stays = ports[0].dynamic && (ports[0].stream || most_assignments(statements, name) == 0);
            let local = if direct(name, &ports[0]) || stays {
                Local::Ports(ports)
            } else {
                let variable = self.stand_in(name, &ports[0], Some(ports[0].read()), &mut out);
                let lines = lines.iter().filter(|_| !outputs.contains_key(name));
                loaded.extend(lines.map(|lines| (variable.ex.clone(), lines.first_reading(name))));
                Local::Value(variable)
            };
            self.code.locals.insert(name.clone(), local);
        }
        let (untyped, outputs): (Connectors<'g>, Connectors<'g>) =
            outputs.into_iter().partition(|(_, ports)| ports[0].dtype == unknown());
        for (name, ports) in outputs {
            let each_counts = ports.iter().any(|port| port.stream || (port.dynamic && port.combine.is_some()));
            let written_once = always_assigns(statements, name)
                || (passed.contains(name) && (ports.len() > 1 || ports[0].combine.is_some()));
            let only_last_counts =
                ports.iter().any(|port| port.combine.is_some()) && most_assignments(statements, name) > 1;
            if direct(name, &ports[0]) || each_counts || !(written_once || only_last_counts) {
                self.code.locals.insert(name.clone(), Local::Ports(ports));
                continue;
            }
            let earlier = self.code.locals.get(name).map(Local::read);
            let variable = self.stand_in(name, &ports[0], earlier, &mut out);
            let writes = ports.iter().map(|port| port.write(variable.clone()));
            if written_once {
                stores.extend(writes);
            } else {
                let flag = self.variable(format!("{name}_is_set"), Type::Bool);
                out.push(Stmt::Declare(flag, Some(Expr::bool(false))));
                stores.push(Stmt::when(self.program.vars.value(flag), writes.collect()));
                body.flags.insert(name.clone(), flag);
            }
            stored.resize(stores.len(), lines.as_ref().and_then(|lines| lines.last_assigning(name)));
            self.code.locals.insert(name.clone(), Local::Value(variable));
        }
        let code = loop {
            let mut code = Vec::new();
            for (at, stretch) in lines.as_ref().map_or(vec![statements], Lines::code).into_iter().enumerate() {
                code.extend(self.statements(stretch, &mut body)?.into_iter().map(|stmt| (Some(at), stmt)));
            }
            if !std::mem::take(&mut body.widened) {
                break code;
            }
        };
        let code = match &lines {
            None => Vec::from_iter(code.into_iter().map(|(_, stmt)| stmt)),
            Some(lines) => {
                stores = self.on_lines(lines, ("writes_of_", element), stored.into_iter().zip(stores).collect());
                let mut loads = self.on_lines(lines, ("reads_of_", element), Lines::take_loads(&mut out, &loaded));
                loads.extend(self.on_lines(lines, ("", element), code));
                loads
            }
        };
        let declared = body.variables.values().filter(|each| each.inferred.ty != unknown());
        out.extend(declared.map(|each| Stmt::Declare(each.var, Some(Expr::zero(each.inferred.ty.clone())))));
        out.extend(body.pointers.into_values().map(|(var, first)| Stmt::Declare(var, Some(first))));
        match body.end {
            Some(end) => out.extend([Stmt::Block(code), Stmt::Label(end)]),
            None => out.extend(code),
        }
        for (name, ports) in untyped {
            let value = self.code.locals.get(name).map(Local::read).filter(|value| value.ty != unknown());
            let (Some(value), Some(wire)) = (value, ports[0].pointer.base()) else {
                refuse!("the type of `{name}` is not known"; help: "give the connector a type, or put an access node after it");
            };
            self.program.vars[wire].ty = value.ty.clone();
            stores.push(Stmt::Assign(self.program.vars.value(wire), value.exact()));
            stores.extend(
                ports[1..]
                    .iter()
                    .filter(|port| port.dtype != unknown())
                    .map(|port| port.write(self.code.locals[name].read())),
            );
        }
        out.extend(stores);
        Ok(out)
    }

    /// Declares a variable for the one element of a connector.
    pub(super) fn stand_in(
        &mut self,
        name: &Name,
        port: &Port<'g>,
        initial: Option<Value>,
        out: &mut Vec<Stmt>,
    ) -> Value {
        let ty = port.value_type();
        let var = self.variable(name.clone(), ty.clone());
        out.push(Stmt::Declare(var, initial.map(|value| value.assigned_to(&ty))));
        self.program.vars.value(var).into()
    }

    fn statements(&mut self, statements: &[Statement], body: &mut Body) -> Result<Vec<Stmt>> {
        let mut out = Vec::new();
        statements.iter().try_for_each(|statement| self.statement(statement, body, &mut out))?;
        Ok(out)
    }

    fn loop_body(&mut self, statements: &[Statement], body: &mut Body) -> Result<Vec<Stmt>> {
        body.loops += 1;
        let out = self.statements(statements, body);
        body.loops -= 1;
        out
    }

    fn statement(&mut self, statement: &Statement, body: &mut Body, out: &mut Vec<Stmt>) -> Result<()> {
        match statement {
            Statement::Assign { targets, value } => self.assign_all(targets, value, body, out)?,
            Statement::Declare { name, ty } if !self.code.locals.contains_key(name) => {
                _ = self.local_variable(name, &Expr::zero(ty.clone()).into(), true, body)
            }
            Statement::Declare { .. } | Statement::Eval(Syntax::Str(_)) => {}
            Statement::Eval(Syntax::Call(call))
                if DECLARING.contains(&crate::functions::without_module(&call.function))
                    && !self.user.defines(&call.function) => {}
            Statement::Eval(expr) => out.push(Stmt::Eval(self.value(expr, Mode::Code)?.ex)),
            Statement::If { condition, then, otherwise } => {
                let condition = self.value(condition, Mode::Code)?.truth();
                out.push(Stmt::If(condition, self.statements(then, body)?, self.statements(otherwise, body)?));
            }
            Statement::While { condition, body: inner } => {
                out.push(Stmt::While(
                    self.value(condition, Mode::Code)?.truth(),
                    Vec::new(),
                    self.loop_body(inner, body)?,
                ));
            }
            Statement::For { variable, range, body: inner } => self.for_range(variable, range, inner, body, out)?,
            Statement::Assert(condition) => {
                let failed = !self.value(condition, Mode::Code)?.truth();
                let fail = match self.around.context {
                    Context::Device => Expr::call("fp::trap", Conduct::Outside, Type::Void, []),
                    _ => Expr::fail(&format!("the assertion `{condition}` failed")),
                };
                out.push(Stmt::when(failed, vec![Stmt::Eval(fail)]));
            }
            Statement::Break | Statement::Continue if body.loops == 0 => {
                refuse!("`{statement}` is not inside a loop of the tasklet")
            }
            Statement::Break => out.push(Stmt::Break),
            Statement::Continue => out.push(Stmt::Continue),
            Statement::Return => {
                let end = body.end.unwrap_or_else(|| self.program.label());
                out.push(Stmt::Goto(*body.end.insert(end)));
            }
        }
        Ok(())
    }

    /// As in Python, the bounds are evaluated once, and assigning the variable does not affect the loop.
    fn for_range(
        &mut self,
        variable: &Name,
        range: &[Syntax; 3],
        inner: &[Statement],
        body: &mut Body,
        out: &mut Vec<Stmt>,
    ) -> Result<()> {
        let (mut block, mut bounds, mut ty) = (Vec::new(), Vec::new(), Type::Int32);
        for (name, bound) in ["start", "stop", "step"].into_iter().zip(range) {
            let value = self.whole_value(bound, true)?;
            if value.ty.is_integer() && value.ty.common(&Type::Int32) != Type::Int32 {
                ty = Type::Int64;
            }
            let value = Value { ex: value.index(), ty: Type::Int64 };
            bounds.push(if value.ex.as_int().is_some() {
                value.ex
            } else {
                self.remember(&name.into(), value, &mut block).ex
            });
        }
        let var = self.variable(format!("{variable}_next"), Type::Int64);
        let mut statements = Vec::new();
        self.assign(
            &Syntax::Name(variable.clone()),
            Value::from_index(self.program.vars.value(var), ty),
            body,
            &mut statements,
        )?;
        statements.extend(self.loop_body(inner, body)?);
        block.push(Stmt::repeat(
            Axis { var, start: bounds[0].clone(), stop: bounds[1].clone(), step: bounds[2].clone() },
            statements,
        ));
        out.push(Stmt::Block(block));
        Ok(())
    }

    fn assign_all(&mut self, targets: &[Syntax], value: &Syntax, body: &mut Body, out: &mut Vec<Stmt>) -> Result<()> {
        if let ([target], false) = (targets, matches!(value, Syntax::Tuple(_))) {
            let value = match value {
                // A connector of one element that is declared a pointer is one here.
                Syntax::Name(name)
                    if let (Syntax::Name(own), Some(pointer)) =
                        (target, self.code.locals.get(name).and_then(Local::declared_pointer))
                        && matches!(self.code.locals.get(own), Some(Local::Ports(ports)) if ports[0].is_declared_pointer()) =>
                {
                    pointer.into()
                }
                _ => self.whole_value(value, self.takes_integers(target, body))?,
            };
            return self.assign(target, value, body, out);
        }
        if let Some((last, earlier)) = targets.split_last()
            && let Some([port]) = self.written_ports(last)?.as_deref()
            && let Some(combine) = &port.combine
        {
            let value = self.value(value, Mode::Code)?;
            let old = self.exchange(port, combine, value, out)?;
            return earlier.iter().try_for_each(|target| self.assign(target, old.clone(), body, out));
        }
        let parts = |expr: &Syntax| if let Syntax::Tuple(items) = expr { items.to_vec() } else { vec![expr.clone()] };
        let mut values = Vec::new();
        for part in parts(value) {
            let value = self.whole_value(&part, body.has_whole_output)?;
            values.push(self.remember(&"value".into(), value, out));
        }
        for target in targets.iter().map(parts) {
            if target.len() != values.len() {
                refuse!("{} values are assigned to {} names", values.len(), target.len(); help: "assign one value to each name");
            }
            target.iter().zip(&values).try_for_each(|(target, value)| self.assign(target, value.clone(), body, out))?;
        }
        Ok(())
    }

    /// Whether what is assigned to `target` ends up in an integer, as far as can be told.
    fn takes_integers(&self, target: &Syntax, body: &Body) -> bool {
        match target {
            Syntax::Index(outer, _) => self.takes_integers(outer, body),
            Syntax::Name(name) if body.variables.get(name).is_none_or(|known| known.is_fixed) => {
                match self.code.locals.get(name) {
                    Some(Local::Ports(ports)) => ports[0].dtype.is_integer(),
                    Some(Local::Value(value)) => value.ty.is_integer(),
                    None => body.has_whole_output,
                }
            }
            _ => body.has_whole_output,
        }
    }

    /// In `a = b = value`, where `b` resolves conflicts, DaCe gives `a` what `b` held before: an atomic fetch.
    fn exchange(&mut self, port: &Port<'g>, combine: &Combine, value: Value, out: &mut Vec<Stmt>) -> Result<Value> {
        if self.around.context == Context::Device
            || combine.result.mentions(&|var| var != combine.old && var != combine.new)
        {
            refuse!("a chained assignment ends in a write-conflict resolution that reads symbols or runs on a GPU"; help: "assign one name at a time");
        }
        let old = self.stand_in(&"old".into(), &Port { declared: None, ..port.clone() }, None, out);
        let (value, combine) = (value.assigned_to(&port.dtype), combine.with(Sharing::Atomic));
        out.push(Stmt::Update(Box::new(Update { target: port.place(), value, combine, fetch: Some(old.ex.clone()) })));
        Ok(old)
    }

    /// As in C, assigning a pointer to a connector that is one moves no data, and only points the connector elsewhere.
    fn repoint(&mut self, name: &Name, value: &Value, body: &mut Body) -> Option<Stmt> {
        let Some(Local::Ports(ports)) = self.code.locals.get_mut(name) else { return None };
        let first = ports[0].pointer.clone();
        if !ports[0].is_pointer() || value.ty.pointee().is_none() || (value.ty == ports[0].dtype) {
            return None;
        }
        let (var, _) = body.pointers.entry(name.clone()).or_insert_with(|| {
            let var = self.program.vars.add(name.clone(), first.ty().clone());
            self.program.vars[var].storage =
                first.base().map_or(flowprobe_ir::Storage::Heap, |base| self.program.vars[base].storage.clone());
            (ports[0].pointer, ports[0].layout.corner, body.widened) = (self.program.vars.value(var), None, true);
            ports.truncate(1);
            (var, first.clone())
        });
        Some(Stmt::Assign(self.program.vars.value(*var), value.ex.clone().cast(first.ty())))
    }

    fn assign(&mut self, target: &Syntax, value: Value, body: &mut Body, out: &mut Vec<Stmt>) -> Result<()> {
        if value.ty == Type::Void {
            refuse!("what is assigned to `{target}` has no value");
        }
        if let Syntax::Name(name) = target
            && let Some(repointing) = self.repoint(name, &value, body)
        {
            out.push(repointing);
            return Ok(());
        }
        if let Some(ports) = self.written_ports(target)? {
            let value = if ports.len() > 1 { self.remember(&"value".into(), value, out) } else { value };
            out.extend(ports.iter().map(|port| port.write(value.clone())));
            return Ok(());
        }
        let place = match target {
            Syntax::Name(name)
                if body.variables.contains_key(name)
                    || !(self.code.locals.contains_key(name) || self.frame.symbols.assigned.contains(name)) =>
            {
                let place = self.local_variable(name, &value, false, body);
                if let (Expr::Var(var, _), true) = (&place.ex, place.ty == unknown()) {
                    // Only the C++ compiler knows the type, so each assignment declares the variable anew.
                    let fresh = self.variable(self.program.vars[*var].name.clone(), unknown());
                    out.push(Stmt::Declare(fresh, Some(value.exact())));
                    self.code.locals.insert(name.clone(), Local::Value(self.program.vars.value(fresh).into()));
                    return Ok(());
                }
                place
            }
            Syntax::Name(_) | Syntax::Index(..) | Syntax::Field(..) => self.value(target, Mode::Code)?,
            _ => refuse!("`{target}` cannot be assigned"; help: "assign to a name, an element or a field"),
        };
        if !place.ex.is_place() {
            refuse!("`{target}` cannot be assigned"; help: "assign to a name, an element or a field");
        }
        out.push(Stmt::Assign(place.ex.clone(), value.stored_in(&place)));
        if let Syntax::Name(name) = target {
            out.extend(body.flags.get(name).map(|flag| Stmt::Assign(self.program.vars.value(*flag), Expr::bool(true))));
        }
        Ok(())
    }

    /// The elements that `target` writes, if it is a connector that is written directly.
    fn written_ports(&mut self, target: &Syntax) -> Result<Option<Vec<Port<'g>>>> {
        let (base, indices) =
            if let Syntax::Index(base, indices) = target { (&**base, Some(indices)) } else { (target, None) };
        let Syntax::Name(name) = base else { return Ok(None) };
        let Some(Local::Ports(ports)) = self.code.locals.get(name).cloned() else { return Ok(None) };
        match indices {
            None => Ok(Some(ports)),
            Some(_) if !ports[0].takes_subscripts() => Ok(None),
            Some(indices) => {
                let indices = self.subscripts(indices, Mode::Code)?;
                let each = ports.iter().map(|port| port.subscripted(indices.clone()));
                each.collect::<Result<_>>().map(Some).map_err(|problem| problem.within(format!("connector {name:?}")))
            }
        }
    }

    /// The variable `name`, made wide enough for `value` unless an annotation has given its type.
    fn local_variable(&mut self, name: &Name, value: &Value, is_fixed: bool, body: &mut Body) -> Value {
        let known = body.variables.entry(name.clone()).or_insert_with(|| {
            let inferred = Inferred::starting_with(value, &Type::Int64);
            Variable { var: self.variable(name.clone(), inferred.ty.clone()), inferred, is_fixed }
        });
        body.widened |= !known.is_fixed && known.inferred.widen(value);
        self.program.vars[known.var].ty = known.inferred.ty.clone();
        let place = Value::from(self.program.vars.value(known.var));
        self.code.locals.insert(name.clone(), Local::Value(place.clone()));
        place
    }
}
