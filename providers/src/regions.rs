//! The library through which a host opens regions of its own.

use std::fmt::Write;

use flowprobe_codegen::names::string_literal;
use flowprobe_codegen::{File, Generated, Library, Needs, Provider, Role, Selection, Signature, Vendor};
use flowprobe_ir::Diagnostic;

const NAME: &str = "flowprobe_regions";

/// The providers of the measuring runtime that can measure any stretch of the host's code, and whether on each thread.
const METERS: [(&str, bool); 7] = [
    ("tool", false),
    ("kokkos", false),
    ("energy", false),
    ("likwid-gpu", false),
    ("likwid", true),
    ("papi", true),
    ("perf", true),
];

/// The sources of `libflowprobe_regions.so`, whose regions reach those of `providers` that `selections` name.
///
/// Kinds and patterns are for the sites of graphs, and do not count here. Without a selection the regions do nothing.
///
/// # Errors
/// If a selection is wrong.
///
/// ```
/// let generated = flowprobe_providers::regions(&["tx".into()], Default::default(), &flowprobe_providers::builtin())?;
/// assert!(generated.files[0].text.contains("nvtxRangePushA(name)"));
/// # Ok::<(), flowprobe_ir::Diagnostic>(())
/// ```
pub fn regions(
    selections: &[String],
    vendor: Vendor,
    providers: &[Box<dyn Provider>],
) -> Result<Generated, Diagnostic> {
    let (builtin, mut warnings) = (crate::builtin(), Vec::new());
    let chosen: Vec<usize> = selections
        .iter()
        .map(|text| Ok(Selection::parse(text, providers)?.provider))
        .collect::<Result<_, Diagnostic>>()?;
    let signature = Signature { name: NAME.into(), ..Signature::default() };
    let (mut head, mut set_up, mut needs) = (String::new(), String::new(), Needs::default());
    for provider in (0..providers.len()).filter(|at| chosen.contains(at)).map(|at| &providers[at]) {
        let name = provider.name();
        let support = provider.support(&Library::on_host(&signature, vendor, &**provider));
        if support.channel.is_some() && name != "data" {
            set_up += "  setup.is_timed = true;\n";
        }
        if name == "tx" {
            let prefix = crate::tx::prefix(vendor);
            _ = writeln!(set_up, "  setup.push = [](const char* name) {{ {prefix}RangePushA(name); }};");
            _ = writeln!(set_up, "  setup.pop = [] {{ {prefix}RangePop(); }};");
        } else if let Some(((_, per_thread), channel)) =
            METERS.iter().find(|(own, _)| *own == name).zip(support.channel)
        {
            let anchor = |(function, version)| format!(", reinterpret_cast<void (*)()>(&{function}), {version}");
            let (name, anchor) = (string_literal(name), channel.anchor.map(anchor).unwrap_or_default());
            _ = writeln!(set_up, "  setup.add({{nullptr, {name}, \"host\"{anchor}}}, {per_thread});");
        } else {
            let is_outside = builtin.iter().all(|own| own.name() != name);
            warnings.extend(is_outside.then(|| Diagnostic::new(format!("the host's regions do not reach `{name}`"))));
            continue;
        }
        support.includes.iter().for_each(|header| _ = writeln!(head, "#include {header}"));
        head += &support.declarations;
        needs.compile_flags.extend(support.needs.compile_flags);
        needs.link_flags.extend(support.needs.link_flags);
        support.needs.dependencies.into_iter().for_each(|dependency| needs.depend(dependency));
    }
    needs.measuring_runtime = !set_up.is_empty();
    // The runtime calls back into the library for as long as a region is open.
    needs.link_flags.push("-Wl,-z,nodelete".into());
    let source = match needs.measuring_runtime {
        true => include_str!("regions/measured.cpp").replace("/*head*/", &head).replace("/*set-up*/", &set_up),
        false => include_str!("regions/idle.cpp").into(),
    };
    let file = |extension, role, text| File { name: format!("{NAME}.{extension}"), role, text };
    let files = vec![
        file("cpp", Role::Source, source),
        file("h", Role::Interface, include_str!("regions/interface.h").into()),
        file("f90", Role::Interface, include_str!("regions/module.f90").into()),
    ];
    Ok(Generated { name: NAME.into(), files, signature, gpu: None, needs, warnings })
}
