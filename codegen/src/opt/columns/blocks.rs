//! Makes a map over blocks of each run that the pass `columns` has found. The run's work has been counted by then.

use std::rc::Rc;

use flowprobe_ir::Type;
use rustc_hash::FxHashMap;

use crate::analysis::cost;
use crate::edit::nested;
use crate::loops::{
    Axis, Binary, Buffer, Columns, Conduct, Detail, Division, Expr, Map, Narrowed, Program, SiteId, Spread, Stmt,
    VarId, class, rewrite_all, walk_mut,
};

pub fn run(program: &mut Program) {
    if !program.sites.iter().any(|site| matches!(site.detail, Detail::Columns(_))) {
        return;
    }
    program.bottom_up(&mut |program, stmt, _| {
        let Stmt::Site(site, body) = stmt else { return };
        if let Detail::Columns(columns) = &program.sites[*site].detail {
            let columns = (**columns).clone();
            program.sites[*site].detail = Detail::None;
            *body = in_blocks(program, *site, columns, std::mem::take(body));
        }
    });
}

fn in_blocks(program: &mut Program, site: SiteId, columns: Columns, body: Vec<Stmt>) -> Vec<Stmt> {
    let Columns { loops, span: [first, last], narrowed, are_lanes, bytes } = columns;
    let mut map = Map::new(program.sites[site].meta.label.clone(), Spread::Threads, Vec::new(), body);
    let enough =
        cost::of_map(&map).map_or(Expr::bool(true), |work| Expr::binary(Binary::Ge, work, cost::team_threshold()));
    let vars = &mut program.vars;
    let (plan, block) = (vars.add("blocks", class("Blocks")), vars.add("block", Type::Int64));
    let [start, width, begin, end] = ["first_column", "width", "begin", "end"].map(|name| vars.add(name, Type::Int64));
    let shared = vars.add("is_shared", Type::Bool);
    let field = |name: &str, ty| vars.value(plan).field(name, ty);
    let arguments = [last.clone() - vars.value(start), bytes, Expr::bool(are_lanes), enough];
    let mut out = vec![
        Stmt::Declare(start, Some(first)),
        Stmt::Declare(plan, Some(Expr::call("fp::blocks", Conduct::Pure, class("Blocks"), arguments))),
        Stmt::Declare(width, Some(field("width", Type::Int64))),
        Stmt::Declare(shared, Some(field("is_shared", Type::Bool))),
    ];
    map.axes = vec![Axis::upto(block, field("count", Type::Int64))];
    let [start, width, from, to, shared] = [start, width, begin, end, shared].map(|var| vars.value(var));

    let offsets: FxHashMap<VarId, i64> = loops.into_iter().collect();
    walk_mut(&mut map.body, &mut |stmt| {
        for axis in stmt.axes_mut() {
            if let Some(offset) = offsets.get(&axis.var) {
                axis.start = axis.start.clone().max(from.clone() - Expr::Int(*offset));
                axis.stop = axis.stop.clone().min(to.clone() - Expr::Int(*offset));
            }
        }
    });
    narrow(&mut map.body, &narrowed, &from, &width);
    for array in narrowed.iter().filter_map(|own| own.buffer.start.as_var()) {
        program.sites.remark(
            site,
            "blocks",
            "a temporary has only the columns of one block",
            &program.vars[array].name,
        );
    }
    nested::put_in_team(program, &mut map.body, &shared, &|axis| offsets.contains_key(&axis.var));
    walk_mut(&mut map.body, &mut |stmt| {
        // What was counted is the work of all the blocks together.
        if let Stmt::Site(inner, _) = stmt {
            program.sites[*inner].work = None;
            program.sites[*inner].forget(&|var| narrowed.iter().any(|own| own.buffer.start.as_var() == Some(var)));
        }
    });
    let head = [
        Stmt::Declare(begin, Some(start + program.vars.value(block) * width.clone())),
        Stmt::Declare(end, Some((from + width).min(last))),
    ];
    map.body.splice(0..0, head);
    let (free, divided) = (vec![block], vec![block]);
    map.division = Division { free, divided, conditions: vec![shared], is_blocks: true, is_uneven: false };
    out.push(Stmt::Map(Box::new(map)));
    out
}

/// Gives each temporary `width` columns, of which the first is `begin`.
fn narrow(body: &mut [Stmt], narrowed: &[Narrowed], begin: &Expr, width: &Expr) {
    type Layouts = FxHashMap<VarId, (Rc<Buffer>, usize, Expr, Expr)>;
    fn moved(part: &Expr, layouts: &Layouts) -> Option<Expr> {
        let Expr::Element(element) = part else { return None };
        let (buffer, axis, first, _) = layouts.get(&element.buffer.start.as_var()?)?;
        let mut indices =
            Vec::from_iter(element.indices.iter().map(|own| own.rewrite(&mut |inner| moved(inner, layouts))));
        indices[*axis] = indices[*axis].clone() - first.clone();
        Some(buffer.at(indices))
    }
    let layout = |Narrowed { buffer, order, axis, offset }: &Narrowed| {
        let (mut buffer, mut count) = (buffer.clone(), Expr::Int(1));
        buffer.extents[*axis] = Some(width.clone());
        for own in order {
            buffer.strides[*own] = count.clone();
            count = count * buffer.extents[*own].clone()?;
        }
        Some((buffer.start.as_var()?, (Rc::new(buffer), *axis, begin.clone() - Expr::Int(*offset), count)))
    };
    let layouts: Layouts = narrowed.iter().filter_map(layout).collect();
    if layouts.is_empty() {
        return;
    }
    rewrite_all(body, &mut |part| moved(part, &layouts));
    walk_mut(body, &mut |stmt| {
        if let Stmt::Allocate(new) = stmt
            && let Some((.., count)) = layouts.get(&new.pointer)
        {
            new.count = count.clone();
        }
    });
}
