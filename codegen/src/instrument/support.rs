//! What probes need around them: each provider's own text, and the library's side of the measuring runtime.

use std::fmt::Write;

use super::weave::lines;
use crate::api::Vendor;
use crate::names::string_literal;
use crate::provider::Channel;
use crate::provider::Library;
use crate::provider::Provider;
use crate::provider::Support;
use crate::tree::Site;
use crate::tree::{Guard, Program, Stmt, walk, walk_mut};

/// A function of `NAME.h` that passes on to the runtime: its result, name, parameters, call and comment.
const CONTROLS: [(&str, &str, &str, &str, &str); 7] = [
    ("void", "enable", "int on", "on", "Switches measurement on or off."),
    ("void", "set_timeline", "int on", "on", "Starts or stops the timeline."),
    ("void", "reset", "void", "", "Discards the figures so far."),
    ("int", "flush", "void", "", "Brings the reports up to date. Returns 0, or -1 if one could not be written."),
    ("int", "set_report_dir", "const char *dir", "dir", "Sends later figures to another folder. Returns 0 or -1."),
    (
        "int",
        "save",
        "const char *dir, const char *label",
        "dir, label",
        "Moves the figures so far to a report of their own. Either argument may be null. Returns 0 or -1.",
    ),
    (
        "size_t",
        "read",
        "flowprobe_figures *figures, size_t capacity",
        "figures, capacity",
        "Fills up to `capacity` entries and returns how many there are.",
    ),
];

/// Adds the support of `providers`, which are those that have any probe.
pub(super) fn add<'a>(program: &mut Program, vendor: Vendor, providers: impl Iterator<Item = &'a dyn Provider>) {
    let (mut channels, mut supports) = (Vec::new(), Vec::new());
    for provider in providers {
        let library =
            Library { signature: &program.signature, vendor, uses_gpu: program.uses_gpu, provider: provider.name() };
        let mut support = provider.support(&library);
        if let Some(channel) = support.channel.take() {
            let variable = library.channel();
            support.set_up.insert_str(0, &format!("fp::measure::prepare({variable});\n"));
            channels.push((channel_definition(&channel, &variable, provider.name()), variable));
        }
        supports.push(support);
    }
    if !channels.is_empty() {
        supports.insert(0, runtime_support(program, &channels));
        program.bodies_mut().into_iter().for_each(|body| flush_before_aborts(body));
    }
    let nested =
        |text: fn(&Support) -> &str| supports.iter().rev().flat_map(|each| lines(text(each))).collect::<Vec<_>>();
    finally(&mut program.call.body, nested(|support| &support.after_call));
    if let Some((_, channel)) = channels.first() {
        program.call.body.insert(0, Stmt::Text(format!("const fp::measure::Call fp_call{{{channel}}};")));
    }
    finally(&mut program.exit.body, nested(|support| &support.tear_down));
    program.init.body.splice(0..0, supports.iter().flat_map(|support| lines(&support.set_up)));
    // The channels are defined last, since they may name what a provider's definitions include.
    let channel_definitions =
        supports.first_mut().filter(|_| !channels.is_empty()).map(|own| std::mem::take(&mut own.definitions));
    supports.into_iter().for_each(|support| add_text(program, support));
    program.text.definitions.extend(channel_definitions);
}

fn finally(body: &mut Vec<Stmt>, close: Vec<Stmt>) {
    if !close.is_empty() {
        *body =
            vec![Stmt::Guard(Box::new(Guard { open: Vec::new(), body: std::mem::take(body), close, on_throw: true }))];
    }
}

fn add_text(program: &mut Program, support: Support) {
    let if_any = |text: String| (!text.trim().is_empty()).then(|| text.trim_end().to_owned());
    program.text.includes.extend(support.includes);
    program.text.state_fields.extend(support.state_fields);
    program.text.declarations.extend(if_any(support.declarations));
    program.text.definitions.extend(if_any(support.definitions));
    program.text.interface.extend(if_any(support.interface));
    program.needs.measuring_runtime |= support.needs.measuring_runtime;
    program.needs.compile_flags.extend(support.needs.compile_flags);
    program.needs.link_flags.extend(support.needs.link_flags);
    support.needs.dependencies.into_iter().for_each(|dependency| program.needs.depend(dependency));
}

