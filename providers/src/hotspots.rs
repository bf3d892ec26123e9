//! `hotspots`: samples of the program counter. Its probes only tell the runtime which threads are inside a call.

use flowprobe_codegen::names::string_literal;
use flowprobe_codegen::{Answer, Channel, Library, Place, Probe, Provider, SiteKind, Support, TeamProbe};

use crate::meter::declare;

pub struct Hotspots;

fn code(library: &Library<'_>) -> String {
    format!("{}_code_{}", library.channel(), library.signature.name)
}

impl Provider for Hotspots {
    fn name(&self) -> &str {
        "hotspots"
    }

    fn summary(&self) -> &str {
        "Samples of the unchanged code, by site and source line"
    }

    fn suits(&self, kind: SiteKind) -> bool {
        kind == SiteKind::Sdfg
    }

    fn probe(&self, place: &Place<'_>) -> Answer {
        if !place.nesting.is_call {
            return Err("samples are taken in whole calls; mark the outermost graph".into());
        }
        let more = format!(", {}, {}", code(&place.library), place.nesting.has_own_code);
        let mut open = declare("SampledCall", place, &more);
        if !place.site.symbols.is_empty() {
            let names = Vec::from_iter(place.site.symbols.iter().map(|(name, ..)| name.as_str())).join(" ");
            let values = Vec::from_iter(place.site.symbols.iter().map(|(_, _, value)| place.show(value))).join(", ");
            open += &format!("{}.sizes({}, {values});\n", place.local(), string_literal(&names));
        }
        Ok(Some(Probe::scoped(open)))
    }

    fn team_probe(&self, place: &Place<'_>) -> Option<TeamProbe> {
        let declare = |threads| declare("InTeam", place, &format!(", {}, {threads}", code(&place.library)));
        Some(TeamProbe { around: declare("0"), on_each_thread: declare("unsigned(fp::this_team().size)") })
    }

    fn takes_samples(&self) -> bool {
        true
    }

    fn support(&self, library: &Library<'_>) -> Support {
        let code = code(library);
        let mut support = Support {
            includes: vec!["\"flowprobe/measure_hotspots.hpp\"".into()],
            declarations: format!("extern fp::measure::Code {code};"),
            definitions: format!("fp::measure::Code {code};"),
            set_up: format!("fp::measure::prepare_sampling({}, {code});", library.channel()),
            channel: Some(Channel::default()),
            ..Support::default()
        };
        // Line tables change no instruction. The macro has the build keep what the compiler says about its loops.
        support.needs.compile_flags.extend(["-g1".into(), "-DFLOWPROBE_SAMPLED".into()]);
        support
    }
}
