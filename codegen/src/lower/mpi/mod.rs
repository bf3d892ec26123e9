//! MPI: the library nodes under both of DaCe's module names, and maps whose iterations are ranks.
//!
//! Every call that moves data or waits is a site named after its routine.

mod collective;

use flowprobe_ir::{Result, Type, refuse};

use super::library::Node;
use crate::native::is_native;
use crate::tree::{Axis, Ex, Program, Stmt, Window};
use crate::{Candidate, Context, Dependency, IfMissing, MpiCall, Site, type_name};

const START: &str = "fp::mpi::start";

pub(super) fn dependency() -> Dependency {
    let candidate = |library: &str| Candidate {
        header: Some("mpi.h".into()),
        function: Some("MPI_Init".into()),
        libraries: vec![library.into()],
        define: None,
    };
    Dependency {
        name: "MPI".into(),
        install: "install an MPI such as Open MPI (Debian: libopenmpi-dev and openmpi-bin)".into(),
        candidates: ["mpi", "mpich"].map(candidate).into(),
        if_missing: IfMissing::Fail,
    }
}

/// Makes the program link MPI and start it in init. `from_threads` says that a parallel region calls it.
pub(crate) fn require(program: &mut Program, from_threads: bool) {
    program.needs.depend(dependency());
    program.needs.link_flags.retain(|flag| flag != "-ldl");
    program.needs.link_flags.push("-ldl".into());
    program.text.include("flowprobe/mpi.hpp");
    let start = Stmt::Eval(Ex::call(START, [Ex::text(from_threads.to_string())]));
    match program
        .init
        .body
        .iter_mut()
        .find(|statement| matches!(statement, Stmt::Eval(Ex::Call(name, _)) if name == START))
    {
        Some(earlier) if from_threads => *earlier = start,
        Some(_) => {}
        None => program.init.body.insert(0, start),
    }
}

/// A map with the MPI schedule: each rank runs the iteration with its own number, if there is one.
pub(crate) fn rank_map(program: &mut Program, axes: &[Axis], mut body: Vec<Stmt>) -> Result<Stmt> {
    let [axis] = axes else {
        refuse!("a map with the MPI schedule has {} dimensions", axes.len(); help: "only one can run over the ranks");
    };
    require(program, false);
    let rank = Ex::call("fp::mpi::rank", []);
    let index = axis.nth(rank.clone().cast(Type::Int64));
    body.insert(0, Stmt::Declare(axis.var, Some(index)));
    Ok(Stmt::If(Ex::binary("<", rank, axis.count()), body, Vec::new()))
}

/// Lowers a node of `dace.libraries.comm` or `dace.libraries.mpi`.
pub(super) fn lower(node: &mut Node<'_>) -> Result<()> {
    let class = node.library.class();
    let on_grid = node.text("grid")?.is_some() || node.optional_input("_grid").is_some();
    if on_grid || matches!(class, "BlockScatter" | "BlockGather" | "Redistribute" | "Dummy") {
        refuse!("`{class}` works on a process grid, which is not supported";
            help: "use `CommSplit` and the `_comm` connector");
    }
    if !is_native(class) {
        return node.unsupported();
    }
    if !node.on_host() || node.text("implementation")?.is_some_and(|name| name == "NCCL") {
        refuse!("`{class}` on a GPU is not supported";
            help: "copy its buffers to the host, and use the MPI implementation");
    }
    require(node.scope.program(), node.site.context == Context::Parallel);
    let communicator = match (node.optional_input("_comm"), node.expression("fcomm")?) {
        (Some(handle), _) => Ex::call("fp::mpi::communicator", [handle.first()]),
        (None, Some(fortran)) => Ex::call("MPI_Comm_f2c", [node.scope.number(&fortran)?]),
        (None, None) => Ex::text("MPI_COMM_WORLD"),
    };
    let mut mpi = Mpi { node, communicator };
    match class {
        "Send" | "Isend" | "Recv" | "Irecv" => mpi.transfer(class),
        "Wait" => mpi.wait(),
        "Waitall" => mpi.wait_all(),
        "CommRank" => mpi.store("_rank", Ex::call("fp::mpi::rank", [mpi.communicator.clone()])),
        "CommSize" => mpi.store("_size", Ex::call("fp::mpi::size", [mpi.communicator.clone()])),
        "CommF2c" => mpi.store("_handle", handle(Ex::call("MPI_Comm_f2c", [mpi.integer("_fcomm")?]))),
        "CommSplit" | "CommFree" | "Abort" => mpi.manage(class),
        _ => mpi.collective(class),
    }
}

fn handle(communicator: Ex) -> Ex {
    Ex::call("fp::mpi::handle", [communicator])
}

/// A node, with the communicator that it works on.
struct Mpi<'n, 'a> {
    node: &'n mut Node<'a>,
    communicator: Ex,
}

impl Mpi<'_, '_> {
    fn integer(&self, connector: &str) -> Result<Ex> {
        match self.node.input(connector)? {
            window if window.dtype.is_integer() => Ok(window.first()),
            window => refuse!("`{connector}` holds {}, but must hold an integer", window.dtype),
        }
    }

    /// Writes an output, if it is connected.
    fn store(&mut self, connector: &str, value: Ex) -> Result<()> {
        let target = self.node.optional_output(connector)?;
        self.node.body.extend(target.map(|target| Stmt::Assign(target.first(), value)));
        Ok(())
    }

