//! Prints statements.

use std::fmt::{Display, Write};

use flowprobe_ir::Type;

use super::Printer;
use super::exits::{Enclosing, may_throw};
use super::text::Text;
use crate::names::{comment, string_literal, type_name};
use crate::tree::{Allocate, Ex, For, Foreign, Parallel, Reduction, Stmt, Update};
use crate::tree::{Site, site_comment};

impl<'p> Printer<'p> {
    pub(super) fn line(&mut self, text: impl Display) {
        self.out.line(text);
    }

    /// `HEAD {`, what `inside` prints, and `}`.
    pub(super) fn braced(&mut self, head: impl Display, inside: impl FnOnce(&mut Self)) {
        self.out.open(head);
        inside(self);
        self.out.close("");
    }

    pub(super) fn list(&mut self, body: &'p [Stmt]) {
        let depth = self.enclosing.len();
        self.enclosing.extend(
            body.iter()
                .filter_map(|stmt| if let Stmt::Label(label) = stmt { Some(Enclosing::Label(*label)) } else { None }),
        );
        body.iter().for_each(|stmt| self.statement(stmt));
        self.enclosing.truncate(depth);
    }

    /// In braces only if it declares something.
    pub(super) fn scope(&mut self, body: &'p [Stmt]) {
        if body.iter().any(|stmt| matches!(stmt, Stmt::Declare(..) | Stmt::Text(_))) {
            self.braced("", |this| this.list(body));
        } else {
            self.list(body);
        }
    }

    fn statement(&mut self, stmt: &'p Stmt) {
        let vars = &self.program.vars;
        match stmt {
            Stmt::Comment(text) => self.line(format_args!("// {}", comment(text))),
            Stmt::Declare(var, None) => self.line(format_args!("{};", vars.declarator(*var))),
            Stmt::Declare(var, Some(value)) => {
                self.line(format_args!("{} = {};", vars.declarator(*var), vars.show(value)))
            }
            Stmt::Assign(target, value) => self.line(format_args!("{} = {};", vars.show(target), vars.show(value))),
            Stmt::Eval(value) => self.line(format_args!("{};", vars.show(value))),
            Stmt::Update(update) => self.update(update),
            Stmt::Text(text) => text.lines().for_each(|line| self.line(line)),
            Stmt::Foreign(foreign) => self.foreign(foreign),
            Stmt::Block(body) => {
                let (comments, rest) = body.split_at(usize::from(matches!(body.first(), Some(Stmt::Comment(_)))));
                self.list(comments);
                self.scope(rest);
            }
            Stmt::If(condition, then, otherwise) => self.branch(condition, then, otherwise),
            Stmt::While(condition, update, body) => self.repeat_while(condition, update, body),
            Stmt::For(repeat) => self.repeat_for(repeat),
            Stmt::Break => self.jump("break;", &|around| matches!(around, Enclosing::Loop)),
            Stmt::Continue => self.jump("continue;", &|around| matches!(around, Enclosing::Loop)),
            Stmt::Label(label) => self.line(format_args!("label_{}:;", label.0)),
            Stmt::Goto(label) => {
                self.jump(
                    &format!("goto label_{};", label.0),
                    &|around| matches!(around, Enclosing::Label(own) if own == label),
                );
            }
            Stmt::Guard(guard) => self.guard(guard),
            Stmt::Site(site, body) => self.site(site, body),
            Stmt::Allocate(allocate) => self.allocate(allocate),
            Stmt::Release(holder) => self.line(format_args!("{}.release();", vars.show(&(*holder).into()))),
            Stmt::Parallel(team) => self.parallel(team),
            Stmt::Outlined(function) => self.outlined(function),
            Stmt::Launch(launch) => self.launch(launch),
            Stmt::Map(_) | Stmt::Copy(_) => unreachable!("the targets replace every map and copy"),
        }
    }

