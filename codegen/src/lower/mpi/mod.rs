//! MPI: the library nodes under both of DaCe's module names, and maps whose iterations are ranks.
//!
//! Every call that moves data or waits is a site named after its routine.

mod collective;

use flowprobe_ir::{Result, Type, refuse};

use super::library::Node;
use crate::api::Dependency;
use crate::loops::{Axis, Binary, Conduct, Detail, Expr, Op, Program, Site, Stmt, Window, unknown};
use crate::names::type_name;
use crate::native::is_native;
use crate::site::Context;

const START: &str = "fp::mpi::start";

pub(super) fn dependency() -> Dependency {
    let install = "install an MPI such as Open MPI (Debian: libopenmpi-dev and openmpi-bin)";
    Dependency::required("MPI", install, "mpi.h", "MPI_Init", &["mpi", "mpich"])
}

/// Makes the program link MPI and start it in init. `from_threads` says that a parallel region calls it.
pub(crate) fn require(program: &mut Program, from_threads: bool) {
    program.needs.depend(dependency());
    program.needs.link_flags.retain(|flag| flag != "-ldl");
    program.needs.link_flags.push("-ldl".into());
    program.text.include("flowprobe/mpi.hpp");
    let start = Stmt::Eval(outside(START, Type::Void, [Expr::bool(from_threads)]));
    let is_start = |part: &Expr| matches!(part.parts(), Some((Op::Routine(routine), _)) if routine.name == START);
    match program.init.body.iter_mut().find(|statement| statement.has(&is_start)) {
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
    let rank = outside("fp::mpi::rank", Type::Int32, []);
    body.insert(0, Stmt::Declare(axis.var, Some(axis.nth(rank.clone()))));
    Ok(Stmt::when(Expr::binary(Binary::Lt, rank, axis.count()), body))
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
        (Some(handle), _) => outside("fp::mpi::communicator", of_mpi("MPI_Comm"), [handle.first()]),
        (None, Some(fortran)) => outside("MPI_Comm_f2c", of_mpi("MPI_Comm"), [node.scope.number(&fortran)?]),
        (None, None) => world(),
    };
    let mut mpi = Mpi { node, communicator, peer: None };
    match class {
        "Send" | "Isend" | "Recv" | "Irecv" => mpi.transfer(class),
        "Wait" => mpi.wait(),
        "Waitall" => mpi.wait_all(),
        "CommRank" => mpi.store("_rank", mpi.rank()),
        "CommSize" => mpi.store("_size", mpi.ranks()),
        "CommF2c" => {
            mpi.store("_handle", handle(outside("MPI_Comm_f2c", of_mpi("MPI_Comm"), [mpi.integer("_fcomm")?])))
        }
        "CommSplit" | "CommFree" | "Abort" => mpi.manage(class),
        _ => mpi.collective(class),
    }
}

fn world() -> Expr {
    Expr::named("MPI_COMM_WORLD", of_mpi("MPI_Comm"))
}

fn handle(communicator: Expr) -> Expr {
    outside("fp::mpi::handle", unknown(), [communicator])
}

/// A call of MPI, or of the runtime around it.
fn outside(name: &str, ty: Type, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    Expr::call(name, Conduct::Outside, ty, arguments)
}

fn of_mpi(name: &str) -> Type {
    Type::Opaque(name.into())
}

/// A member of one of the runtime's or MPI's objects.
fn member(object: &Expr, name: &str) -> Expr {
    let is_number = matches!(name, "count" | "bytes" | "MPI_SOURCE" | "MPI_TAG");
    object.clone().field(name, if is_number { Type::Int64 } else { unknown() })
}

/// A node, with the communicator that it works on.
struct Mpi<'n, 'a> {
    node: &'n mut Node<'a>,
    communicator: Expr,
    /// The other end of its message, or its root.
    peer: Option<Expr>,
}

impl Mpi<'_, '_> {
    fn rank(&self) -> Expr {
        outside("fp::mpi::rank", Type::Int32, [self.communicator.clone()])
    }

    fn ranks(&self) -> Expr {
        outside("fp::mpi::size", Type::Int32, [self.communicator.clone()])
    }

    fn integer(&self, connector: &str) -> Result<Expr> {
        match self.node.input(connector)? {
            window if window.dtype.is_integer() => Ok(window.first()),
            window => refuse!("`{connector}` holds {}, but must hold an integer", window.dtype),
        }
    }

