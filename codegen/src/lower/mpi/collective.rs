//! The calls that all ranks of a communicator make together.

use flowprobe_ir::{Result, Type, refuse};

use super::{Mpi, member, of_mpi, outside};
use crate::loops::{Binary, Expr, Home, Stmt, unknown};

/// MPI's operations, each with DaCe's name for it. DaCe also takes the MPI name in lower case without its prefix.
const OPERATIONS: [(&str, &str); 10] = [
    ("MPI_SUM", "Sum"),
    ("MPI_PROD", "Product"),
    ("MPI_MAX", "Max"),
    ("MPI_MIN", "Min"),
    ("MPI_LAND", "Logical_And"),
    ("MPI_LOR", "Logical_Or"),
    ("MPI_LXOR", "Logical_Xor"),
    ("MPI_BAND", "Bitwise_And"),
    ("MPI_BOR", "Bitwise_Or"),
    ("MPI_BXOR", "Bitwise_Xor"),
];

/// The runtime's `Packed` buffers for what a rank sends and receives.
struct Buffers {
    sent: Expr,
    received: Expr,
    /// Whether both are the same elements.
    in_place: bool,
}

/// The three arguments that describe `count` elements of a buffer.
fn part(buffer: &Expr, count: Expr) -> [Expr; 3] {
    [member(buffer, "data"), count, member(buffer, "type")]
}

fn count(buffer: &Expr) -> Expr {
    member(buffer, "count")
}

impl Mpi<'_, '_> {
    pub(super) fn collective(&mut self, class: &str) -> Result<()> {
        match class {
            "Barrier" => self.together(class, Vec::new(), None),
            "Bcast" => self.broadcast(),
            "Reduce" | "Allreduce" | "ReduceScatter" => self.reduce(class),
            "Scatter" | "Gather" | "Allgather" | "Alltoall" => self.even_shares(class),
            "Gatherv" | "Alltoallv" => self.listed_shares(class),
            _ => self.node.unsupported(),
        }
    }

    /// Calls `MPI_name`, or its non-blocking form, with the communicator after `arguments`.
    fn together(&mut self, name: &str, mut arguments: Vec<Expr>, bytes: Option<Expr>) -> Result<()> {
        arguments.push(self.communicator.clone());
        if self.node.flag("nonblocking", false)? {
            arguments.push(super::requests(self.node.output("_request")?)?.pointer);
            self.call(&format!("MPI_I{}", name.to_lowercase()), arguments, bytes);
        } else {
            let (routine, collective) = (format!("MPI_{name}"), (name != "Barrier").then(|| self.communicator.clone()));
            self.site(&routine, outside(&routine, Type::Int32, arguments), bytes, collective);
        }
        Ok(())
    }

    /// The root of a collective that has one, and whether this rank is it.
    fn root(&mut self, class: &str) -> Result<(Option<Expr>, Expr)> {
        if !matches!(class, "Bcast" | "Reduce" | "Scatter" | "Gather" | "Gatherv") {
            return Ok((None, Expr::bool(true)));
        }
        let root = self.node.declare("root", Type::Int32, self.integer("_root")?);
        self.peer = Some(root.clone());
        Ok((Some(root.clone()), Expr::binary(Binary::Eq, self.rank(), root)))
    }

    fn buffers(&mut self) -> Result<Buffers> {
        let (input, output) = (self.node.input("_inbuffer")?, self.node.output("_outbuffer")?);
        if input.dtype != output.dtype {
            refuse!("`_inbuffer` holds {}, but `_outbuffer` holds {}", input.dtype, output.dtype);
        }
        let blocking = Expr::bool(!self.node.flag("nonblocking", false)?);
        let received = self.buffer("received", "Packed", &output, Some(blocking.clone()))?;
        let in_place = crate::analysis::alias::is_same(&input, &output);
        let sent = if in_place { received.clone() } else { self.buffer("sent", "Packed", &input, Some(blocking))? };
        Ok(Buffers { sent, received, in_place })
    }

    fn unpack(&mut self, received: Expr) {
        self.node.body.push(Stmt::Eval(received.method("unpack", Type::Void, [])));
    }

    fn broadcast(&mut self) -> Result<()> {
        let (Buffers { sent, received, in_place }, (root, is_root)) = (self.buffers()?, self.root("Bcast")?);
        if !in_place {
            let amount = sent.clone().method("holding", Type::Int32, [count(&received)]);
            let copy = outside("fp::copy_n", Type::Void, [member(&received, "data"), member(&sent, "data"), amount]);
            self.node.body.push(Stmt::If(is_root, vec![Stmt::Eval(copy)], Vec::new()));
        }
        let arguments = part(&received, count(&received)).into_iter().chain(root).collect();
        self.together("Bcast", arguments, Some(member(&received, "bytes")))?;
        self.unpack(received);
        Ok(())
    }

