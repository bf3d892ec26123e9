//! Checks the rules that every pass may rely on, and so has to keep.

use flowprobe_ir::Type;
use rustc_hash::FxHashSet;

use super::{Expr, Function, Home, LabelId, Op, Program, SiteId, Stmt, VarId, index_type};

/// The broken rules, each with the site that it is in.
pub fn problems(program: &Program) -> Vec<String> {
    let mut verifier = Verifier { program, declared: Vec::new(), sites: FxHashSet::default(), problems: Vec::new() };
    verifier.declared.resize(program.vars.iter().count(), false);
    let workspaces = program.workspaces.iter().flat_map(|each| [&each.measure, &each.attach]);
    for function in program.functions().map(|(_, function)| function).into_iter().chain(workspaces) {
        verifier.function(function);
    }
    verifier.problems
}

struct Verifier<'p> {
    program: &'p Program,
    /// Whether each variable is in scope.
    declared: Vec<bool>,
    sites: FxHashSet<SiteId>,
    problems: Vec<String>,
}

/// What lies around a statement.
#[derive(Clone, Copy, Default)]
struct Place<'a> {
    site: Option<SiteId>,
    in_loop: bool,
    /// The innermost list with labels that a jump can reach.
    labels: Option<&'a Labels<'a>>,
}

struct Labels<'a>(FxHashSet<LabelId>, Option<&'a Labels<'a>>);

impl Verifier<'_> {
    fn require(&mut self, holds: bool, place: Place<'_>, problem: impl FnOnce() -> String) {
        if !holds {
            let site = place.site.map_or("no site".to_owned(), |site| self.program.sites[site].describe());
            self.problems.push(format!("{} in {site}", problem()));
        }
    }

    fn function(&mut self, function: &Function) {
        let given: Vec<VarId> = function.parameters.iter().copied().chain([self.program.state]).collect();
        given.iter().for_each(|var| self.declared[var.index()] = true);
        self.list(&function.body, Place::default());
        given.iter().for_each(|var| self.declared[var.index()] = false);
    }

    fn list(&mut self, body: &[Stmt], place: Place<'_>) {
        let own = body.iter().filter_map(|stmt| if let Stmt::Label(label) = stmt { Some(*label) } else { None });
        let labels = Labels(own.collect(), place.labels);
        let place = Place { labels: if labels.0.is_empty() { place.labels } else { Some(&labels) }, ..place };
        let mut lasting = Vec::new();
        for stmt in body {
            let mut own = Vec::new();
            stmt.for_each_declared(&mut |var| own.push(var));
            for var in &own {
                let name = &self.program.vars[*var].name;
                self.require(!self.declared[var.index()], place, || format!("`{name}` is declared twice"));
                self.declared[var.index()] = true;
            }
            self.statement(stmt, place);
            if matches!(stmt, Stmt::Declare(..)) {
                lasting.append(&mut own);
            }
            own.iter().for_each(|var| self.declared[var.index()] = false);
        }
        lasting.iter().for_each(|var| self.declared[var.index()] = false);
    }

    fn statement(&mut self, stmt: &Stmt, mut place: Place<'_>) {
        let vars = &self.program.vars;
        stmt.for_each_used(&mut |var| {
            let is_there = self.declared[var.index()] || vars[var].home != Home::Local;
            self.require(is_there, place, || format!("`{}` is used outside its scope", vars[var].name));
        });
        stmt.for_each_expression(&mut |expr| {
            expr.walk(&mut |part| {
                let problem = self.flaw(part);
                self.require(problem.is_none(), place, || problem.unwrap_or_default());
            })
        });
        let problem = match stmt {
            Stmt::Assign(target, _) if !target.is_place() => "a value is assigned to",
            Stmt::Update(update) if !update.target.is_place() => "a value is updated",
            Stmt::Break | Stmt::Continue if !place.in_loop => "a jump has no loop",
            Stmt::Goto(label) if !reaches(place, *label) => "a jump cannot reach its label",
            Stmt::While(_, steps, _) if !steps.iter().all(|step| matches!(step, Stmt::Assign(..))) => {
                "a loop's step is no assignment"
            }
            Stmt::For(inner) if !is_whole(&vars[inner.axis.var].ty) => "a counter is no integer",
            Stmt::Map(map) if map.axes.iter().any(|axis| vars[axis.var].ty != Type::Int64) => {
                "a map's counter does not have 64 bits"
            }
            Stmt::Map(map) if !map.division.divided.iter().all(|axis| map.division.free.contains(axis)) => {
                "threads divide an axis that is not free"
            }
            Stmt::Site(site, _) if !self.sites.insert(*site) => "a site stands twice",
            _ => "",
        };
        self.require(problem.is_empty(), place, || problem.to_owned());
        match stmt {
            Stmt::Site(site, _) => place.site = Some(*site),
            Stmt::While(..) | Stmt::For(_) => place.in_loop = true,
            Stmt::Map(_) | Stmt::Parallel(_) | Stmt::Outlined(_) | Stmt::Launch(_) => {
                place = Place { site: place.site, ..Place::default() }
            }
            _ => {}
        }
        stmt.for_each_list(&mut |inner| self.list(inner, place));
    }

    fn flaw(&self, expr: &Expr) -> Option<String> {
        let vars = &self.program.vars;
        let is_sound = match (expr, expr.parts()) {
            (Expr::Var(var, _), _) if *expr != vars.value(*var) => {
                return Some(format!("`{}` is used as {}", vars[*var].name, expr.ty()));
            }
            (Expr::Element(element), _) => {
                let are_whole = |(index, stride): (&Expr, &Expr)| is_whole(index.ty()) && is_whole(stride.ty());
                element.indices.len() == element.buffer.strides.len() && element.terms().all(are_whole)
            }
            (_, Some((Op::Binary(op), operands))) => {
                operands.len() == 2 && (*expr.ty() == Type::Bool || !(op.is_comparison() || op.is_logical()))
            }
            (_, Some((Op::Address | Op::Output, operands))) => matches!(operands, [place] if place.is_place()),
            (_, Some((Op::Unary(_) | Op::Cast | Op::Field(_) | Op::ReadOnly, operands))) => operands.len() == 1,
            (_, Some((Op::Select, operands))) => operands.len() == 3,
            _ => true,
        };
        (!is_sound).then(|| format!("`{}` has the wrong operands", super::text::expression(expr, vars)))
    }
}

fn is_whole(ty: &Type) -> bool {
    ty.is_integer() || *ty == index_type()
}

fn reaches(place: Place<'_>, label: LabelId) -> bool {
    std::iter::successors(place.labels, |labels| labels.1).any(|labels| labels.0.contains(&label))
}
