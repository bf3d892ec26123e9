//! A provider that prints the page faults of each execution of a site.

use flowprobe::codegen::names::string_literal;
use flowprobe::codegen::{Answer, Library, Place, Probe, Provider, SiteKind, Support};

pub struct Faults;

const COUNTER: &str = "static inline long fp_page_faults() {
  rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_minflt + usage.ru_majflt;
}";

impl Provider for Faults {
    fn name(&self) -> &str {
        "faults"
    }

    fn summary(&self) -> &str {
        "Prints the process's page faults during each state and map"
    }

    fn suits(&self, kind: SiteKind) -> bool {
        matches!(kind, SiteKind::State | SiteKind::Map)
    }

    fn probe(&self, place: &Place<'_>) -> Answer {
        let (before, name) = (place.local(), string_literal(&place.site.name));
        let open = format!("const long {before} = fp_page_faults();");
        let close = format!(r#"printf("%s: %ld page faults\n", {name}, fp_page_faults() - {before});"#);
        // A parallel map is offered again for each thread, but the count is the whole process's.
        Ok((!place.site.per_thread).then(|| Probe::around(open, close)))
    }

    fn support(&self, _: &Library<'_>) -> Support {
        let includes = vec!["<stdio.h>".into(), "<sys/resource.h>".into()];
        Support { includes, declarations: COUNTER.into(), ..Support::default() }
    }
}
