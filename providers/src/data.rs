//! `data`: saves and restores containers at access nodes, and symbols at states, in DaCe's data reports.

use flowprobe_codegen::names::string_literal;
use flowprobe_codegen::tree::Ex;
use flowprobe_codegen::{Answer, Library, Place, Probe, Provider, SharedExport, SiteKind, Support};
use flowprobe_ir::Type;

use crate::meter;

pub struct Data;

const RESTORE: &str = "Restore";

fn if_condition_holds(place: &Place<'_>, statements: String) -> String {
    match &place.site.condition {
        Some(condition) => format!("if ({}) {{ {statements} }}", place.show(condition)),
        None => format!("{{ {statements} }}"),
    }
}

/// Calls `function` on the access node's container, from its first element to its last, padding included.
fn capture(place: &Place<'_>, function: &str) -> Result<String, String> {
    let data = place.site.data.first().ok_or("only arrays and scalars can be captured")?;
    let (window, element, local) = (&data.window, place.site.element, place.local());
    if matches!(window.dtype, Type::Pointer(_) | Type::Opaque(_) | Type::Callback(_) | Type::String) {
        return Err("its elements are addresses, which mean nothing in another run".into());
    }
    let (extents, strides) = match window.extents[..] {
        [] => (&[Ex::Int(1)][..], &[Ex::Int(1)][..]),
        _ => (&window.extents[..], &window.strides[..]),
    };
    let layout: Vec<String> = extents.iter().chain(strides).map(|ex| format!("int64_t({})", place.show(ex))).collect();
    let node = format!("\"{}_{}_{}\"", element.region, element.block.unwrap_or(0), element.node.unwrap_or(0));
    let wait = if place.library.uses_gpu { "fp::measure::wait_for_device" } else { "nullptr" };
    let copy = if window.storage.is_device() { "fp::measure::copy_with_device" } else { "nullptr" };
    let (name, pointer, size) =
        (string_literal(&data.name), place.show(&window.pointer), meter::bytes(place, window, &Ex::Int(1)));
    let fields = format!("{name}, {node}, (void*)({pointer}), {size}, {}, {local}, {wait}, {copy}", extents.len());
    let call = format!("fp::measure::{function}({}, {{{fields}}});", place.library.channel());
    Ok(if_condition_holds(place, format!("const int64_t {local}[] = {{{}}}; {call}", layout.join(", "))))
}

fn symbols(place: &Place<'_>, restores: bool) -> Probe {
    let function = if restores { "restore_symbol" } else { "save_symbol" };
    let (channel, state) = (place.library.channel(), place.site.element.block.unwrap_or(0));
    let is_number = |ty: &Type| ty.is_integer() || matches!(ty, Type::Float32 | Type::Float64);
    let wanted =
        place.site.symbols.iter().filter(|(_, ty, value)| is_number(ty) && (!restores || matches!(value, Ex::Var(_))));
    let calls = wanted.map(|(name, _, value)| {
        format!("fp::measure::{function}({channel}, {}, \"{state}\", {});", string_literal(name), place.show(value))
    });
    Probe::scoped(if_condition_holds(place, calls.collect::<Vec<_>>().join(" ")))
}

impl Provider for Data {
    fn name(&self) -> &str {
        "data"
    }

    fn summary(&self) -> &str {
        "Saves containers at access nodes, or with `Restore` loads them, as DaCe's data reports"
    }

    fn dace_names(&self) -> &[&str] {
        &["Save", RESTORE]
    }

    fn suits(&self, kind: SiteKind) -> bool {
        kind == SiteKind::Access
    }

    fn probe(&self, place: &Place<'_>) -> Answer {
        if let Some(mark) = &place.site.symbol_mark {
            return Ok(Some(symbols(place, mark == RESTORE)));
        }
        let mut probe = Probe::default();
        if place.spellings.iter().any(|spelling| spelling == RESTORE) {
            probe.open = capture(place, "restore_data")?;
        }
        if place.spellings.iter().any(|spelling| spelling != RESTORE) {
            probe.after = capture(place, "save_data")?;
        }
        Ok(Some(probe))
    }

    fn support(&self, library: &Library<'_>) -> Support {
        let (mut support, channel) = (meter::support(library), library.channel());
        let names = SharedExport::new("__dace_set_instrumented_data_report", &library.signature.name);
        let head = |name: &str| format!("void {name}({} *, const char *folder)", library.signature.state());
        let (own, shared) = (head(&names.own), head(&names.shared));
        support.includes.push("\"flowprobe/measure_data.hpp\"".into());
        support.set_up = format!("fp::measure::start_captures({channel});");
        support.interface = format!(
            "/* Restores from the capture in `folder`, starting at its first version. */\n{own};\n{}",
            names.alias()
        );
        let body = format!("{{ fp::measure::restore_from({channel}, folder); }}");
        support.definitions = format!("FP_EXPORT {own} {body}\nFP_SHARED_EXPORT {shared} {body}");
        support
    }
}
