//! The text that the providers on the measuring runtime have in common.

use flowprobe_codegen::names::string_literal;
use flowprobe_codegen::tree::{Ex, Window};
use flowprobe_codegen::{
    Channel, Context, Library, Place, Probe, SiteData, SiteKind, Support, Vendor, Work, type_name,
};
use flowprobe_ir::Storage;

/// The opening of a probe of the runtime's class `class`, with `more` after the channel and the slot.
pub fn declare(class: &str, place: &Place<'_>, more: &str) -> String {
    format!("fp::measure::{class} {}{{{}, {}{more}}};\n", place.local(), place.library.channel(), place.slot)
}

/// The site's bytes, distinct bytes and operations as arguments. A map's own site has those of all its threads.
pub fn work(place: &Place<'_>) -> Option<String> {
    let Work { bytes, distinct_bytes, flops, .. } = place.site.work.as_ref().filter(|_| !place.site.per_thread)?;
    let parts = [bytes, distinct_bytes, flops].map(|part| place.show(part));
    parts.iter().any(|part| part.parse() != Ok(0.0)).then(|| parts.join(", "))
}

/// Refuses a site that several threads may run at once, since `what` belongs to the whole process.
pub fn only_on_the_calling_thread(place: &Place<'_>, what: &str) -> Result<(), String> {
    if place.site.context == Context::Host { Ok(()) } else { Err(format!("it lies in a parallel map, and {what}")) }
}

/// The support of a provider that only needs a channel, and a way to wait for the device.
pub fn support(library: &Library<'_>) -> Support {
    let includes = library.uses_gpu.then(|| "\"flowprobe/measure_gpu.hpp\"".into());
    Support { includes: includes.into_iter().collect(), channel: Some(Channel::default()), ..Support::default() }
}

/// An expression for the size of `elements` of `window`'s type.
pub fn bytes(place: &Place<'_>, window: &Window, elements: &Ex) -> String {
    let size = format!("sizeof({})", type_name(&window.dtype));
    if *elements == Ex::Int(1) { size } else { format!("{size} * uint64_t({})", place.show(elements)) }
}

fn buffer(place: &Place<'_>, data: &SiteData, pointer: &str, has_size: bool) -> String {
    let space = match data.window.storage {
        Storage::GpuGlobal | Storage::GpuShared => "device",
        Storage::Pinned => "pinned",
        _ => "host",
    };
    let size = if has_size { bytes(place, &data.window, &data.window.count()) } else { "0".into() };
    format!("{{{}, fp::measure::Space::{space}, {pointer}, {size}}}", string_literal(&data.name))
}

/// What the site does to memory, as the runtime's `Event`.
fn memory_event(place: &Place<'_>) -> Option<&'static str> {
    match (place.site.kind, place.site.data.len()) {
        (SiteKind::Copy, 2) => Some("copy"),
        (SiteKind::Alloc, 1..) => Some(if place.site.ending { "deallocation" } else { "allocation" }),
        _ => None,
    }
}

/// A `Meter` that is told about the site's device work and, `with_memory`, about what it allocates, frees or copies.
pub fn meter(place: &Place<'_>, with_memory: bool) -> Probe {
    let (site, local) = (place.site, place.local());
    let event = memory_event(place).filter(|_| with_memory);
    if event.is_none() && !place.library.uses_gpu {
        return Probe::scoped(declare("Meter", place, ""));
    }
    let mut probe = Probe::default();
    let wait = if place.contents.gpu_work { "fp::measure::wait_for_device" } else { "nullptr" };
    let is_kernel = site.kind == SiteKind::Map && site.stream.is_some();
    let mut subject = format!("{wait}, {}, {is_kernel}", place.library.vendor == Vendor::Hip);
    if let Some(event) = event {
        let mut buffers = Vec::new();
        for (index, data) in site.data.iter().enumerate() {
            let mut pointer = place.show(&data.window.pointer);
            if event == "allocation" {
                probe.after += &format!("{local}_buffers[{index}].pointer = {pointer};\n");
                pointer = "nullptr".into();
            }
            buffers.push(buffer(place, data, &pointer, event != "deallocation"));
        }
        probe.open += &format!("fp::measure::Buffer {local}_buffers[] = {{{}}};\n", buffers.join(", "));
        subject += &format!(", fp::measure::Event::{event}, {local}_buffers, {}", buffers.len());
    }
    probe.open += &format!("const fp::measure::Subject {local}_subject{{{subject}}};\n");
    probe.open += &declare("Meter", place, &format!(", &{local}_subject"));
    probe
}

/// Whether sites of this kind compute or move data, so that counters say something about them.
pub fn computes(kind: SiteKind) -> bool {
    !matches!(kind, SiteKind::Alloc | SiteKind::Init | SiteKind::Access)
}