    /// Writes an output, if it is connected.
    fn store(&mut self, connector: &str, value: Expr) -> Result<()> {
        let target = self.node.optional_output(connector)?;
        self.node.body.extend(target.map(|target| Stmt::Assign(target.first(), value)));
        Ok(())
    }

    /// Declares a variable of one of MPI's or the runtime's classes.
    fn object(&mut self, name: &str, class: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
        let ty = Type::Opaque(class.into());
        self.node.declare(name, ty.clone(), Expr::apply(Op::Record, ty, arguments))
    }

    /// Describes a subset to MPI through the runtime's `class`. Its elements go in the order of its layout.
    fn buffer(&mut self, name: &str, class: &str, window: &Window, option: Option<Expr>) -> Result<Expr> {
        if !window.dtype.is_number() || (window.dtype.is_float() && window.dtype.size() < Some(4)) {
            refuse!("MPI has no datatype for {}", window.dtype);
        }
        let Window { pointer, extents, strides, dtype, .. } = window.clone().squeezed();
        let mut axes: Vec<Expr> =
            extents.into_iter().zip(strides).map(|(extent, stride)| Expr::list([extent, stride])).collect();
        match axes.len() {
            0 => axes.push(Expr::list([Expr::Int(1), Expr::Int(1)])),
            33.. => refuse!("an MPI buffer has more than 32 dimensions"),
            _ if window.runs_by_columns() => axes.reverse(),
            _ => {}
        }
        let class = format!("fp::mpi::{class}<{}>", type_name(&dtype));
        Ok(self.object(name, &class, [pointer, Expr::list(axes)].into_iter().chain(option)))
    }

    /// Adds a site around a checked `call` that stands for `routine`.
    fn site(&mut self, routine: &str, call: Expr, bytes: Option<Expr>, collective: Option<Expr>) {
        let peer = self.peer.clone().filter(|_| self.communicator == world());
        let detail = Detail::Mpi { routine: routine.into(), bytes, collective, peer };
        let site = Site { detail, ..self.node.site.clone() };
        let checked = Stmt::Eval(outside("fp::mpi::check", Type::Void, [call, Expr::string(routine)]));
        let site = self.node.scope.program().sites.add(site);
        self.node.body.push(Stmt::Site(site, vec![checked]));
    }

    fn call(&mut self, routine: &str, arguments: Vec<Expr>, bytes: Option<Expr>) {
        self.site(routine, outside(routine, Type::Int32, arguments), bytes, None);
    }

    fn transfer(&mut self, class: &str) -> Result<()> {
        let (window, peer) = match class {
            "Send" | "Isend" => (self.node.input("_buffer")?, self.integer("_dest")?),
            _ => (self.node.output("_buffer")?, self.integer("_src")?),
        };
        let peer = self.node.declare("peer", Type::Int32, peer);
        self.peer = Some(peer.clone());
        let message = self.buffer("message", "Message", &window, None)?;
        let nobody = Expr::binary(Binary::Eq, peer.clone(), Expr::named("MPI_PROC_NULL", Type::Int32));
        let mut bytes = Expr::select(nobody, Expr::Int(0), member(&message, "bytes"));
        let mut arguments = ["data", "count", "type"].map(|name| member(&message, name)).to_vec();
        arguments.extend([peer, self.integer("_tag")?, self.communicator.clone()]);
        match class {
            "Send" => {}
            "Recv" => {
                let status = self.object("status", "MPI_Status", []);
                bytes = message.method("received_bytes", Type::Int64, [status.clone()]);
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
        self.store("_stat_source", member(&status, "MPI_SOURCE"))?;
        self.store("_stat_tag", member(&status, "MPI_TAG"))
    }

    fn wait_all(&mut self) -> Result<()> {
        let all = requests(self.node.input("_request")?)?.squeezed();
        let axes = all.extents.into_iter().zip(all.strides).map(|(extent, stride)| Expr::list([extent, stride]));
        let axes = Expr::list(std::iter::once(Expr::list([Expr::Int(1)])).chain(axes));
        self.site("MPI_Waitall", outside("fp::mpi::wait_all", Type::Int32, [all.pointer, axes]), None, None);
        Ok(())
    }

    fn manage(&mut self, class: &str) -> Result<()> {
        let (communicator, ty) = (self.communicator.clone(), Type::Opaque("MPI_Comm".into()));
        match class {
            "CommSplit" => {
                let part = self.node.declare("part", ty.clone(), Expr::named("MPI_COMM_NULL", ty));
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
