//! The three exported functions, with DaCe's parameters in DaCe's order.

use flowprobe_ir::{
    Checked, Data, DataKind, Diagnostic, Dialect, Name, Result, Sdfg, Storage, Support, Type, Within, free_symbols,
    identifiers, refuse,
};
use rustc_hash::FxHashMap;

use super::data::Located;
use super::lifetimes::{Carried, Lifetimes};
use super::user_code::UserCode;
use super::value::Value;
use super::{Frame, Input, Lowerer};
use crate::api::Argument;
use crate::api::Options;
use crate::api::Signature;
use crate::loops::Workspace;
use crate::loops::{Detail, Expr, Function, Program, Reach, Stmt, VarId, any, holds_pointers, rewrite_all, walk};
use crate::names::{identifier, word};
use crate::site::SiteKind;
use flowprobe_ir::Binding;

/// Each container in a workspace starts at a multiple of this many bytes.
const WORKSPACE_ALIGNMENT: i64 = 16;

/// `carried` learns of the temporaries that were wrongly taken to be private. If it does, the result is of no use.
pub(super) fn lower(graph: &Checked, options: &Options, carried: &mut Carried) -> Result<Program> {
    let root = graph.sdfg();
    let input = Input {
        root,
        dialect: graph.dialect(),
        manifest: &options.manifest,
        offers_accesses: options.selections.iter().any(|selection| super::state::offers_accesses(selection)),
        has_references: has_references(root),
    };
    let mut lowerer = Lowerer {
        input,
        program: Program::new(signature(graph, options).within(|| root.describe())?),
        frame: Frame::new(root),
        around: Default::default(),
        code: Default::default(),
        lifetimes: Lifetimes { carried: std::mem::take(carried), ..Lifetimes::default() },
        user: UserCode::of(root, &options.manifest),
    };
    lowerer.library_functions().within(|| root.describe())?;
    let Lowerer { mut program, lifetimes, user, .. } = lowerer;
    program.has_user_definitions = user.has_includes || !program.text.user_globals.is_empty();
    super::user_code::add_device_code(&mut program, root);
    let is_foreign = |(_, function): &(_, &Function)| any(&function.body, &|stmt| matches!(stmt, Stmt::Foreign(_)));
    if input.dialect != Dialect::V1 && (program.has_user_definitions || program.functions().iter().any(is_foreign)) {
        // DaCe 2.0 builds the user's C++ as C++20. Compilers before 2020 know only this name for it.
        program.needs.compile_flags.insert(0, "-std=c++2a".into());
    }
    *carried = lifetimes.carried;
    Ok(program)
}

/// Whether any container holds an address that the graph sets: a reference, a pointer, or a view without its edge.
fn has_references(root: &Sdfg) -> bool {
    let mut found = false;
    root.for_each_sdfg(&mut |sdfg| {
        found |= sdfg.data.values().any(|data| {
            data.binding == Binding::Reference
                || matches!(data.dtype, Type::Pointer(_))
                || (data.transient && matches!(data.kind, DataKind::Structure(_) | DataKind::Containers(_)))
        });
        sdfg.body.for_each_state(&mut |state| {
            found |= state.graph.nodes().any(|(id, node)| {
                let data = node.as_access().and_then(|access| sdfg.data.get(&access.data));
                data.is_some_and(|data| data.binding == Binding::View) && state.view_edge(id).is_none()
            });
        });
    });
    found
}

fn is_passed_by_value(data: &Data) -> bool {
    data.kind == DataKind::Scalar && data.storage != Storage::GpuGlobal
}

/// Whether a free name is a symbol, rather than something that the user's C++ or the runtime defines.
fn is_parameter(sdfg: &Sdfg, name: &Name) -> bool {
    let defined_elsewhere =
        || crate::functions::constant(name).is_some() || identifiers(&sdfg.support.global).any(|word| word == name);
    let is_literal = matches!(name.as_str(), "true" | "false" | "nullptr" | "NULL" | "NoneSymbol");
    !name.starts_with("__dace")
        && name != "__unknown_size"
        && (sdfg.symbols.contains_key(name) || !(is_literal || defined_elsewhere()))
}