    fn site(&mut self, site: &Site, body: &'p [Stmt]) {
        if body.is_empty() {
            return;
        }
        let first = self.out.next_line();
        let about = site_comment(site.kind, &site.label, site.source.as_ref()).filter(|_| !site.per_thread);
        about.into_iter().for_each(|text| self.line(format_args!("// {}", comment(&text))));
        let (functions, around) = (self.functions.len(), self.out.site());
        self.out.set_site(site.id);
        self.scope(body);
        self.out.set_site(around);
        if let Some(id) = site.id {
            self.note_site(id, site, first, functions);
        }
    }

    fn branch(&mut self, condition: &Ex, then: &'p [Stmt], mut otherwise: &'p [Stmt]) {
        let vars = &self.program.vars;
        self.out.open(format_args!("if ({})", vars.show(condition)));
        self.list(then);
        while let [Stmt::If(condition, then, rest)] = otherwise {
            self.out.reopen(format_args!("else if ({})", vars.show(condition)));
            self.list(then);
            otherwise = rest;
        }
        if !otherwise.is_empty() {
            self.out.reopen("else");
            self.list(otherwise);
        }
        self.out.close("");
    }

    fn loop_body(&mut self, head: impl Display, body: &'p [Stmt]) {
        self.enclosing.push(Enclosing::Loop);
        self.braced(head, |this| this.list(body));
        self.enclosing.pop();
    }

    fn repeat_while(&mut self, condition: &Ex, update: &[Stmt], body: &'p [Stmt]) {
        let vars = &self.program.vars;
        let step = |stmt: &Stmt| {
            if let Stmt::Assign(target, value) = stmt {
                Some(format!("{} = {}", vars.show(target), vars.show(value)))
            } else {
                None
            }
        };
        match update.iter().filter_map(step).collect::<Vec<_>>().join(", ").as_str() {
            "" => self.loop_body(format_args!("while ({})", vars.show(condition)), body),
            steps => self.loop_body(format_args!("for (; {}; {steps})", vars.show(condition)), body),
        }
    }

    fn repeat_for(&mut self, repeat: &'p For) {
        let (vars, axis) = (&self.program.vars, &repeat.axis);
        if let Some(pragma) = &repeat.pragma {
            let filled = repeat
                .pragma_operands
                .iter()
                .fold(pragma.clone(), |text, operand| text.replacen("{}", &vars.show(operand).to_string(), 1));
            self.line(format_args!("#pragma {filled}"));
        }
        let before = |op| Ex::binary(op, axis.var.into(), axis.stop.clone());
        let condition = match axis.step {
            Ex::Int(..0) => before(">"),
            Ex::Int(0) => Ex::text("false"),
            Ex::Int(_) => before("<"),
            _ if repeat.ascending => before("<"),
            _ => Ex::select(
                Ex::binary(">", axis.step.clone(), Ex::Int(0)),
                before("<"),
                Ex::binary("&&", axis.step.clone(), before(">")),
            ),
        };
        let name = &vars[axis.var].name;
        let step =
            if axis.step == Ex::Int(1) { format!("++{name}") } else { format!("{name} += {}", vars.show(&axis.step)) };
        self.loop_body(
            format_args!(
                "for ({} = {}; {}; {step})",
                vars.declarator(axis.var),
                vars.show(&axis.start),
                vars.show(&condition)
            ),
            &repeat.body,
        );
    }

