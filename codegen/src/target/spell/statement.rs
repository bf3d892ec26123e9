//! Spells statements.

use flowprobe_ir::Type;

use super::{Speller, var};
use crate::analysis::alias;
use crate::analysis::effects::Effects;
use crate::loops::{
    Binary, Expr, For, Foreign, Hint, Indices, Launch, Occupancy, Outlined, Reach, Restrict, Sharing, Stmt, Update,
    free_variables,
};
use crate::names::type_name;
use crate::tree::{self, Convention, Ex, KernelConvention, LabelId, Passing};

impl Speller<'_> {
    pub(super) fn list(&mut self, body: &[Stmt]) -> Vec<tree::Stmt> {
        let mut out = Vec::with_capacity(body.len());
        body.iter().for_each(|stmt| self.statement(stmt, &mut out));
        out
    }

    fn statement(&mut self, stmt: &Stmt, out: &mut Vec<tree::Stmt>) {
        let spelt = match stmt {
            Stmt::Declare(own, value) => {
                tree::Stmt::Declare(var(*own), value.as_ref().map(|value| self.stored(value, &self.vars[*own].ty)))
            }
            Stmt::Assign(target, value) => tree::Stmt::Assign(self.expr(target), self.stored(value, target.ty())),
            Stmt::Eval(call) => tree::Stmt::Eval(self.expr(call)),
            Stmt::Update(update) => self.update(update),
            Stmt::Foreign(foreign) => self.foreign(foreign),
            Stmt::Block(body) => tree::Stmt::Block(self.list(body)),
            Stmt::If(condition, then, otherwise) => {
                tree::Stmt::If(self.expr(condition), self.list(then), self.list(otherwise))
            }
            Stmt::While(condition, steps, body) => {
                tree::Stmt::While(self.expr(condition), self.list(steps), self.list(body))
            }
            Stmt::For(counted) if counted.declares => {
                out.push(self.own_loop(counted));
                return out.extend(self.guard(counted));
            }
            Stmt::For(counted) => self.symbol_loop(counted, out),
            Stmt::Break => tree::Stmt::Break,
            Stmt::Continue => tree::Stmt::Continue,
            Stmt::Label(label) => tree::Stmt::Label(LabelId(label.0)),
            Stmt::Goto(label) => tree::Stmt::Goto(LabelId(label.0)),
            Stmt::Site(site, body) => {
                let body = self.list(body);
                self.site(*site, body)
            }
            Stmt::Allocate(new) => tree::Stmt::Allocate(Box::new(tree::Allocate {
                name: new.name.clone(),
                pointer: var(new.pointer),
                holder: var(new.holder),
                count: self.expr(&new.count),
                alignment: new.alignment,
                keep: new.keep,
                pool: new.pool,
            })),
            Stmt::Release(holder) => tree::Stmt::Release(var(*holder)),
            Stmt::Parallel(team) => tree::Stmt::Parallel(Box::new(tree::Parallel {
                team: var(team.team),
                condition: team.condition.as_ref().map(|condition| self.expr(condition)),
                threads: team.threads,
                body: self.list(&team.body),
            })),
            Stmt::Outlined(function) => self.outlined(function),
            Stmt::Launch(launch) => self.launch(launch),
            Stmt::Map(_) | Stmt::Copy(_) => unreachable!("the targets replace every map and copy"),
        };
        out.push(spelt);
    }

    fn update(&mut self, Update { target, value, combine, fetch }: &Update) -> tree::Stmt {
        let ty = target.ty();
        let (place, value, result) = (self.expr(target), self.stored(value, ty), self.stored(&combine.result, ty));
        let (old, new, reduction) = (var(combine.old), var(combine.new), combine.reduction);
        if fetch.is_none() && combine.sharing != Sharing::Gathered {
            let (combine, atomic) = (tree::Combine { old, new, result, reduction }, combine.sharing != Sharing::Alone);
            return tree::Stmt::Update(Box::new(tree::Update {
                target: place,
                ty: ty.clone(),
                value,
                combine,
                atomic,
            }));
        }
        // The lambda names nothing but its parameters, so it can be written before the other variables have names.
        let named = result.rewrite(&mut |part| {
            [(old, "old"), (new, "value")].into_iter().find(|own| *part == Ex::Var(own.0)).map(|own| Ex::text(own.1))
        });
        let lambda =
            format!("[]({0} old, {0} value) {{ return {1}; }}", type_name(ty), tree::Vars::default().show(&named));
        match fetch {
            Some(fetch) => {
                let arguments = [place.address(), value, Ex::text(lambda)];
                tree::Stmt::Assign(self.expr(fetch), Ex::call("fp::atomic_update", arguments))
            }
            None => tree::Stmt::Assign(place, Ex::call("fp::gpu::across_block", [value, Ex::text(lambda)])),
        }
    }

    fn foreign(&mut self, Foreign { code, bindings }: &Foreign) -> tree::Stmt {
        self.narrows |= code.contains("float")
            || bindings.iter().any(|each| each.ty.pointee().unwrap_or(&each.ty).real() == Type::Float32);
        let bindings = bindings.iter().map(|each| tree::Binding {
            name: each.name.clone(),
            ty: each.ty.clone(),
            value: self.expr(&each.value),
            by_reference: each.by_reference,
            written: each.written,
        });
        tree::Stmt::Foreign(Box::new(tree::Foreign { code: code.clone(), bindings: bindings.collect() }))
    }

    /// The empty state that a loop passes before each test.
    fn guard(&mut self, counted: &For) -> Option<tree::Stmt> {
        counted.guard.filter(|_| self.is_measured).map(|guard| self.site(guard, Vec::new()))
    }

    fn own_loop(&mut self, counted: &For) -> tree::Stmt {
        let For { axis, test, hint, body, .. } = counted;
        let (mut pragma, mut pragma_operands) = (None, Vec::new());
        match hint {
            None => {}
            Some(Hint::Unroll(count)) => {
                pragma = Some(count.map_or("unroll".to_owned(), |count| format!("GCC unroll {count}")))
            }
            Some(Hint::Rolled) => pragma = Some("unroll 1".to_owned()),
            Some(Hint::Share(kind, 0)) => pragma = Some(format!("omp for schedule({kind}) nowait")),
            Some(Hint::Share(kind, chunk)) => pragma = Some(format!("omp for schedule({kind}, {chunk}) nowait")),
            Some(Hint::Lanes(totals, condition)) => {
                let operation = |op| ["+", "*", "min", "max", "&", "|", "^", "&&", "||"][op as usize];
                let clauses = totals.iter().map(|(op, _)| format!(" reduction({} : {{}})", operation(*op)));
                let clauses = clauses.chain(condition.iter().map(|_| " if({})".to_owned()));
                pragma = Some(clauses.fold("omp simd".to_owned(), |pragma, clause| pragma + &clause));
                pragma_operands =
                    totals.iter().map(|(_, total)| Ex::Var(var(*total))).chain(self.all(condition)).collect();
            }
        }
        let [start, stop, step] = axis.bounds().map(|bound| self.expr(bound));
        let (axis, ascending) = (tree::Axis { var: var(axis.var), start, stop, step }, *test == Some(Binary::Lt));
        let body = self.guard(counted).into_iter().chain(self.list(body)).collect();
        tree::Stmt::For(Box::new(tree::For { axis, pragma, pragma_operands, ascending, body }))
    }

    /// A loop over a symbol, which `out` gives its first value.
    fn symbol_loop(&mut self, For { axis, test, guard, body, .. }: &For, out: &mut Vec<tree::Stmt>) -> tree::Stmt {
        let counter = self.vars.value(axis.var);
        if axis.start != counter {
            out.push(tree::Stmt::Assign(self.expr(&counter), self.expr(&axis.start)));
        }
        let holds = self.expr(&Expr::binary(test.unwrap_or(Binary::Lt), counter.clone(), axis.stop.clone()));
        let next = match axis.step {
            Expr::Int(step @ ..0) => Expr::binary(Binary::Sub, counter.clone(), Expr::Int(step.saturating_neg())),
            _ => Expr::binary(Binary::Add, counter.clone(), axis.step.clone()),
        };
        let steps = vec![tree::Stmt::Assign(self.expr(&counter), self.expr(&next))];
        match guard.filter(|_| self.is_measured) {
            None => tree::Stmt::While(holds, steps, self.list(body)),
            Some(guard) => {
                let leave = tree::Stmt::If(Ex::unary("!", holds), vec![tree::Stmt::Break], Vec::new());
                let head = [self.site(guard, Vec::new()), leave];
                tree::Stmt::While(Ex::text("true"), steps, head.into_iter().chain(self.list(body)).collect())
            }
        }
    }

    fn outlined(&mut self, Outlined { name, is_part, is_large, restrict, body }: &Outlined) -> tree::Stmt {
        let (vars, effects) = (self.vars, Effects::of(body));
        let passing = |own| match (&vars[own], restrict) {
            (described, _) if described.length.is_none() && described.reach == Reach::Exposed => Passing::Reference,
            _ if effects.assigns(own, vars) => {
                if *is_part {
                    Passing::Copied
                } else {
                    Passing::Reference
                }
            }
            (described, _) if !described.is_memory() || alias::is_open(own, vars) => Passing::Value,
            (_, Restrict::IfApart) if alias::is_argument(own, vars) => Passing::RestrictIfApart,
            (_, Restrict::Own) if alias::is_argument(own, vars) => Passing::Value,
            (_, Restrict::None) => Passing::Value,
            _ => Passing::Restrict,
        };
        let parameters = free_variables(body, vars).into_iter().map(|own| (var(own), passing(own))).collect();
        let (name, apart) =
            (self.function_names.take(name), self.apart.filter(|_| *restrict == Restrict::IfApart).map(var));
        self.conventions.functions.insert(name.clone(), Convention { parameters, apart, is_large: *is_large });
        tree::Stmt::Outlined(Box::new(tree::Outlined { name, is_part: *is_part, body: self.list(body) }))
    }

    fn launch(&mut self, launch: &Launch) -> tree::Stmt {
        let (name, parameters) = (self.kernel_names.take(&launch.name), launch.parameters.iter());
        self.indices = parameters.clone().filter(|own| own.is_index).map(|own| own.var).collect();
        let (body, narrow) = (self.list(&launch.body), self.indices.drain(..).map(var).collect());
        let occupancy = match launch.occupancy {
            Occupancy::Bounded { blocks, .. } => tree::Occupancy::Bounded(blocks),
            Occupancy::Unbounded => tree::Occupancy::Unbounded,
            Occupancy::Registers(each) => tree::Occupancy::Registers(each),
        };
        let indices = match launch.indices {
            Indices::Wide => tree::Indices::Wide,
            Indices::Narrow => tree::Indices::Narrow,
            Indices::Either => tree::Indices::Either,
        };
        self.conventions.kernels.insert(name.clone(), KernelConvention { occupancy, indices, narrow });
        tree::Stmt::Launch(Box::new(tree::Launch {
            name,
            head: self.all(&launch.head),
            shape: self.expr(&launch.shape),
            shared_bytes: self.expr(&launch.shared_bytes),
            most_threads: self.expr(&launch.most_threads),
            parameters: parameters
                .map(|own| tree::Parameter { var: var(own.var), constant: own.constant, restrict: own.restrict })
                .collect(),
            body,
        }))
    }
}
