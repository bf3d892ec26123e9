//! Asks the GPU compiler for each kernel's registers and spills, and puts its answer in a measuring library.

use std::fs;

use flowprobe_codegen::Vendor;
use flowprobe_codegen::names::string_literal;
use serde::Serialize;

use super::cache::Entry;

/// Beside a unit's object. Each line is a [`Usage`] as JSON.
pub(super) const FILE: &str = "kernels.txt";

const HIP_REMARK: &str = "[-Rpass-analysis=kernel-resource-usage]";

/// The flags that make the compiler tell. They change no instruction.
pub(super) fn flags(vendor: Vendor) -> &'static [&'static str] {
    match vendor {
        Vendor::Cuda => &["-Xptxas=-v"],
        Vendor::Hip => &["-Rpass-analysis=kernel-resource-usage", "-fno-caret-diagnostics"],
    }
}

/// One version of a kernel, for one architecture.
#[derive(Default, Serialize)]
struct Usage<'a> {
    name: &'a str,
    index_bits: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    arch: Option<&'a str>,
    registers: u32,
    spilled_bytes: u32,
}

impl<'a> Usage<'a> {
    /// For one of the graph's own kernels, which are in no namespace.
    fn of(symbol: &'a str, arch: Option<&'a str>) -> Option<Usage<'a>> {
        let counted = symbol.strip_prefix("_Z")?.trim_start_matches('L');
        let rest = counted.trim_start_matches(|c: char| c.is_ascii_digit());
        let (name, signature) = rest.split_at_checked(counted[..counted.len() - rest.len()].parse().ok()?)?;
        Some(Usage { name, index_bits: if signature.starts_with("IiE") { 32 } else { 64 }, arch, ..Usage::default() })
    }
}

/// Splits a compiler's output into the content of [`FILE`] and the rest.
pub(super) fn split(log: &str) -> (String, String) {
    let (mut found, mut rest) = (Vec::<Option<Usage<'_>>>::new(), String::new());
    // ptxas also describes the functions that a kernel calls.
    let (mut entry, mut subject) = ("", "");
    for line in log.lines() {
        let after = |mark: &str| line.split_once(mark).and_then(|(_, rest)| rest.split_whitespace().next());
        let number = |mark: &str| after(mark).and_then(|word| word.parse::<u32>().ok());
        if !(line.starts_with("ptxas info") || line.contains("bytes spill stores") || line.ends_with(HIP_REMARK)) {
            rest.extend([line, "\n"]);
        } else if let [_, symbol, _, arch, ..] = line.split('\'').collect::<Vec<_>>()[..] {
            entry = symbol;
            found.push(Usage::of(symbol, Some(arch)));
        } else if let Some(symbol) = after("Function Name:") {
            found.push(Usage::of(symbol, None));
        } else if let Some(symbol) = after("Function properties for") {
            subject = symbol;
        } else if let Some(Some(usage)) = found.last_mut() {
            usage.registers += number(": Used ").or(number(" VGPRs:")).or(number(" AGPRs:")).unwrap_or(0);
            let spilled = number("stack frame,").filter(|_| subject == entry);
            usage.spilled_bytes += spilled.or(number("VGPRs Spill:").map(|registers| 4 * registers)).unwrap_or(0);
        }
    }
    let line = |usage| serde_json::to_string(usage).expect("it has only strings and numbers") + "\n";
    (found.iter().flatten().map(line).collect(), rest)
}

/// The source of a unit that adds what was said about `objects` to the description of the library `name`.
pub(super) fn unit(name: &str, objects: &[Entry]) -> Option<String> {
    let text: String = objects.iter().filter_map(|object| fs::read_to_string(object.folder.join(FILE)).ok()).collect();
    let member = string_literal(&format!("\"kernel_usage\":[{}]", text.trim_end().replace('\n', ",")));
    let source = format!(
        "#include \"flowprobe/measure.hpp\"\n\
         inline namespace fp_probes_{name} {{ extern const char fp_description[]; }}\n\
         static const fp::measure::Addition usage{{fp_description, {member}}};\n"
    );
    (!text.is_empty()).then_some(source)
}

#[test]
fn both_compilers_are_understood() {
    let log = "\
        ptxas info    : Compiling entry function '_Z8kernel_aIiEvT_' for 'sm_90'\n\
        ptxas info    : Function properties for _Z8kernel_aIiEvT_\n\
            8 bytes stack frame, 12 bytes spill stores, 16 bytes spill loads\n\
        ptxas info    : Used 32 registers, used 0 barriers\n\
        ptxas info    : Function properties for helper\n\
            0 bytes stack frame, 4 bytes spill stores, 4 bytes spill loads\n\
        ptxas info    : Compiling entry function '_ZN2fp3gpu1bEv' for 'sm_90'\n\
        ptxas info    : Used 99 registers\n\
        a.cu(3): warning: unused\n\
        a.cpp:4:1: remark: Function Name: _ZL8kernel_bIlEvT_ [-Rpass-analysis=kernel-resource-usage]\n\
        a.cpp:4:1: remark:     SGPRs: 15 [-Rpass-analysis=kernel-resource-usage]\n\
        a.cpp:4:1: remark:     VGPRs: 16 [-Rpass-analysis=kernel-resource-usage]\n\
        a.cpp:4:1: remark:     VGPRs Spill: 2 [-Rpass-analysis=kernel-resource-usage]\n";
    let kernels = "\
        {\"name\":\"kernel_a\",\"index_bits\":32,\"arch\":\"sm_90\",\"registers\":32,\"spilled_bytes\":12}\n\
        {\"name\":\"kernel_b\",\"index_bits\":64,\"registers\":16,\"spilled_bytes\":8}\n";
    assert_eq!(split(log), (kernels.to_owned(), "a.cu(3): warning: unused\n".to_owned()));
}
