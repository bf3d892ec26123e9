//! Calls in expressions: casts, struct constructors, callbacks, the runtime's functions and the user's own.

use std::sync::Arc;

use flowprobe_ir::{Call, CallbackType, Expr, Result, StructType, Type, refuse};

use super::Lowerer;
use super::expression::Mode;
use super::value::{Value, unknown};
use crate::functions;
use crate::tree::Ex;

/// The type that a function of this name converts to. `int` and `float` are C's, as in DaCe.
fn cast_target(function: &str) -> Option<Type> {
    match function {
        "int" => Some(Type::Int32),
        "float" => Some(Type::Float32),
        _ => {
            let bare = ["dace.", "numpy.", "np."].iter().find_map(|module| function.strip_prefix(module));
            Type::named(bare.unwrap_or(function))
        }
    }
}

impl Lowerer<'_> {
    pub(super) fn call(&mut self, call: &Call, mode: Mode) -> Result<Value> {
        let name = &call.function;
        if let Some(layout) = self.program.structs.get(name.trim_start_matches("__DACESTRUCT_")).cloned() {
            return self.construct(layout, call, mode);
        }
        if !call.keywords.is_empty() {
            refuse!("`{name}` is called with keywords"; help: "pass the arguments by position");
        }
        let callee = self.local(name, mode).map(|local| local.read()).or_else(|| self.frame.symbols.get(name).cloned());
        let callee = callee.or_else(|| self.frame.containers.get(name).map(|container| container.clone().value()));
        if let Some(Value { ex, ty: Type::Callback(callback), .. }) = callee {
            return self.callback(ex, &callback, call, mode);
        }
        if let Some(layout) = self
            .frame
            .sdfg
            .find_data(name)
            .filter(|data| mode != Mode::Code && data.shape.len() == call.arguments.len())
        {
            // SymPy reads `A[i]` as a call.
            if cast_target(name).is_none()
                && functions::lookup(name, &vec![layout.dtype.clone(); call.arguments.len()]).is_none()
            {
                return self
                    .value(&Expr::Index(Arc::new(Expr::Name(name.clone())), call.arguments.as_slice().into()), mode);
            }
        }
        let mut arguments = call.arguments.iter().map(|each| self.value(each, mode)).collect::<Result<Vec<_>>>()?;
        match (cast_target(name), arguments.len()) {
            (Some(ty), 1) => {
                self.require(&ty);
                Ok(arguments.remove(0).cast(&ty))
            }
            (Some(ty), 2) if ty.is_complex() => {
                self.require(&ty);
                Ok(Value::new(Ex::call(crate::type_name(&ty), arguments.into_iter().map(Value::exact)), ty))
            }
            (_, 2) if name == "__cast_like" => Ok(arguments.remove(1).cast(&arguments[0].ty)),
            (_, 3) if name == "__cast_like" && arguments[0].ty.is_complex() => {
                let ty = arguments.remove(0).ty;
                Ok(Value::new(Ex::call(crate::type_name(&ty), arguments.into_iter().map(Value::exact)), ty))
            }
            _ => self.function(call, arguments, mode),
        }
    }

    fn function(&mut self, call: &Call, arguments: Vec<Value>, mode: Mode) -> Result<Value> {
        let name = &call.function;
        let types: Vec<Type> = arguments.iter().map(|argument| argument.ty.clone()).collect();
        if functions::lookup(name, &types).is_some() || !self.is_users(flowprobe_ir::root_name(name)) {
            return self.builtin(name, arguments);
        }
        let passed = call.arguments.iter().zip(arguments).map(|(written, value)| match written {
            Expr::Name(name) => {
                self.local(name, mode).and_then(|local| local.declared_pointer()).unwrap_or(value.exact())
            }
            _ => value.exact(),
        });
        Ok(Value::new(Ex::call(name.replace('.', "::"), passed), unknown()))
    }

    /// Calls a function of the runtime by its name in Python.
    pub(super) fn builtin(&mut self, name: &str, arguments: Vec<Value>) -> Result<Value> {
        let types: Vec<Type> = arguments.iter().map(|argument| argument.ty.clone()).collect();
        let known: Vec<Type> =
            types.iter().map(|ty| if *ty == unknown() { Type::Float64 } else { ty.clone() }).collect();
        let Some(function) = functions::lookup(name, &known) else {
            let types: Vec<String> = types.iter().map(Type::to_string).collect();
            refuse!("there is no function `{name}({})`", types.join(", ");
                help: "define it in the graph's global code, or declare it as a callback");
        };
        self.include(function.header);
        let exact_in_64_bits = matches!(
            function.callee.as_str(),
            "fp::min" | "fp::max" | "fp::py_mod" | "fp::c_mod" | "fp::floor_div" | "fp::ceil_div"
        );
        if exact_in_64_bits && types.iter().all(|ty| *ty == Type::Int32) && arguments.iter().any(|each| each.wide) {
            return Ok(Value::from_index(
                Ex::call(function.callee, arguments.into_iter().map(|each| each.ex)),
                Type::Int32,
            ));
        }
        let result = if known == types { function.result } else { unknown() };
        Ok(Value::new(Ex::call(function.callee, arguments.into_iter().map(Value::exact)), result))
    }

    fn construct(&mut self, layout: Arc<StructType>, call: &Call, mode: Mode) -> Result<Value> {
        if let Some((name, _)) =
            call.keywords.iter().find(|(name, _)| layout.fields.iter().all(|(field, _)| field != name))
        {
            refuse!("`{}` has no field `{name}`", layout.name);
        }
        let mut fields = Vec::new();
        for (position, (field, ty)) in layout.fields.iter().enumerate() {
            let keyword = call.keywords.iter().find(|(name, _)| name == field).map(|(_, value)| value);
            fields.push(match keyword.or(call.arguments.get(position)) {
                Some(given) => self.value(given, mode)?.cast(ty).exact(),
                None => Ex::text("{}"),
            });
        }
        let ty = Type::Struct(layout);
        Ok(Value::new(Ex::Construct(ty.clone(), fields.into()), ty))
    }

    fn callback(&mut self, callee: Ex, callback: &CallbackType, call: &Call, mode: Mode) -> Result<Value> {
        if call.arguments.len() != callback.parameters.len() {
            refuse!("the callback `{}` takes {} arguments, but is given {}", call.function, callback.parameters.len(), call.arguments.len();
                help: "correct the call or the callback's type");
        }
        let mut parts = vec![callee];
        for (written, ty) in call.arguments.iter().zip(&callback.parameters) {
            let value = self.value(written, mode)?;
            parts.push(match ty {
                Type::Pointer(_) if value.ty.pointee().is_none() && value.ty != Type::String => {
                    value.ex.address().cast(ty.clone())
                }
                _ => value.assigned_to(ty),
            });
        }
        Ok(Value::new(Ex::Invoke(parts.into()), callback.result.clone()))
    }
}