    fn update(&mut self, update: &Update) {
        let (vars, combine) = (&self.program.vars, &update.combine);
        let (address, value) = (update.target.clone().address(), vars.show(&update.value));
        let function = || {
            format!(
                "[&]({}, {}) {{ return {}; }}",
                vars.declarator(combine.old),
                vars.declarator(combine.new),
                vars.show(&combine.result)
            )
        };
        match (update.atomic, combine.reduction) {
            (true, _) if self.in_kernel => {
                self.line(format_args!("fp::gpu::atomic_update({}, {value}, {});", vars.show(&address), function()));
            }
            (true, Some(Reduction::Sum)) if update.ty != Type::Bool => {
                self.line(format_args!("fp::atomic_add({}, {}({value}));", vars.show(&address), type_name(&update.ty)));
            }
            (true, _) => {
                self.line(format_args!("fp::atomic_update({}, {value}, {});", vars.show(&address), function()))
            }
            (false, Some(_)) => {
                let exact = matches!(update.value, Ex::Var(var) if vars[var].ty == update.ty);
                let new = if exact { update.value.clone() } else { update.value.clone().cast(update.ty.clone()) };
                let operands = [(combine.old, &update.target), (combine.new, &new)];
                let result = combine.result.rewrite(&mut |part| {
                    operands.iter().find(|(var, _)| *part == Ex::Var(*var)).map(|(_, ex)| (*ex).clone())
                });
                self.line(format_args!("{} = {};", vars.show(&update.target), vars.show(&result)));
            }
            (false, None) => self.line(format_args!("{0} = {1}({0}, {value});", vars.show(&update.target), function())),
        }
    }

    /// A lambda gives the user's code exactly the names that it expects, whatever ours are.
    fn foreign(&mut self, foreign: &Foreign) {
        let (mut parameters, mut arguments) = (String::new(), String::new());
        for (index, binding) in foreign.bindings.iter().enumerate() {
            let (separator, reference) =
                (if index == 0 { "" } else { ", " }, if binding.by_reference { "&" } else { "" });
            _ = write!(parameters, "{separator}{}{reference} {}", type_name(&binding.ty), binding.name);
            _ = write!(arguments, "{separator}{}", self.program.vars.show(&binding.value));
        }
        self.out.open(format_args!("[&]({parameters})"));
        self.braced("", |this| this.out.verbatim(&foreign.code));
        self.out.close(format_args!("({arguments});"));
    }

    fn allocate(&mut self, allocate: &Allocate) {
        let vars = &self.program.vars;
        let element = vars[allocate.pointer].ty.pointee().map(type_name).unwrap_or_default();
        let [pointer, holder] = [allocate.pointer, allocate.holder].map(|var| vars.show(&var.into()).to_string());
        let (method, name) = (if allocate.keep { "ensure" } else { "allocate" }, string_literal(&allocate.name));
        self.line(format_args!(
            "{pointer} = {holder}.{method}<{element}>({}, {name}, {});",
            vars.show(&allocate.count),
            allocate.alignment
        ));
    }

    /// The body is little more than a call, so it is printed again for the case without a team.
    fn parallel(&mut self, parallel: &'p Parallel) {
        let (vars, throws) = (&self.program.vars, may_throw(&parallel.body));
        match &parallel.condition {
            Some(condition) => self.out.open(format_args!("if ({})", vars.show(condition))),
            None => self.out.open(""),
        }
        let probe = self.teams.get(&parallel.team);
        probe.iter().flat_map(|probe| probe.around.lines()).for_each(|line| self.line(line));
        if throws {
            self.line("fp::Relay fp_relay;");
        }
        let threads = if parallel.threads > 0 { format!(" num_threads({})", parallel.threads) } else { String::new() };
        self.line(format_args!("#pragma omp parallel{threads}"));
        self.out.open(if throws { "try" } else { "" });
        self.line(format_args!("{} = fp::this_team();", vars.declarator(parallel.team)));
        probe.iter().flat_map(|probe| probe.on_each_thread.lines()).for_each(|line| self.line(line));
        let start = self.out.mark();
        self.list(&parallel.body);
        let body: Text = self.out.since(start);
        if throws {
            self.catch_into("fp_relay");
            self.line("fp_relay.pass_on();");
        } else {
            self.out.close("");
        }
        if parallel.condition.is_some() {
            self.out.reopen("else");
            self.line(format_args!("{};", vars.declarator(parallel.team)));
            self.out.paste_outdented(&body);
        }
        self.out.close("");
    }
}