/// Arrays sorted by name, then scalars and symbols sorted together. Init takes the symbols.
fn signature(graph: &Checked, options: &Options) -> Result<Signature> {
    let sdfg = graph.sdfg();
    let mut symbols = free_symbols(sdfg, graph.dialect());
    symbols.retain(|name| is_parameter(sdfg, name));
    let (mut scalars, mut arrays): (Vec<_>, Vec<_>) =
        sdfg.data.iter().filter(|(_, data)| !data.transient).partition(|(_, data)| data.kind == DataKind::Scalar);
    scalars.retain(|(name, _)| !name.starts_with("__dace"));
    arrays.sort_by_key(|(name, _)| *name);
    let mut by_value: Vec<Name> = scalars.into_iter().map(|(name, _)| name).chain(&symbols).cloned().collect();
    by_value.sort();
    let given =
        |names: &Option<Vec<String>>| names.as_ref().map(|names| names.iter().map(Name::from).collect::<Vec<Name>>());
    let names = given(&options.manifest.arguments)
        .unwrap_or_else(|| arrays.into_iter().map(|(name, _)| name.clone()).chain(by_value).collect());
    let constants = sdfg.constants.iter().filter(|(_, constant)| constant.data.kind == DataKind::Scalar);
    Ok(Signature {
        name: word(sdfg.name()),
        arguments: arguments(sdfg, &names)?,
        init_arguments: arguments(sdfg, &given(&options.manifest.init_arguments).unwrap_or(symbols))?,
        workspaces: Vec::new(),
        constants: constants
            .filter_map(|(name, constant)| Some((name.clone(), constant.values[0].as_int()?)))
            .collect(),
    })
}

fn arguments(sdfg: &Sdfg, names: &[Name]) -> Result<Vec<Argument>> {
    let mut taken = rustc_hash::FxHashSet::default();
    let mut argument = |name: &Name| {
        let data = sdfg.data.get(name);
        let ty = match data {
            Some(data) if data.transient => {
                refuse!("the argument `{name}` is a transient"; help: "correct the manifest")
            }
            Some(data) if data.kind == DataKind::Stream => {
                refuse!("the stream `{name}` is an argument"; help: "make it a transient, and copy to or from an array")
            }
            Some(data) if is_passed_by_value(data) => data.dtype.clone(),
            Some(data) => data.dtype.pointer(),
            None => sdfg.symbols.get(name).cloned().unwrap_or(Type::Int32),
        };
        let mut c_name = identifier(name);
        while !taken.insert(c_name.clone()) {
            c_name.push('_');
        }
        Ok(Argument { name: name.clone(), c_name, ty, data: data.cloned() })
    };
    names.iter().map(&mut argument).collect()
}