    fn reduce(&mut self, class: &str) -> Result<()> {
        let name = self.node.text("op")?.unwrap_or("MPI_SUM");
        let average = name == "avg";
        let named = |(mpi, dace): &&(&str, &str)| name == *mpi || name == *dace || name == mpi[4..].to_lowercase();
        let Some((operation, _)) = OPERATIONS.iter().find(named).or(average.then_some(&OPERATIONS[0])) else {
            refuse!("the MPI operation {name:?} is not supported");
        };
        if average && self.node.flag("nonblocking", false)? {
            refuse!("an average cannot be non-blocking"; help: "reduce the sum, and divide after the wait");
        }
        let (Buffers { sent, received, .. }, (root, is_root)) = (self.buffers()?, self.root(class)?);
        let (routine, times) =
            if class == "ReduceScatter" { ("Reduce_scatter_block", self.ranks()) } else { (class, Expr::Int(1)) };
        let source = sent.clone().method("or_in_place", unknown(), [received.clone(), is_root.clone()]);
        let amount = sent.clone().method("holding", Type::Int32, [count(&received), times]);
        let arguments = [source]
            .into_iter()
            .chain(part(&received, amount))
            .chain([Expr::named(*operation, of_mpi("MPI_Op"))])
            .chain(root);
        self.together(routine, arguments.collect(), Some(member(&sent, "bytes")))?;
        if average {
            let divide = Stmt::Eval(received.clone().method("divide", Type::Void, [self.ranks()]));
            self.node.body.push(Stmt::If(is_root, vec![divide], Vec::new()));
        }
        self.unpack(received);
        Ok(())
    }

    /// A buffer that holds a share for every rank is cut evenly. The bytes are those of one share.
    fn even_shares(&mut self, class: &str) -> Result<()> {
        let (Buffers { sent, received, .. }, (root, _)) = (self.buffers()?, self.root(class)?);
        let share = |buffer: &Expr| Expr::binary(Binary::Div, count(buffer), self.ranks());
        let (outward, inward, bytes) = match class {
            "Scatter" => (share(&sent), count(&received), member(&received, "bytes")),
            "Alltoall" => {
                let inward = received.clone().method("holding", Type::Int32, [share(&sent), self.ranks()]);
                (share(&sent), inward, Expr::binary(Binary::Div, member(&sent, "bytes"), self.ranks()))
            }
            _ => (count(&sent), share(&received), member(&sent, "bytes")),
        };
        self.keep_apart(&sent, &received)?;
        let arguments = part(&sent, outward).into_iter().chain(part(&received, inward)).chain(root).collect();
        self.together(class, arguments, Some(bytes))?;
        self.unpack(received);
        Ok(())
    }

    /// MPI forbids a send buffer within the receive buffer, as in a gather into the array that is sent from.
    fn keep_apart(&mut self, sent: &Expr, received: &Expr) -> Result<()> {
        if sent == received {
            refuse!("`_inbuffer` and `_outbuffer` are the same elements"; help: "receive into a transient");
        }
        self.node.body.push(Stmt::Eval(sent.clone().method("keep_apart_from", Type::Void, [received.clone()])));
        Ok(())
    }

    fn listed_shares(&mut self, class: &str) -> Result<()> {
        let (Buffers { sent, received, .. }, (root, is_root)) = (self.buffers()?, self.root(class)?);
        self.keep_apart(&sent, &received)?;
        let mut arguments = match class {
            "Gatherv" => part(&sent, count(&sent)).to_vec(),
            _ => self.shares("send", &sent, is_root.clone())?,
        };
        arguments.extend(self.shares("recv", &received, is_root)?.into_iter().chain(root));
        self.together(class, arguments, Some(member(&sent, "bytes")))?;
        self.unpack(received);
        Ok(())
    }

    /// The four arguments that describe `buffer` as cut up by the properties `SIDE_counts` and `SIDE_displs`.
    fn shares(&mut self, side: &str, buffer: &Expr, used: Expr) -> Result<Vec<Expr>> {
        let counts = self.node.integers(&format!("{side}_counts"))?.unwrap_or_default();
        let end_to_end =
            counts.iter().scan(Expr::Int(0), |next, count| Some(std::mem::replace(next, next.clone() + count.clone())));
        let offsets = self.node.integers(&format!("{side}_displs"))?.unwrap_or_else(|| end_to_end.collect());
        if counts.is_empty() || counts.len() != offsets.len() {
            refuse!(
                "property `{side}_counts` must list one count for each rank, and as many as there are displacements"
            );
        }
        // A non-blocking call reads the lists until it completes, so its lists are in the state.
        let (name, class) = (format!("{side}_shares"), format!("fp::mpi::Shares<{}>", counts.len()));
        let shares = if self.node.flag("nonblocking", false)? {
            let program = self.node.scope.program();
            let var = program.vars.add(name, Type::Opaque(class.into()));
            program.vars[var].home = Home::State;
            program.state_vars.push(var);
            program.vars.value(var)
        } else {
            self.object(&name, &class, [])
        };
        let list = Expr::list(counts.into_iter().zip(offsets).map(|(count, offset)| Expr::list([count, offset])));
        self.node.body.push(Stmt::Eval(shares.clone().method(
            "set",
            Type::Void,
            [list, self.communicator.clone(), buffer.clone(), used],
        )));
        let fields = [(buffer, "data"), (&shares, "counts"), (&shares, "offsets"), (buffer, "type")];
        Ok(fields.map(|(object, field)| member(object, field)).into())
    }
}
