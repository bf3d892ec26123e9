//! The pass that wraps sites in the probes of the selected providers.

mod elements;
mod selection;
mod support;
mod weave;

pub use elements::marks_for;
use elements::{Around, Holder, for_each_holder};
use flowprobe_ir::{Checked, Diagnostic, Result};
use indexmap::IndexMap;
pub use selection::Selection;
use weave::{Outcomes, Weaver};

use crate::api::Options;
use crate::provider::{Provider, TeamProbe};
use crate::site::{Nesting, Traits};
use crate::tree::{Program, VarId};

/// What the pass leaves besides the probes in the tree.
pub(crate) struct Woven {
    pub warnings: Vec<Diagnostic>,
    /// By the variable of each team that has probes.
    pub teams: rustc_hash::FxHashMap<VarId, TeamProbe>,
    /// Whether a provider takes samples.
    pub is_sampled: bool,
    /// By the sites' ids.
    pub traits: Vec<Traits>,
}

/// Runs after naming and just before printing.
pub(crate) fn instrument(
    program: &mut Program,
    annexes: &[(Nesting, Traits)],
    graph: &Checked,
    options: &Options,
    providers: &mut [Box<dyn Provider>],
) -> Result<Woven> {
    let selections =
        options.selections.iter().map(|text| Selection::parse(text, providers)).collect::<Result<Vec<_>>>()?;
    let mut bodies = program.bodies_mut().map(std::mem::take);
    let mut weaver = Weaver::new(program, annexes, options.vendor, providers, &selections);
    bodies.iter_mut().for_each(|body| weaver.weave(body));
    let outcomes = weaver.outcomes;
    [program.init.body, program.call.body, program.exit.body] = bodies;

    let probing = providers.iter().zip(&outcomes.has_probes).filter(|(_, has_probes)| **has_probes);
    let is_sampled = probing.clone().any(|(provider, _)| provider.takes_samples());
    support::add(program, options.vendor, probing.map(|(provider, _)| &**provider));

    let mut warnings = Vec::new();
    for (text, outcome) in options.selections.iter().zip(&outcomes.of_selection) {
        warnings.extend(
            outcome
                .as_ref()
                .err()
                .map(|reason| Diagnostic::new(format!("the selection {text:?} measures nothing: {reason}"))),
        );
    }
    warnings.extend(too_fine(&outcomes.in_innermost_loops, &options.selections));
    let mut by_cause: IndexMap<String, Vec<Diagnostic>> = IndexMap::new();
    for_each_holder(graph.sdfg(), Around::default(), &mut |holder| {
        let marks = holder.meta.marks.iter().chain(holder.state.and_then(|state| state.symbol_mark.as_ref()));
        for warning in marks.filter_map(|mark| unhonoured(mark, holder, &outcomes, providers)) {
            by_cause.entry(warning.problem.clone()).or_default().push(warning);
        }
    });
    warnings.extend(by_cause.into_values().map(as_one));
    Ok(Woven { warnings, teams: outcomes.teams, is_sampled, traits: outcomes.traits })
}

/// The one warning for all the probes that selections have put in innermost loops.
fn too_fine(sites: &[(usize, String)], selections: &[String]) -> Option<Diagnostic> {
    let (selection, first) = sites.first()?;
    let more = if sites.len() > 1 { format!(" and {} more", sites.len() - 1) } else { String::new() };
    let problem = format!(
        "the selection {:?} puts probes in an innermost loop, at `{first}`{more}, where they can take far longer than the code",
        selections[*selection]
    );
    Some(Diagnostic::new(problem).help("`-i auto` measures such code by samples, and leaves its speed alone"))
}

/// The first of some warnings with one cause, which also counts them and names the elements of the next few.
fn as_one(mut alike: Vec<Diagnostic>) -> Diagnostic {
    const NAMED: usize = 3;
    let mut first = alike.remove(0);
    if !alike.is_empty() {
        let names: Vec<&str> = alike.iter().filter_map(|other| Some(other.at.first()?.as_str())).take(NAMED).collect();
        let rest = if alike.len() > NAMED { ", ..." } else { "" };
        first.problem += &format!(" ({} elements: the one below, {}{rest})", alike.len() + 1, names.join(", "));
    }
    first
}

/// The warning for a mark that had no effect.
fn unhonoured(
    mark: &str,
    holder: &Holder<'_>,
    outcomes: &Outcomes,
    providers: &[Box<dyn Provider>],
) -> Option<Diagnostic> {
    let mut warning = match Selection::parse_mark(mark, providers) {
        Err(problem) => problem,
        Ok(selection) if !selection.is_plain() => return None,
        Ok(selection) => match outcomes.of_mark.get(&(holder.kind, holder.element, selection.provider)) {
            Some(Ok(())) => return None,
            Some(Err(reason)) => Diagnostic::new(reason),
            None if holder.around.in_kernel => Diagnostic::new(weave::IN_DEVICE_CODE),
            None => Diagnostic::new("the element has no code of its own"),
        },
    };
    warning.problem = format!("the mark `{mark}` is not honoured: {}", warning.problem);
    Some(holder.locate(warning))
}