impl Lowerer<'_> {
    fn library_functions(&mut self) -> Result<()> {
        let (manifest, root) = (self.input.manifest, self.input.root);
        self.program.text.includes.extend(manifest.includes.iter().map(|header| format!("\"{header}\"")));
        self.program.needs.compile_flags.extend(manifest.compile_flags.iter().cloned());
        self.program.needs.link_flags.extend(manifest.link_flags.iter().cloned());
        let (init, exit, state_fields) =
            (manifest.init_code.clone(), manifest.exit_code.clone(), manifest.state_fields.clone());
        self.support(&Support { global: String::new(), init, exit, state_fields });
        self.support(&root.support);

        let mut call = self.parameters();
        let symbols = self.frame.symbols.clone();
        call.body.extend(self.init_code_for_each_call()?);
        let body = self.graph()?;
        let arrays = self.program.signature.arguments.iter().filter_map(|each| self.frame.containers.get(&each.name));
        self.program.arguments = arrays.filter_map(|array| array.buffer.clone()).collect();
        let global = std::mem::take(&mut self.lifetimes.global);
        let (before, after) = self.finish(global);
        let body = before.into_iter().chain(body).chain(after).collect();
        let given = self.program.signature.arguments.iter().zip(&call.parameters);
        let sizes = given.filter(|(argument, _)| argument.data.is_none() && argument.ty.is_integer());
        let sizes = sizes.map(|(argument, var)| (argument.name.clone(), self.program.vars.value(*var)));
        let site = crate::loops::Site {
            detail: crate::loops::Detail::Call(sizes.collect()),
            ..self.graph_site(SiteKind::Sdfg, "sdfg_")
        };
        call.body.push(self.wrap(site, body));
        self.program.call = call;

        let persistent = std::mem::take(&mut self.lifetimes.persistent);
        let (mut init, mut exit) = self.finish(persistent);
        self.frame = Frame { symbols, ..Frame::new(root) };
        let given = &self.program.signature.init_arguments;
        self.frame.symbols.retain(|name| given.iter().any(|argument| argument.name == *name));
        let code = std::mem::take(&mut self.user.init).join("\n");
        init.splice(0..0, (!code.is_empty()).then(|| self.foreign(&code.into(), Vec::new(), &[])).transpose()?);
        let mut body = std::mem::take(&mut self.program.init.body);
        body.push(self.wrap(self.graph_site(SiteKind::Init, "init_"), init));
        self.program.init = self.with_init_parameters(body);
        self.workspaces()?;

        self.frame.symbols = Default::default();
        let code = std::mem::take(&mut self.user.exit).join("\n");
        exit.splice(0..0, (!code.is_empty()).then(|| self.foreign(&code.into(), Vec::new(), &[])).transpose()?);
        self.program.exit.body = vec![self.wrap(self.graph_site(SiteKind::Init, "exit_"), exit)];
        Ok(())
    }

    /// Binds the call's parameters in the root's frame.
    fn parameters(&mut self) -> Function {
        let mut function = Function::default();
        for Argument { name, ty, .. } in self.program.signature.arguments.clone() {
            let Some(data) = self.input.root.data.get(&name) else {
                let symbol = self.symbol_parameter(&name, ty, &mut function);
                if self.program.signature.init_arguments.iter().any(|argument| argument.name == name) {
                    symbol.ex.as_var().into_iter().for_each(|var| self.lifetimes.early.add_symbol(var));
                }
                self.frame.symbols.define(&name, symbol);
                continue;
            };
            let (var, by_value) = (self.variable(name.clone(), ty), is_passed_by_value(data));
            let storage = match &data.storage {
                _ if by_value => Storage::Register,
                Storage::Default | Storage::Register | Storage::ThreadLocal => Storage::Heap,
                given => given.clone(),
            };
            self.note_device_use(storage.is_device());
            let vars = &mut self.program.vars;
            let is_plain = matches!(data.kind, DataKind::Array | DataKind::Scalar) && !holds_pointers(&data.dtype);
            vars[var].storage = storage.clone();
            vars[var].reach = match (is_plain, by_value) {
                (true, true) if self.input.has_references => Reach::Exposed,
                (true, true) => Reach::Own,
                (true, false) if !data.may_alias => Reach::Argument,
                _ => Reach::Open,
            };
            function.parameters.push(var);
            let pointer = if by_value { vars.value(var).address() } else { vars.value(var) };
            self.frame.containers.insert(name, Located::new(pointer, data, storage));
        }
        function
    }

    fn symbol_parameter(&mut self, name: &Name, ty: Type, function: &mut Function) -> Value {
        let widened = ty == Type::Int32;
        let var = self.variable(if widened { format!("{name}_32").into() } else { name.clone() }, ty.clone());
        function.parameters.push(var);
        let value = Value::from(self.program.vars.value(var));
        if widened { self.remember(name, value, &mut function.body) } else { value }
    }

    /// Init code that names an argument cannot run in init, which has none. Fortran front ends write such code to
    /// read sizes out of structures, so it runs at the start of each call, and may assign the symbols.
    fn init_code_for_each_call(&mut self) -> Result<Option<Stmt>> {
        let code = &self.input.root.support.init;
        let reads_argument =
            |word: &str| self.frame.containers.contains_key(word) && code.contains(&format!("{word}->"));
        if !identifiers(code).any(reads_argument) {
            return Ok(None);
        }
        self.user.init.retain(|queued| queued != code);
        self.lifetimes.early = Default::default();
        let mut stmt = self.foreign(&code.as_str().into(), Vec::new(), &[])?;
        if let Stmt::Foreign(foreign) = &mut stmt {
            for binding in &mut foreign.bindings {
                if let Some(variable @ Expr::Var(_, ty)) =
                    self.frame.symbols.get(&binding.name).map(|symbol| &symbol.ex)
                {
                    (binding.ty, binding.value) = (ty.clone(), variable.clone());
                    (binding.by_reference, binding.written) = (true, true);
                }
            }
        }
        Ok(Some(stmt))
    }

    /// A function with init's parameters, from a body that is written in terms of the call's symbols.
    fn with_init_parameters(&mut self, mut body: Vec<Stmt>) -> Function {
        let (mut function, mut own) = (Function::default(), FxHashMap::<VarId, Expr>::default());
        for Argument { name, ty, .. } in self.program.signature.init_arguments.clone() {
            let symbol = self.symbol_parameter(&name, ty, &mut function);
            own.extend(self.frame.symbols.get(&name).and_then(|outer| outer.ex.base()).map(|outer| (outer, symbol.ex)));
        }
        let mut replacement = |part: &Expr| own.get(&part.as_var()?).cloned();
        rewrite_all(&mut body, &mut replacement);
        walk(&body, &mut |stmt| {
            if let Stmt::Site(site, _) = stmt
                && let Detail::Data { data, .. } = &mut self.program.sites[*site].detail
            {
                data.iter_mut()
                    .flat_map(|(_, window)| window.expressions_mut())
                    .for_each(|part| *part = part.rewrite(&mut replacement));
            }
        });
        function.body.extend(body);
        function
    }

    fn workspaces(&mut self) -> Result<()> {
        let mut by_storage: indexmap::IndexMap<Storage, Vec<(VarId, Expr)>> = Default::default();
        for (pointer, count) in std::mem::take(&mut self.lifetimes.external) {
            by_storage.entry(self.program.vars[pointer].storage.clone()).or_default().push((pointer, count));
        }
        for (storage, containers) in by_storage {
            let (memory, size) = (self.variable("memory", Type::String), self.variable("size", Type::Int64));
            let (mut attach, mut offset) = (Vec::new(), Expr::Int(0));
            for (pointer, count) in containers {
                let ty = self.program.vars[pointer].ty.clone();
                let bytes = ty
                    .pointee()
                    .and_then(Type::size)
                    .ok_or_else(|| Diagnostic::new(format!("the size of {ty} is not known")))?
                    as i64;
                if offset != Expr::Int(0) {
                    let alignment = Expr::Int(bytes.min(WORKSPACE_ALIGNMENT));
                    offset = (offset + alignment.clone() - Expr::Int(1)).floor_div(alignment.clone()) * alignment;
                }
                let vars = &self.program.vars;
                attach.push(Stmt::Assign(vars.value(pointer), vars.value(memory).shifted(offset.clone()).cast(&ty)));
                offset = offset + count.at_least_zero() * Expr::Int(bytes);
            }
            let measure = self.with_init_parameters(vec![Stmt::Declare(size, Some(offset))]);
            let mut attach = self.with_init_parameters(attach);
            attach.parameters.insert(0, memory);
            self.program.signature.workspaces.push(storage.clone());
            self.program.workspaces.push(Workspace { storage, measure, size, attach });
        }
        Ok(())
    }
}
