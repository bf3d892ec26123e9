//! `gpu-events`: times on the stream where the work runs, from events that nobody waits for.

use flowprobe_codegen::{Answer, Channel, Library, Place, Probe, Provider, SiteKind, Support};

use crate::meter::{self, work};

pub struct GpuEvents;

fn pool(library: &Library<'_>) -> String {
    format!("{}_pool_{}", library.channel(), library.signature.name)
}

impl Provider for GpuEvents {
    fn name(&self) -> &str {
        "gpu-events"
    }

    fn summary(&self) -> &str {
        "Time on the GPU's streams, without waiting for the device"
    }

    fn dace_names(&self) -> &[&str] {
        &["GPU_Events"]
    }

    fn suits(&self, kind: SiteKind) -> bool {
        meter::computes(kind)
    }

    fn probe(&self, place: &Place<'_>) -> Answer {
        let stream = place.site.stream.as_ref().filter(|_| place.contents.gpu_work && !place.site.per_thread);
        let stream = place.show(stream.ok_or("it puts no work on a GPU; `timer` measures the host")?);
        let open = format!(
            "fp::measure::EventTimer {}{{{}, {}, {stream}}};\n",
            place.local(),
            pool(&place.library),
            place.slot
        );
        let work = work(place).map(|work| format!("if ({0}) {0}.work({work});", place.local()));
        Ok(Some(Probe::scoped(open + &work.unwrap_or_default())))
    }

    fn support(&self, library: &Library<'_>) -> Support {
        let pool = pool(library);
        Support {
            declarations: format!("extern fp::measure::EventPool {pool};"),
            definitions: format!("fp::measure::EventPool {pool}{{{}}};", library.channel()),
            after_call: format!("{pool}.collect();"),
            tear_down: format!("{pool}.drain();"),
            channel: Some(Channel { clock: Some("fp::measure::gpu_clock".into()), anchor: None }),
            ..meter::support(library)
        }
    }
}
