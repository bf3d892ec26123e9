//! The ways to build and run the C++ of a batch.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use flowprobe::codegen::Options;
use flowprobe::{BuildOptions, Builder, Cache, Event, Graph, GraphBuilder, Sources};

use crate::support::{Finish, Sandbox, sanitizer};

pub struct Toolchain {
    compiler: OsString,
    pub flags: Vec<String>,
    /// For running what it has built.
    pub environment: Vec<(&'static str, OsString)>,
    /// The emulator's object, if the programs are for the GPU.
    pub emulator: Option<PathBuf>,
    /// Holds the host's header, and the objects that batches share.
    shared: Sandbox,
    compiled: Mutex<BTreeSet<String>>,
}

impl Toolchain {
    fn new(compiler: OsString, flags: Vec<String>, environment: Vec<(&'static str, OsString)>) -> Toolchain {
        let shared = Sandbox::new();
        shared.write("host.hpp", include_str!("host.hpp"));
        Toolchain { compiler, flags, environment, emulator: None, shared, compiled: Mutex::default() }
    }

    fn usual(flags: Vec<String>) -> Toolchain {
        // With this, glibc fills new memory with something other than zeros.
        let environment = vec![("MALLOC_PERTURB_", "165".into())];
        Toolchain::new(std::env::var_os("CXX").unwrap_or("c++".into()), flags, environment)
    }

    /// The quickest to compile.
    pub fn unoptimised() -> Toolchain {
        Toolchain::usual(vec!["-O0".into()])
    }

    /// With the flags that `flowprobe build` gives the compiler.
    pub fn optimised() -> Toolchain {
        Toolchain::usual(default_flags())
    }

    /// For programs that have been moved to the GPU. With so few blocks, a wide range takes several launches.
    pub fn emulated() -> Toolchain {
        let mut toolchain = Toolchain::usual(["-O0", "-DHOST_PINS"].map(String::from).into());
        let runtime = Path::new(env!("CARGO_MANIFEST_DIR")).join("runtime");
        toolchain.flags.push(format!("-I{}", runtime.join("include/flowprobe/emulate").display()));
        toolchain.environment.push(("FLOWPROBE_EMULATE_MAX_GRID", "4".into()));
        let sources = runtime.join("src/emulate").read_dir().unwrap().map(|entry| entry.unwrap().path());
        let mut build = toolchain.command(&toolchain.shared);
        build.args(sources.filter(|path| path.extension().is_some_and(|own| own == "cpp")));
        build.args(["-O1", "-r", "-o", "emulator.o"]).succeeds();
        Toolchain { emulator: Some(toolchain.shared.path("emulator.o")), ..toolchain }
    }

    pub fn sanitized() -> Toolchain {
        let flags = ["-O0", "-gline-tables-only", sanitizer::FLAG].map(String::from);
        Toolchain::new(sanitizer::COMPILER.into(), flags.into(), sanitizer::environment())
    }

    /// The compiler with its flags, to be run in `sandbox`.
    pub fn command(&self, sandbox: &Sandbox) -> Command {
        let mut command = sandbox.command(&self.compiler);
        command.args(["-std=c++17", "-fopenmp", "-w", "-pipe"]).args(&self.flags).arg("-I").arg(self.shared.path(""));
        command.arg("-I").arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("runtime/include"));
        command
    }

    /// The object of a unit that many batches link, which is compiled only once.
    pub fn object(&self, name: &str, text: &str) -> PathBuf {
        let (object, mut compiled) = (self.shared.path(name).with_extension("o"), self.compiled.lock().unwrap());
        if compiled.insert(name.to_owned()) {
            self.command(&self.shared).arg("-c").arg(self.shared.write(name, text)).arg("-o").arg(&object).succeeds();
        }
        object
    }
}

fn default_flags() -> Vec<String> {
    let (sandbox, commands) = (Sandbox::new(), Arc::new(Mutex::new(Vec::new())));
    let generated =
        Graph::new(GraphBuilder::new("empty").build().unwrap()).unwrap().generate(&Options::default(), &mut []);
    let builder = Builder::new(Cache::open(&sandbox.path("cache"), 1 << 30).unwrap(), BuildOptions::default()).unwrap();
    let seen = commands.clone();
    let builder = builder.observed_by(move |event| {
        if let Event::Command(command) = event {
            seen.lock().unwrap().extend(shlex::split(command));
        }
    });
    builder.library(&Sources::from(&generated.unwrap()), &sandbox.path("out")).unwrap();
    let commands = commands.lock().unwrap();
    let words =
        commands.iter().find(|words| words.iter().any(|word| word.ends_with("empty.cpp"))).expect("a compilation");
    words.iter().filter(|word| ["-O", "-f", "-m"].iter().any(|start| word.starts_with(start))).cloned().collect()
}