    /// Declares a variable of one of MPI's or the runtime's classes.
    fn object(&mut self, name: &str, class: &str, arguments: impl IntoIterator<Item = Ex>) -> Ex {
        let ty = Type::Opaque(class.into());
        self.node.declare(name, ty.clone(), Ex::Construct(ty, arguments.into_iter().collect()))
    }

    /// Describes a subset to MPI through the runtime's `class`. Its elements go in the order of its layout.
    fn buffer(&mut self, name: &str, class: &str, window: &Window, option: Option<Ex>) -> Result<Ex> {
        if !window.dtype.is_number() || (window.dtype.is_float() && window.dtype.size() < Some(4)) {
            refuse!("MPI has no datatype for {}", window.dtype);
        }
        let Window { pointer, extents, strides, dtype, .. } = window.clone().squeezed();
        let mut axes: Vec<Ex> =
            extents.into_iter().zip(strides).map(|(extent, stride)| Ex::braces([extent, stride])).collect();
        match axes.len() {
            0 => axes.push(Ex::braces([Ex::Int(1), Ex::Int(1)])),
            33.. => refuse!("an MPI buffer has more than 32 dimensions"),
            _ if window.runs_by_columns() => axes.reverse(),
            _ => {}
        }
        let class = format!("fp::mpi::{class}<{}>", type_name(&dtype));
        Ok(self.object(name, &class, [pointer, Ex::braces(axes)].into_iter().chain(option)))
    }

    /// Adds a site around a checked `call` that stands for `routine`.
    fn site(&mut self, routine: &str, call: Ex, about: MpiCall) {
        let site = Site { name: routine.into(), mpi: Some(about), writes: Vec::new(), ..self.node.site.clone() };
        self.node
            .body
            .push(Stmt::site(site, vec![Stmt::Eval(Ex::call("fp::mpi::check", [call, Ex::string(routine)]))]));
    }

    fn call(&mut self, routine: &str, arguments: Vec<Ex>, bytes: Option<Ex>) {
        self.site(routine, Ex::call(routine, arguments), MpiCall { bytes, collective: None });
    }

    fn transfer(&mut self, class: &str) -> Result<()> {
        let (window, peer) = match class {
            "Send" | "Isend" => (self.node.input("_buffer")?, self.integer("_dest")?),
            _ => (self.node.output("_buffer")?, self.integer("_src")?),
        };
        let peer = self.node.declare("peer", Type::Int32, peer);
        let message = self.buffer("message", "Message", &window, None)?;
        let nobody = Ex::binary("==", peer.clone(), Ex::text("MPI_PROC_NULL"));
        let mut bytes = Ex::select(nobody, Ex::Int(0), message.clone().field("bytes"));
        let mut arguments = ["data", "count", "type"].map(|field| message.clone().field(field)).to_vec();
        arguments.extend([peer, self.integer("_tag")?, self.communicator.clone()]);
        match class {
            "Send" => {}
            "Recv" => {
                let status = self.object("status", "MPI_Status", []);
                bytes = message.method("received_bytes", [status.clone()]);
                arguments.push(status.address());
            }
            _ => arguments.push(requests(self.node.output("_request")?)?.pointer),
        }
        self.call(&format!("MPI_{class}"), arguments, Some(bytes));
        Ok(())
    }

    fn wait(&mut self) -> Result<()> {
        let (request, status) = (requests(self.node.input("_request")?)?, self.object("status", "MPI_Status", []));
        self.call("MPI_Wait", vec![request.pointer, status.clone().address()], None);
        self.store("_stat_source", status.clone().field("MPI_SOURCE"))?;
        self.store("_stat_tag", status.field("MPI_TAG"))
    }

    fn wait_all(&mut self) -> Result<()> {
        let all = requests(self.node.input("_request")?)?.squeezed();
        let axes = all.extents.into_iter().zip(all.strides).map(|(extent, stride)| Ex::braces([extent, stride]));
        let axes = Ex::braces(std::iter::once(Ex::braces([Ex::Int(1)])).chain(axes));
        self.site("MPI_Waitall", Ex::call("fp::mpi::wait_all", [all.pointer, axes]), MpiCall::default());
        Ok(())
    }

    fn manage(&mut self, class: &str) -> Result<()> {
        let (communicator, ty) = (self.communicator.clone(), Type::Opaque("MPI_Comm".into()));
        match class {
            "CommSplit" => {
                let part = self.node.declare("part", ty, Ex::text("MPI_COMM_NULL"));
                let arguments =
                    vec![communicator, self.integer("_color")?, self.integer("_key")?, part.clone().address()];
                self.call("MPI_Comm_split", arguments, None);
                self.store("_newcomm", handle(part))?;
            }
            "CommFree" => {
                self.node.input("_comm")?;
                let freed = self.node.declare("freed", ty, communicator);
                self.call("MPI_Comm_free", vec![freed.address()], None);
            }
            _ => self.call("MPI_Abort", vec![communicator, self.integer("_errorcode")?], None),
        }
        Ok(())
    }
}

fn requests(window: Window) -> Result<Window> {
    match &window.dtype {
        Type::Opaque(name) if name == "MPI_Request" && window.extents.len() < 32 => Ok(window),
        other => refuse!("`_request` holds {other}, but must hold MPI_Request"),
    }
}
