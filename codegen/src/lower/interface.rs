//! The three exported functions, with DaCe's parameters in DaCe's order.

use flowprobe_ir::{
    Checked, Data, DataKind, Diagnostic, Name, Result, Sdfg, Storage, Support, Type, Within, free_symbols, identifiers,
    refuse,
};
use rustc_hash::FxHashMap;

use super::data::Located;
use super::value::Value;
use super::{Frame, Lowerer};
use crate::names::{identifier, word};
use crate::tree::{Ex, Function, Program, Stmt, VarId, Vars, Workspace, walk_mut};
use crate::{Argument, Options, Signature, SiteKind};

/// Each container in a workspace starts at a multiple of this many bytes.
const WORKSPACE_ALIGNMENT: i64 = 16;

pub(super) fn lower(graph: &Checked, options: &Options) -> Result<Program> {
    let sdfg = graph.sdfg();
    let signature = signature(graph, options).within(|| sdfg.describe())?;
    let mut vars = Vars::default();
    let state = vars.add("__state", Type::Opaque(signature.state().into()).pointer());
    let program = Program {
        signature,
        vars,
        state,
        init: Function::default(),
        call: Function::default(),
        exit: Function::default(),
        workspaces: Vec::new(),
        state_vars: Vec::new(),
        tables: Vec::new(),
        structs: Default::default(),
        text: Default::default(),
        needs: Default::default(),
        has_user_definitions: false,
        uses_gpu: false,
        labels: 0,
    };
    let mut lowerer = Lowerer {
        dialect: graph.dialect(),
        options,
        root: sdfg,
        program,
        frame: Frame::new(sdfg),
        around: Default::default(),
        locals: Default::default(),
        early: Default::default(),
        long_lived: Default::default(),
        user_names: Default::default(),
        user_includes: !options.manifest.includes.is_empty(),
        init_code: Vec::new(),
        exit_code: Vec::new(),
        roots: 0,
    };
    lowerer.library_functions().within(|| sdfg.describe())?;
    lowerer.program.has_user_definitions = lowerer.user_includes || !lowerer.program.text.user_globals.is_empty();
    Ok(lowerer.program)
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
        let manifest = &self.options.manifest;
        self.program.text.includes.extend(manifest.includes.iter().map(|header| format!("\"{header}\"")));
        self.program.needs.compile_flags.extend(manifest.compile_flags.iter().cloned());
        self.program.needs.link_flags.extend(manifest.link_flags.iter().cloned());
        let (init, exit, state_fields) =
            (manifest.init_code.clone(), manifest.exit_code.clone(), manifest.state_fields.clone());
        self.support(&Support { global: String::new(), init, exit, state_fields });
        self.support(&self.root.support);

        let mut call = self.parameters();
        let symbols = self.frame.symbols.clone();
        call.body.extend(self.init_code_for_each_call()?);
        let body = self.graph()?;
        let global = std::mem::take(&mut self.long_lived.global);
        let (before, after) = self.finish(global);
        call.body.push(Stmt::site(
            self.graph_site(SiteKind::Sdfg, "sdfg"),
            before.into_iter().chain(body).chain(after).collect(),
        ));
        self.program.call = call;

        let persistent = std::mem::take(&mut self.long_lived.persistent);
        let (mut init, mut exit) = self.finish(persistent);
        self.frame = Frame { symbols, ..Frame::new(self.root) };
        let given = &self.program.signature.init_arguments;
        self.frame.symbols.retain(|name, _| given.iter().any(|argument| argument.name == *name));
        let code = std::mem::take(&mut self.init_code).join("\n");
        init.splice(0..0, (!code.is_empty()).then(|| self.foreign(&code.into(), Vec::new(), &[])).transpose()?);
        let mut body = std::mem::take(&mut self.program.init.body);
        body.push(Stmt::site(self.graph_site(SiteKind::Init, "init"), init));
        self.program.init = self.with_init_parameters(body);
        self.workspaces()?;

        self.frame.symbols.clear();
        let code = std::mem::take(&mut self.exit_code).join("\n");
        exit.splice(0..0, (!code.is_empty()).then(|| self.foreign(&code.into(), Vec::new(), &[])).transpose()?);
        let mut site = self.graph_site(SiteKind::Init, "exit");
        site.ending = true;
        self.program.exit.body = vec![Stmt::site(site, exit)];
        Ok(())
    }

    /// Binds the call's parameters in the root's frame.
    fn parameters(&mut self) -> Function {
        let mut function = Function::default();
        for Argument { name, ty, .. } in self.program.signature.arguments.clone() {
            let Some(data) = self.root.data.get(&name) else {
                let symbol = self.symbol_parameter(&name, ty, &mut function);
                if self.program.signature.init_arguments.iter().any(|argument| argument.name == name) {
                    self.early.extend(symbol.ex.base().map(|var| (var, None)));
                }
                self.frame.symbols.insert(name, symbol);
                continue;
            };
            let (var, by_value) = (self.variable(name.clone(), ty), is_passed_by_value(data));
            let storage = match &data.storage {
                _ if by_value => Storage::Register,
                Storage::Default | Storage::Register | Storage::ThreadLocal => Storage::Heap,
                given => given.clone(),
            };
            self.program.uses_gpu |= storage.is_device();
            self.program.vars[var].storage = storage.clone();
            self.program.vars[var].unique = !by_value
                && matches!(data.kind, DataKind::Array | DataKind::Scalar)
                && !data.may_alias
                && data.dtype.pointee().is_none();
            function.parameters.push(var);
            let pointer = if by_value { Ex::from(var).address() } else { var.into() };
            let root = if data.may_alias { super::Root::Unknown } else { self.new_root() };
            self.frame.containers.insert(name, Located { pointer, data, storage, root, is_element: false });
        }
        function
    }

    fn symbol_parameter(&mut self, name: &Name, ty: Type, function: &mut Function) -> Value {
        let widened = ty == Type::Int32;
        let var = self.variable(if widened { format!("{name}_32").into() } else { name.clone() }, ty.clone());
        function.parameters.push(var);
        let value = Value::new(var.into(), ty);
        if widened { self.remember(name, value, &mut function.body) } else { value }
    }

    /// Init code that names an argument cannot run in init, which has none. Fortran front ends write such code to
    /// read sizes out of structures, so it runs at the start of each call, and may assign the symbols.
    fn init_code_for_each_call(&mut self) -> Result<Option<Stmt>> {
        let code = &self.root.support.init;
        let reads_argument =
            |word: &str| self.frame.containers.contains_key(word) && code.contains(&format!("{word}->"));
        if !identifiers(code).any(reads_argument) {
            return Ok(None);
        }
        self.init_code.retain(|queued| queued != code);
        self.early.clear();
        let mut stmt = self.foreign(&code.as_str().into(), Vec::new(), &[])?;
        if let Stmt::Foreign(foreign) = &mut stmt {
            for binding in &mut foreign.bindings {
                if let Some(Ex::Var(var)) = self.frame.symbols.get(&binding.name).map(|symbol| &symbol.ex) {
                    (binding.ty, binding.value) = (self.program.vars[*var].ty.clone(), (*var).into());
                    (binding.by_reference, binding.written) = (true, true);
                }
            }
        }
        Ok(Some(stmt))
    }

    /// A function with init's parameters, from a body that is written in terms of the call's symbols.
    fn with_init_parameters(&mut self, mut body: Vec<Stmt>) -> Function {
        let (mut function, mut own) = (Function::default(), FxHashMap::<VarId, Ex>::default());
        for Argument { name, ty, .. } in self.program.signature.init_arguments.clone() {
            let symbol = self.symbol_parameter(&name, ty, &mut function);
            own.extend(self.frame.symbols.get(&name).and_then(|outer| outer.ex.base()).map(|outer| (outer, symbol.ex)));
        }
        walk_mut(&mut body, &mut |stmt| {
            stmt.for_each_expression_mut(&mut |ex| {
                *ex = ex.rewrite(&mut |part| if let Ex::Var(var) = part { own.get(var).cloned() } else { None })
            });
        });
        function.body.extend(body);
        function
    }

    fn workspaces(&mut self) -> Result<()> {
        let mut by_storage: indexmap::IndexMap<Storage, Vec<(VarId, Ex)>> = Default::default();
        for (pointer, count) in std::mem::take(&mut self.long_lived.external) {
            by_storage.entry(self.program.vars[pointer].storage.clone()).or_default().push((pointer, count));
        }
        for (storage, containers) in by_storage {
            let (memory, size) = (self.variable("memory", Type::String), self.variable("size", Type::Int64));
            let (mut attach, mut offset) = (Vec::new(), Ex::Int(0));
            for (pointer, count) in containers {
                let ty = self.program.vars[pointer].ty.clone();
                let bytes = ty
                    .pointee()
                    .and_then(Type::size)
                    .ok_or_else(|| Diagnostic::new(format!("the size of {ty} is not known")))?
                    as i64;
                if offset != Ex::Int(0) {
                    let alignment = Ex::Int(bytes.min(WORKSPACE_ALIGNMENT));
                    offset = (offset + alignment.clone() - Ex::Int(1)).floor_div(alignment.clone()) * alignment;
                }
                attach.push(Stmt::Assign(pointer.into(), Ex::from(memory).shifted(offset.clone()).cast(ty)));
                offset = offset + count.at_least_zero() * Ex::Int(bytes);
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
