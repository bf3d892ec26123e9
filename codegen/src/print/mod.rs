//! Prints the C++ tree. Every decision has been taken by then; this only spells it.

mod exits;
mod exports;

mod function;
mod gpu;
mod header;
mod statement;
mod text;
mod units;

use exits::Enclosing;

use crate::site::LineSites;
use flowprobe_ir::Name;
use function::Printed;
use rustc_hash::FxHashMap;
use text::Text;

use crate::api::File;
use crate::api::Role;
use crate::api::Vendor;
use crate::names::Namer;
use crate::provider::TeamProbe;
use crate::site::SiteKind;
use crate::tree::Site;
use crate::tree::{Conventions, Program, Stmt, VarId, walk};

/// The printed library. The first file is the main unit.
pub(crate) struct Output {
    pub files: Vec<File>,
    /// For each site's id: the index of its file, and its first and last line.
    pub lines: FxHashMap<u32, [u32; 3]>,
    /// For each of the files that have sites, which come first.
    pub line_sites: Vec<LineSites>,
    /// The function of each kernel, with the id of the site that launches it.
    pub kernels: Vec<(u32, Name)>,
}

pub(crate) fn print(
    program: &Program,
    conventions: &Conventions,
    teams: &FxHashMap<VarId, TeamProbe>,
    vendor: Vendor,
) -> Output {
    let mut has_foreign_code = !program.text.user_globals.is_empty();
    let mut function_names = Namer::default();
    program
        .vars
        .ids()
        .map(|var| &program.vars[var].name)
        .filter(|name| name.starts_with("map_") || name.starts_with(gpu::KERNEL_PREFIX) || name.contains("_part"))
        .for_each(|name| function_names.reserve(name));
    program
        .text
        .user_globals
        .iter()
        .flat_map(|code| flowprobe_ir::identifiers(code))
        .for_each(|word| function_names.reserve(word));
    for body in program.bodies() {
        walk(body, &mut |stmt| has_foreign_code |= matches!(stmt, Stmt::Foreign(_)));
    }
    let mut printer = Printer {
        program,
        vendor,
        standard_exceptions: has_foreign_code || program.uses_gpu,
        conventions,
        teams,
        in_kernel: false,
        out: Text::default(),
        enclosing: Vec::new(),
        sites: Vec::new(),
        functions: Vec::new(),
        function_names,
        kernels: Vec::new(),
    };
    printer.exports();
    let mut output = printer.units();
    output.files.push(File {
        name: format!("{}.h", program.signature.name),
        role: Role::Interface,
        text: header::header(program),
    });
    output
}

struct Printer<'p> {
    program: &'p Program,
    vendor: Vendor,
    /// Whether anything can throw a `std::exception`.
    standard_exceptions: bool,
    conventions: &'p Conventions,
    teams: &'p FxHashMap<VarId, TeamProbe>,
    in_kernel: bool,
    // These three are for the function at hand.
    out: Text,
    enclosing: Vec<Enclosing<'p>>,
    sites: Vec<(u32, [u32; 2])>,
    /// Each comes before those that call it.
    functions: Vec<Printed>,
    function_names: Namer,
    kernels: Vec<(u32, Name)>,
}

impl Printer<'_> {
    /// Notes the lines of a site that has just been printed, from line `first` and function `functions` on.
    fn note_site(&mut self, id: u32, site: &Site, first: u32, functions: usize) {
        // What a reader wants to see of a map is its loops, and not the call of them.
        let loops = self.functions[functions..].last_mut().filter(|_| site.kind == SiteKind::Map);
        match loops {
            Some(function) => function.sites.push((id, [1, function.text.next_line() - 1])),
            None => self.sites.push((id, [first, self.out.next_line() - 1])),
        }
    }
}
