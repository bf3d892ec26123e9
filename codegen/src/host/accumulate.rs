//! Where every iteration of a loop updates the same element, the loop sums into a variable and updates it once.
//!
//! Applied from the innermost loop outwards, this leaves one atomic update for each thread, and a loop that vectorises.

use flowprobe_ir::Type;
use rustc_hash::FxHashSet;

use crate::lower::TEAM_MEMBER;
use crate::tree::{Changes, Ex, For, Reduction, Stmt, Update, VarId, Vars, walk, walk_mut};

impl Reduction {
    /// The value that changes nothing.
    pub fn identity(self, ty: &Type) -> Ex {
        match self {
            Reduction::Sum | Reduction::BitOr | Reduction::BitXor | Reduction::Or => Ex::Int(0).cast(ty.clone()),
            Reduction::Product | Reduction::And => Ex::Int(1).cast(ty.clone()),
            Reduction::BitAnd => Ex::Int(-1).cast(ty.clone()),
            Reduction::Min => Ex::call(format!("fp::highest<{}>", crate::type_name(ty)), []),
            Reduction::Max => Ex::call(format!("fp::lowest<{}>", crate::type_name(ty)), []),
        }
    }

    /// Whether partial results may be combined in any grouping, and the identity left out, in type `ty`.
    pub fn regroups(self, ty: &Type) -> bool {
        match self {
            _ if ty.is_small_float() => false,
            Reduction::And | Reduction::Or => *ty == Type::Bool,
            Reduction::Min | Reduction::Max => !ty.is_complex(),
            _ => true,
        }
    }

    fn openmp_name(self) -> &'static str {
        ["+", "*", "min", "max", "&", "|", "^", "&&", "||"][self as usize]
    }
}

/// The memory that `body` touches only by updates with one reduction, and that nothing else in it can reach.
pub(super) fn only_reduced(body: &[Stmt], vars: &Vars) -> Vec<VarId> {
    let (mut reduced, mut other) = (Vec::<(VarId, Reduction)>::new(), FxHashSet::default());
    let mut aliased = false;
    walk(body, &mut |stmt| {
        let named = match stmt {
            Stmt::Site(..) => return,
            Stmt::Update(update) => {
                update.target.base().zip(update.combine.reduction.filter(|op| op.regroups(&update.ty)))
            }
            _ => None,
        };
        let mut own_use = named.map(|(base, _)| base);
        stmt.for_each_used(&mut |var| {
            aliased |= !vars[var].is_alone();
            if own_use.take_if(|base| *base == var).is_none() {
                other.insert(var);
            }
        });
        match named.map(|(base, op)| (base, op, reduced.iter().find(|(known, _)| *known == base))) {
            Some((base, op, None)) => reduced.push((base, op)),
            Some((base, op, Some((_, known)))) if op != *known => _ = other.insert(base),
            _ => {}
        }
    });
    reduced.into_iter().map(|(base, _)| base).filter(|base| !aliased && !other.contains(base)).collect()
}

/// `independent` says that the iterations may run in any order, apart from their updates.
pub(super) fn in_registers(mut repeat: For, independent: bool, vars: &mut Vars) -> Vec<Stmt> {
    let mut any = false;
    walk(&repeat.body, &mut |stmt| any |= matches!(stmt, Stmt::Update(_)));
    let candidates = if any && !has_team(&repeat.body, vars) { only_reduced(&repeat.body, vars) } else { Vec::new() };
    if candidates.is_empty() {
        return vec![Stmt::For(Box::new(repeat))];
    }
    let changes = Changes::of(&repeat.body, vars);
    let mut declared = FxHashSet::default();
    walk(&repeat.body, &mut |stmt| stmt.for_each_declared(&mut |var| _ = declared.insert(var)));
    let mut totals: Vec<(VarId, Update)> = Vec::new();
    walk_mut(&mut repeat.body, &mut |stmt| {
        let Stmt::Update(update) = stmt else { return };
        let Some(base) = update.target.base().filter(|base| candidates.contains(base)) else { return };
        let moves = update.target.operands().iter().any(|part| changes.affect(part, vars));
        if moves || update.target.mentions(&|var| declared.contains(&var) || var == repeat.axis.var) {
            return;
        }
        let known = totals.iter().find(|(_, total)| total.target == update.target).map(|(var, _)| *var);
        let var = known.unwrap_or_else(|| {
            let var = vars.add(format!("{}_part", vars[base].name), update.ty.clone());
            totals.push((var, Update { value: var.into(), ..(**update).clone() }));
            var
        });
        (update.target, update.atomic) = (var.into(), false);
    });
    if repeat.pragma.is_none() && !totals.is_empty() {
        vectorise(&mut repeat, &totals, &declared, independent);
    }
    let identity = |total: &Update| total.combine.reduction.map_or(Ex::Int(0), |op| op.identity(&total.ty));
    let before = totals.iter().map(|(var, total)| Stmt::Declare(*var, Some(identity(total))));
    // A loop that updated nothing must not touch the element, which may not even exist.
    let after = totals.iter().map(|(var, total)| {
        Stmt::If(
            Ex::binary("!=", (*var).into(), identity(total)),
            vec![Stmt::Update(Box::new(total.clone()))],
            Vec::new(),
        )
    });
    before.chain([Stmt::For(Box::new(repeat))]).chain(after).collect()
}

/// Whether `body` starts threads or waits for others, which may then read what has been summed so far.
fn has_team(body: &[Stmt], vars: &Vars) -> bool {
    let is_member = |var: VarId| matches!(&vars[var].ty, Type::Opaque(class) if class == TEAM_MEMBER);
    let mut found = false;
    walk(body, &mut |stmt| {
        found |= matches!(stmt, Stmt::Parallel(_)) || matches!(stmt, Stmt::Eval(call) if call.mentions(&is_member))
    });
    found
}

/// Allows the compiler to regroup the sums, if the loop is straight code and carries nothing else round.
fn vectorise(repeat: &mut For, totals: &[(VarId, Update)], declared: &FxHashSet<VarId>, independent: bool) {
    let is_total = |ex: &Ex| totals.iter().any(|(var, _)| *ex == Ex::Var(*var));
    let mut plain = totals.iter().all(|(_, total)| !total.ty.is_complex() && total.ty != Type::Bool)
        && repeat.axis.step.as_int().is_some();
    walk(&repeat.body, &mut |stmt| {
        plain &= match stmt {
            Stmt::Update(update) => is_total(&update.target),
            Stmt::Assign(Ex::Var(var), _) => declared.contains(var),
            Stmt::Assign(target, _) => independent && target.mentions(&|var| var == repeat.axis.var),
            Stmt::Declare(..) | Stmt::Site(..) | Stmt::Block(_) | Stmt::If(..) | Stmt::Comment(_) => true,
            _ => false,
        };
    });
    if plain {
        let clauses = totals
            .iter()
            .filter_map(|(_, total)| total.combine.reduction)
            .map(|op| format!(" reduction({} : {{}})", op.openmp_name()));
        repeat.pragma = Some(clauses.fold("omp simd".to_owned(), |pragma, clause| pragma + &clause));
        repeat.pragma_operands = totals.iter().map(|(var, _)| (*var).into()).collect();
    }
}
