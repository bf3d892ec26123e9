//! `timer`: the host's clock, for each thread.

use flowprobe_codegen::{Answer, Channel, Library, Place, Probe, Provider, Support};

use crate::meter::{declare, work};

pub struct Timer;

impl Provider for Timer {
    fn name(&self) -> &str {
        "timer"
    }

    fn summary(&self) -> &str {
        "Time on the host's clock, for each thread; around a GPU launch, only the launch"
    }

    fn dace_names(&self) -> &[&str] {
        &["Timer"]
    }

    fn probe(&self, place: &Place<'_>) -> Answer {
        let (mut probe, timer) = (Probe::scoped(declare("Timer", place, "")), place.local());
        let Some(call) = &place.site.mpi else {
            if let Some(work) = work(place) {
                probe.open = declare("Timer", place, ", fp::measure::WithWork{}")
                    + &format!("if ({timer}) {timer}.start({work});");
            }
            return Ok(Some(probe));
        };
        if let Some(communicator) = &call.collective {
            // Every rank has to reach the barrier, so it does not depend on whether this one is measuring.
            let barrier = format!("MPI_Barrier({})", place.show(communicator));
            probe.open += &format!("if (fp::measure::separates_waiting()) {barrier}, {timer}.waited();");
        }
        if let Some(bytes) = &call.bytes {
            probe.after = format!("if ({timer}) {timer}.message({});", place.show(bytes));
        }
        for (_, _, peer) in &place.site.symbols {
            probe.after += &format!("\n{timer}.peer({});", place.show(peer));
        }
        Ok(Some(probe))
    }

    fn support(&self, _: &Library<'_>) -> Support {
        Support { channel: Some(Channel::default()), ..Support::default() }
    }
}
