//! Makes a variable of a temporary array in a loop, if only one element of it is used while it lives.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use crate::analysis::access::{self, Access, How, Part};
use crate::analysis::alias::{self, Arguments};
use crate::analysis::effects::Effects;
use crate::loops::{Around, Expr, Program, Stmt, Var, VarId, VarSet, retain, walk};

pub fn run(program: &mut Program) {
    if program.device.is_none() {
        program.with_versions(&mut |program, body, around| list(program, body, around, false));
    }
}

fn list(program: &mut Program, body: &mut Vec<Stmt>, around: Around, in_loop: bool) {
    let mut arrays = Candidates::default();
    for stmt in body.iter_mut() {
        if let Stmt::Declare(var, value) = stmt
            && in_loop
            && program.vars[*var].is_plain_array()
            && value.as_ref().is_none_or(|value| *value == Expr::zero(value.ty().clone()))
        {
            arrays.insert(*var, Uses::default());
        }
        let (inside, in_loop) = (around.inside(stmt), in_loop || stmt.is_loop());
        stmt.for_each_list_mut(&mut |inner| list(program, inner, inside, in_loop));
    }
    if !arrays.is_empty() {
        keep_single(&mut arrays, body, program);
    }
    if !arrays.is_empty() {
        replace(&arrays, body, program, around);
    }
}

type Candidates = IndexMap<VarId, Uses, FxBuildHasher>;

#[derive(Default)]
struct Uses {
    element: Option<Expr>,
    holder: Option<VarId>,
}

fn keep_single(arrays: &mut Candidates, body: &[Stmt], program: &Program) {
    let vars = &program.vars;
    walk(body, &mut |stmt| match stmt {
        Stmt::Declare(var, _) if arrays.contains_key(var) => {}
        Stmt::Site(site, _) => program.sites[*site].for_each_shown(&mut |var| _ = arrays.swap_remove(&var)),
        _ => {
            access::of_statement(stmt, &mut |Access { var, how, part }| {
                let Some(uses) = arrays.get_mut(&var) else { return };
                let is_single = match (stmt, how, part) {
                    (Stmt::Allocate(new), How::Rebind, _) => {
                        !new.keep && uses.holder.replace(new.holder).is_none_or(|known| known == new.holder)
                    }
                    (Stmt::Foreign(_), ..) => false,
                    (_, _, Part::Element(element)) if element.buffer.element == *vars[var].element() => {
                        let (root, offset) = alias::position(element);
                        let offset = if vars[var].length == Some(1) { Expr::Int(0) } else { offset.to_expr() };
                        root.as_var() == Some(var) && *uses.element.get_or_insert_with(|| offset.clone()) == offset
                    }
                    _ => false,
                };
                if !is_single {
                    arrays.swap_remove(&var);
                }
            });
        }
    });
    let effects = std::cell::LazyCell::new(|| Effects::of(body));
    let stays = |offset: &Expr| offset.as_int().is_some() || !effects.affect(offset, Arguments::MayOverlap, vars);
    arrays.retain(|var, uses| {
        uses.element.as_ref().is_some_and(stays) && (vars[*var].length.is_some() || uses.holder.is_some())
    });
}

fn replace(arrays: &Candidates, body: &mut Vec<Stmt>, Program { vars, sites, .. }: &mut Program, around: Around) {
    let holders: VarSet = arrays.values().filter_map(|uses| uses.holder).collect();
    let mut values = IndexMap::<VarId, VarId, FxBuildHasher>::default();
    for array in arrays.keys() {
        let own = &vars[*array];
        sites.remark(around.site, "registers", "a temporary of which one element is used is a variable", &own.name);
        let storage = flowprobe_ir::Storage::Register;
        values.insert(*array, vars.insert(Var { ty: own.element().clone(), length: None, storage, ..own.clone() }));
    }
    let value_of =
        |part: &Expr| Some(vars.value(*values.get(&part.base().filter(|_| matches!(part, Expr::Element(_)))?)?));
    retain(body, &mut |stmt| {
        match stmt {
            Stmt::Declare(var, _) | Stmt::Release(var) if holders.contains(var) => return false,
            Stmt::Allocate(new) if holders.contains(&new.holder) => return false,
            Stmt::Declare(var, _) if let Some(own) = values.get(var) => {
                *stmt = Stmt::Declare(*own, Some(Expr::zero(vars[*own].ty.clone())))
            }
            Stmt::Site(site, _) => sites[*site].forget(&|var| values.contains_key(&var)),
            _ => stmt.for_each_expression_mut(&mut |expr| {
                if expr.mentions(&|var| values.contains_key(&var)) {
                    *expr = expr.rewrite(&mut |part| value_of(part));
                }
            }),
        }
        true
    });
}
