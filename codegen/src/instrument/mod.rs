//! The pass that wraps sites in the probes of the selected providers.

mod elements;
mod selection;
mod support;
mod weave;

pub use elements::marks_for;
use elements::{Around, Holder, for_each_holder};
use flowprobe_ir::{Checked, Diagnostic, Result};
pub use selection::Selection;
use weave::{Outcomes, Weaver};

use crate::api::Options;
use crate::provider::Provider;
use crate::tree::Program;

/// Runs after naming and just before printing. Returns the warnings.
pub(crate) fn instrument(
    program: &mut Program,
    graph: &Checked,
    options: &Options,
    providers: &mut [Box<dyn Provider>],
) -> Result<Vec<Diagnostic>> {
    let selections =
        options.selections.iter().map(|text| Selection::parse(text, providers)).collect::<Result<Vec<_>>>()?;
    let mut bodies = program.bodies_mut().map(std::mem::take);
    let mut weaver = Weaver::new(program, options.vendor, providers, &selections);
    bodies.iter_mut().for_each(|body| weaver.weave(body));
    let outcomes = weaver.outcomes;
    [program.init.body, program.call.body, program.exit.body] = bodies;

    let probing = providers.iter().zip(&outcomes.has_probes).filter(|(_, has_probes)| **has_probes);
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
    for_each_holder(graph.sdfg(), Around::default(), &mut |holder| {
        let marks = holder.meta.marks.iter().chain(holder.state.and_then(|state| state.symbol_mark.as_ref()));
        warnings.extend(marks.filter_map(|mark| unhonoured(mark, holder, &outcomes, providers)));
    });
    Ok(warnings)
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