/// `MPI_Abort` ends the process without running anything that would write the report.
fn flush_before_aborts(body: &mut [Stmt]) {
    walk_mut(body, &mut |stmt| match stmt {
        Stmt::Site(site, body) if site.mpi.is_some() && site.name == "MPI_Abort" => {
            body.insert(0, Stmt::Text("fp::measure::flush_before_abort();".into()));
        }
        _ => {}
    });
}

fn channel_definition(channel: &Channel, variable: &str, provider: &str) -> String {
    let mut text = format!("fp::measure::Channel {variable}{{&fp_library, {}", string_literal(provider));
    if channel.clock.is_some() || channel.anchor.is_some() {
        _ = write!(text, ", {}", channel.clock.as_deref().unwrap_or("\"host\""));
    }
    if let Some((function, version)) = &channel.anchor {
        _ = write!(text, ", reinterpret_cast<void (*)()>(&{function}), {version}");
    }
    text + "};\n"
}

fn site_entry(site: &Site, id: u32) -> String {
    let or_none = |id: Option<u32>| id.map_or(-1, i64::from);
    let (file, line) = site.source.as_ref().map_or(("", 0), |source| (&source.file, source.line));
    let (name, file, element) = (string_literal(&site.name), string_literal(file), site.element);
    let ids = format!("{}, {}, {}", element.region as i32, or_none(element.block), or_none(element.node));
    format!("    {{{id}, \"{}\", {name}, {ids}, {file}, {line}}},\n", site.kind.word())
}

fn site_table(program: &Program) -> String {
    let (mut entries, mut count) = (String::new(), 0);
    for body in program.bodies() {
        walk(body, &mut |stmt| {
            if let Stmt::Site(site, _) = stmt
                && let Some(id) = site.id.filter(|_| !site.probed_by.is_empty())
            {
                entries += &site_entry(site, id);
                count += 1;
            }
        });
    }
    let name = string_literal(&program.signature.name);
    format!(
        "static const fp::measure::SiteInfo fp_sites[] = {{\n{entries}}};\n\
         static const fp::measure::Library fp_library{{{name}, fp_description, fp_sites, {count}}};\n"
    )
}

/// The site table, the channels (each a definition and a variable) and the controls.
fn runtime_support(program: &Program, channels: &[(String, String)]) -> Support {
    let library = &program.signature.name;
    let mut declarations = String::from("extern const char fp_description[];\n");
    let mut definitions = site_table(program);
    for (definition, variable) in channels {
        _ = writeln!(declarations, "extern fp::measure::Channel {variable};");
        definitions += definition;
    }
    let mut support = Support {
        includes: ["\"flowprobe/measure.hpp\"", "\"flowprobe/measure_control.h\""].map(String::from).into(),
        declarations: in_own_namespace(library, &declarations),
        definitions: in_own_namespace(library, &definitions),
        interface: "#include \"flowprobe/measure_control.h\"\n".into(),
        tear_down: format!("fp::measure::finish({});", channels[0].1),
        ..Support::default()
    };
    support.needs.measuring_runtime = true;
    for (result, name, parameters, passed, comment) in CONTROLS {
        let function = format!("{result} flowprobe_{name}_{library}({parameters})");
        let arguments = [&string_literal(library), passed].map(String::from).into_iter();
        let arguments: Vec<String> = arguments.filter(|argument| !argument.is_empty() && name != "flush").collect();
        _ = writeln!(support.interface, "\n/* {comment} */\n{function};");
        _ = write!(
            support.definitions,
            "\nFP_EXPORT {function} {{ return flowprobe_{name}({}); }}",
            arguments.join(", ")
        );
    }
    support
}

/// Keeps the names short, and yet apart from those of another graph that is linked into the same program.
fn in_own_namespace(library: &str, text: &str) -> String {
    format!("inline namespace fp_probes_{library} {{\n{text}}}\n")
}
