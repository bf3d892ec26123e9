//! The statements of Python tasklets.

use flowprobe_ir::{BinaryOp, Expr, Name, Names, Result, Statement, Type, refuse};
use indexmap::IndexMap;

use super::Lowerer;
use super::connectors::{Connectors, Local, Port};
use super::expression::Mode;
use super::value::{Value, unknown};
use crate::tree::{Axis, Combine, Ex, LabelId, Stmt, VarId};

/// The state of one attempt at a tasklet's code.
#[derive(Default)]
struct Body {
    /// Python's variables live for the whole tasklet, so all are declared first. Their types only grow.
    variables: IndexMap<Name, (VarId, bool)>,
    /// For each output that is resolved only if the code assigns it: the variable that says whether it did.
    flags: IndexMap<Name, VarId>,
    widened: bool,
    end: Option<LabelId>,
    loops: usize,
}

fn assigns(statement: &Statement, name: &Name) -> bool {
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
                if let Expr::Index(base, _) = part
                    && let Expr::Name(name) = &**base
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
    let mut plain = matches!(targets.as_slice(), [Expr::Name(name)] if outputs.len() == 1 && outputs.get(name).is_some_and(|ports| ports.len() == 1));
    value.walk(&mut |part| plain &= !matches!(part, Expr::Select(_) | Expr::Binary(BinaryOp::And | BinaryOp::Or, _)));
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
        let (mut out, mut stores, mut body) = (Vec::new(), Vec::new(), Body::default());
        for (name, mut ports) in inputs {
            ports.truncate(1);
            // A dynamic input may only be valid where the code reads it, but assigning its name must not write to it.
            let stays = ports[0].dynamic && (ports[0].stream || most_assignments(statements, name) == 0);
            let local = if direct(name, &ports[0]) || stays {
                Local::Ports(ports)
            } else {
                Local::Value(self.stand_in(name, &ports[0], Some(ports[0].read()), &mut out))
            };
            self.locals.insert(name.clone(), local);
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
                self.locals.insert(name.clone(), Local::Ports(ports));
                continue;
            }
            let earlier = self.locals.get(name).map(Local::read);
            let variable = self.stand_in(name, &ports[0], earlier, &mut out);
            let writes = ports.iter().map(|port| port.write(variable.clone()));
            if written_once {
                stores.extend(writes);
            } else {
                let flag = self.variable(format!("{name}_is_set"), Type::Bool);
                out.push(Stmt::Declare(flag, Some(Ex::text("false"))));
                stores.push(Stmt::If(flag.into(), writes.collect(), Vec::new()));
                body.flags.insert(name.clone(), flag);
            }
            self.locals.insert(name.clone(), Local::Value(variable));
        }
        let code = loop {
            let code = self.statements(statements, &mut body)?;
            if !std::mem::take(&mut body.widened) {
                break code;
            }
        };
        let declared = body.variables.values().filter(|(var, _)| self.program.vars[*var].ty != unknown());
        out.extend(declared.map(|(var, _)| Stmt::Declare(*var, Some(Ex::text("{}")))));
        match body.end {
            Some(end) => out.extend([Stmt::Block(code), Stmt::Label(end)]),
            None => out.extend(code),
        }
        for (name, ports) in untyped {
            let value = self.locals.get(name).map(Local::read).filter(|value| value.ty != unknown());
            let (Some(value), Some(wire)) = (value, ports[0].pointer.base()) else {
                refuse!("the type of `{name}` is not known"; help: "give the connector a type, or put an access node after it");
            };
            self.program.vars[wire].ty = value.ty.clone();
            stores.push(Stmt::Assign(wire.into(), value.exact()));
            stores.extend(
                ports[1..]
                    .iter()
                    .filter(|port| port.dtype != unknown())
                    .map(|port| port.write(self.locals[name].read())),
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
        Value::new(var.into(), ty)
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
            Statement::Declare { name, ty } if !self.locals.contains_key(name) => {
                _ = self.local_variable(name, ty, true, body)
            }
            Statement::Declare { .. } => {}
            Statement::Eval(Expr::Call(call))
                if call.function.contains("define_local") || call.function.contains("define_stream") => {}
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
                let failed = Ex::unary("!", self.value(condition, Mode::Code)?.truth());
                let fail = match self.around.context {
                    crate::Context::Device => Ex::call("fp::trap", []),
                    _ => Ex::call(
                        "fp::fail",
                        [Ex::string("the assertion `%s` failed"), Ex::string(&condition.to_string())],
                    ),
                };
                out.push(Stmt::If(failed, vec![Stmt::Eval(fail)], Vec::new()));
            }
            Statement::Break | Statement::Continue if body.loops == 0 => {
                refuse!("`{statement}` is not inside a loop of the tasklet")
            }
            Statement::Break => out.push(Stmt::Break),
            Statement::Continue => out.push(Stmt::Continue),
            Statement::Return => {
                let end = body.end.unwrap_or_else(|| self.label());
                out.push(Stmt::Goto(*body.end.insert(end)));
            }
        }
        Ok(())
    }

    /// As in Python, the bounds are evaluated once, and assigning the variable does not affect the loop.
    fn for_range(
        &mut self,
        variable: &Name,
        range: &[Expr; 3],
        inner: &[Statement],
        body: &mut Body,
        out: &mut Vec<Stmt>,
    ) -> Result<()> {
        let (mut block, mut bounds, mut ty) = (Vec::new(), Vec::new(), Type::Int32);
        for (name, bound) in ["start", "stop", "step"].into_iter().zip(range) {
            let value = self.value(bound, Mode::Code)?;
            if value.ty.is_integer() && value.ty.common(&Type::Int32) != Type::Int32 {
                ty = Type::Int64;
            }
            let value = Value::new(value.index(), Type::Int64);
            bounds.push(if value.ex.as_int().is_some() {
                value.ex
            } else {
                self.remember(&name.into(), value, &mut block).ex
            });
        }
        let var = self.variable(format!("{variable}_next"), Type::Int64);
        let mut statements = Vec::new();
        self.assign(&Expr::Name(variable.clone()), Value::from_index(var.into(), ty), body, &mut statements)?;
        statements.extend(self.loop_body(inner, body)?);
        block.push(Stmt::repeat(
            Axis { var, start: bounds[0].clone(), stop: bounds[1].clone(), step: bounds[2].clone() },
            statements,
        ));
        out.push(Stmt::Block(block));
        Ok(())
    }

    fn assign_all(&mut self, targets: &[Expr], value: &Expr, body: &mut Body, out: &mut Vec<Stmt>) -> Result<()> {
        if let ([target], false) = (targets, matches!(value, Expr::Tuple(_))) {
            let value = self.value(value, Mode::Code)?;
            return self.assign(target, value, body, out);
        }
        if let Some((last, earlier)) = targets.split_last()
            && let Some([port]) = self.written_ports(last)?.as_deref()
            && let Some((combine, _)) = &port.combine
        {
            let value = self.value(value, Mode::Code)?;
            let old = self.exchange(port, combine, value)?;
            let old = self.remember(&"old".into(), old, out);
            return earlier.iter().try_for_each(|target| self.assign(target, old.clone(), body, out));
        }
        let parts = |expr: &Expr| if let Expr::Tuple(items) = expr { items.to_vec() } else { vec![expr.clone()] };
        let mut values = Vec::new();
        for part in parts(value) {
            let value = self.value(&part, Mode::Code)?;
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

    /// In `a = b = value`, where `b` resolves conflicts, DaCe gives `a` what `b` held before: an atomic fetch.
    fn exchange(&mut self, port: &Port<'g>, combine: &Combine, value: Value) -> Result<Value> {
        if self.around.context == crate::Context::Device
            || combine.result.mentions(&|var| var != combine.old && var != combine.new)
        {
            refuse!("a chained assignment ends in a write-conflict resolution that reads symbols or runs on a GPU"; help: "assign one name at a time");
        }
        let vars = &self.program.vars;
        let function = format!(
            "[]({}, {}) {{ return {}; }}",
            vars.declarator(combine.old),
            vars.declarator(combine.new),
            vars.show(&combine.result)
        );
        Ok(Value::new(
            Ex::call("fp::atomic_update", [port.pointer.clone(), value.assigned_to(&port.dtype), Ex::text(function)]),
            port.dtype.clone(),
        ))
    }

    fn assign(&mut self, target: &Expr, value: Value, body: &mut Body, out: &mut Vec<Stmt>) -> Result<()> {
        if value.ty == Type::Void {
            refuse!("what is assigned to `{target}` has no value");
        }
        if let Some(ports) = self.written_ports(target)? {
            let value = if ports.len() > 1 { self.remember(&"value".into(), value, out) } else { value };
            out.extend(ports.iter().map(|port| port.write(value.clone())));
            return Ok(());
        }
        let place = match target {
            Expr::Name(name)
                if body.variables.contains_key(name)
                    || !(self.locals.contains_key(name) || self.frame.assigned.contains(name)) =>
            {
                let place = self.local_variable(name, &value.ty, false, body);
                if let (Ex::Var(var), true) = (&place.ex, place.ty == unknown()) {
                    // Only the C++ compiler knows the type, so each assignment declares the variable anew.
                    let fresh = self.variable(self.program.vars[*var].name.clone(), unknown());
                    out.push(Stmt::Declare(fresh, Some(value.exact())));
                    self.locals.insert(name.clone(), Local::Value(Value::new(fresh.into(), unknown())));
                    return Ok(());
                }
                place
            }
            Expr::Name(_) | Expr::Index(..) | Expr::Field(..) => self.value(target, Mode::Code)?,
            _ => refuse!("`{target}` cannot be assigned"; help: "assign to a name, an element or a field"),
        };
        out.push(Stmt::Assign(place.ex.clone(), value.stored_in(&place)));
        if let Expr::Name(name) = target {
            out.extend(body.flags.get(name).map(|flag| Stmt::Assign((*flag).into(), Ex::text("true"))));
        }
        Ok(())
    }

    /// The elements that `target` writes, if it is a connector that is written directly.
    fn written_ports(&mut self, target: &Expr) -> Result<Option<Vec<Port<'g>>>> {
        let (base, indices) =
            if let Expr::Index(base, indices) = target { (&**base, Some(indices)) } else { (target, None) };
        let Expr::Name(name) = base else { return Ok(None) };
        let Some(Local::Ports(ports)) = self.locals.get(name).cloned() else { return Ok(None) };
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

    /// The variable `name`, made wide enough for `ty` unless an annotation has `fixed` its type.
    fn local_variable(&mut self, name: &Name, ty: &Type, fixed: bool, body: &mut Body) -> Value {
        let known = body.variables.get(name).copied();
        let (var, fixed) = known.unwrap_or_else(|| (self.variable(name.clone(), ty.clone()), fixed));
        let old = self.program.vars[var].ty.clone();
        // C promotes narrow integers in every operation, which says nothing about the variable.
        let promoted = *ty == Type::Int32 && old.is_integer() && old != Type::Bool;
        let ty = if fixed || promoted || !ty.is_number() { old.clone() } else { old.common(ty) };
        body.widened |= ty != old;
        self.program.vars[var].ty = ty.clone();
        body.variables.insert(name.clone(), (var, fixed));
        self.locals.insert(name.clone(), Local::Value(Value::new(var.into(), ty.clone())));
        Value::new(var.into(), ty)
    }
}
