//! Makes a second copy of some code, which shares nothing with the first that a pass could change.

use rustc_hash::FxHashMap;

use super::{Expr, Program, Stmt, VarId, walk, walk_mut};

impl Program {
    /// The same statements, with sites, labels and declared variables of their own. They come before any target's pass.
    pub fn duplicate(&mut self, body: &[Stmt]) -> Vec<Stmt> {
        let (mut vars, mut labels) = (FxHashMap::default(), FxHashMap::default());
        walk(body, &mut |stmt| {
            stmt.for_each_declared(&mut |var| {
                _ = vars.entry(var).or_insert_with(|| self.vars.insert(self.vars[var].clone()))
            });
            if let Stmt::Label(label) = stmt {
                labels.insert(*label, self.label());
            }
        });
        let rename = |var: &mut VarId| *var = vars.get(var).copied().unwrap_or(*var);
        let renamed = &mut |part: &Expr| Some(Expr::Var(*vars.get(&part.as_var()?)?, part.ty().clone()));
        let mut copy = body.to_vec();
        walk_mut(&mut copy, &mut |stmt| {
            stmt.for_each_expression_mut(&mut |expr| *expr = expr.rewrite(renamed));
            if let Some((_, combine)) = stmt.resolution() {
                [&mut combine.old, &mut combine.new].into_iter().for_each(rename);
            }
            let mut site = None;
            match stmt {
                Stmt::Site(own, _) => site = Some(own),
                Stmt::Declare(var, _) | Stmt::Release(var) => rename(var),
                Stmt::Label(label) | Stmt::Goto(label) => *label = labels.get(label).copied().unwrap_or(*label),
                Stmt::Allocate(new) => [&mut new.pointer, &mut new.holder].into_iter().for_each(rename),
                Stmt::Parallel(team) => rename(&mut team.team),
                Stmt::Map(map) => map.axes.iter_mut().for_each(|axis| rename(&mut axis.var)),
                Stmt::For(counted) => {
                    rename(&mut counted.axis.var);
                    site = counted.guard.as_mut();
                }
                _ => {}
            }
            if let Some(site) = site {
                let mut own = self.sites[*site].clone();
                own.detail.expressions_mut().into_iter().for_each(|expr| *expr = expr.rewrite(renamed));
                *site = self.sites.add(own);
            }
        });
        copy
    }
}
