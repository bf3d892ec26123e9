//! Calls in expressions: casts, struct constructors, callbacks, the runtime's functions and the user's own.

use std::sync::Arc;

use flowprobe_ir::{Call, CallbackType, Expr as Syntax, Result, StructType, Type, refuse};

use super::Lowerer;
use super::connectors::Local;
use super::expression::Mode;
use super::value::Value;
use crate::functions;
use crate::functions::Builtin;
use crate::loops::Expr;
use crate::loops::{Binary, Conduct, Op, unknown};

/// The type that a function of this name converts to. `int` and `float` are C's, as in DaCe.
fn cast_target(function: &str) -> Option<Type> {
    match function {
        "int" => Some(Type::Int32),
        "float" => Some(Type::Float32),
        _ => {
            let bare = ["dace.", "numpy.", "np."].iter().find_map(|module| function.strip_prefix(module));
            Type::named(bare.or(function.strip_prefix("std.")).unwrap_or(function))
        }
    }
}

/// A complex number from its parts.
pub(super) fn complex(ty: Type, parts: impl IntoIterator<Item = Expr>) -> Value {
    Expr::call(&crate::names::type_name(&ty), Conduct::Pure, ty, parts).into()
}

/// The operator that a function is on integers.
fn as_operator(builtin: Builtin) -> Option<Binary> {
    Some(match builtin.name() {
        "min" | "minimum" => Binary::Min,
        "max" | "maximum" => Binary::Max,
        "py_mod" => Binary::FloorRem,
        "c_mod" => Binary::Rem,
        "floor_div" => Binary::FloorDiv,
        "ceil_div" => Binary::CeilDiv,
        "left_shift" => Binary::ShiftLeft,
        "less" => Binary::Lt,
        "less_equal" => Binary::Le,
        "greater" => Binary::Gt,
        "greater_equal" => Binary::Ge,
        "equal" => Binary::Eq,
        "not_equal" => Binary::Ne,
        _ => return None,
    })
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
        if let Some(Value { ex, ty: Type::Callback(callback) }) = callee {
            return self.callback(ex, &callback, call, mode);
        }
        if self.user.defines(name) {
            return self.users_function(call, mode);
        }
        if let Some(layout) = self
            .frame
            .sdfg
            .find_data(name)
            .filter(|data| mode != Mode::Code && data.shape.len() == call.arguments.len())
        {
            // SymPy reads `A[i]` as a call.
            if cast_target(name).is_none()
                && functions::find(name, &vec![layout.dtype.clone(); call.arguments.len()]).is_none()
            {
                return self.value(
                    &Syntax::Index(Arc::new(Syntax::Name(name.clone())), call.arguments.as_slice().into()),
                    mode,
                );
            }
        }
        let (target, outer) = (cast_target(name), self.code.whole_powers);
        self.code.whole_powers = target.as_ref().map_or(outer, Type::is_integer);
        let arguments = call.arguments.iter().map(|each| self.value(each, mode)).collect::<Result<Vec<_>>>();
        self.code.whole_powers = outer;
        let mut arguments = arguments?;
        match (target, arguments.len()) {
            (Some(ty), 1) => {
                self.require(&ty);
                Ok(arguments.remove(0).cast(&ty))
            }
            (Some(ty), 2) if ty.is_complex() => {
                self.require(&ty);
                Ok(complex(ty, arguments.into_iter().map(Value::exact)))
            }
            (_, 2) if name == "__cast_like" => Ok(arguments.remove(1).cast(&arguments[0].ty)),
            (_, 3) if name == "__cast_like" && arguments[0].ty.is_complex() => {
                let ty = arguments.remove(0).ty;
                Ok(complex(ty, arguments.into_iter().map(Value::exact)))
            }
            _ => self.function(call, arguments, mode),
        }
    }

    fn function(&mut self, call: &Call, mut arguments: Vec<Value>, mode: Mode) -> Result<Value> {
        let name = &call.function;
        let types: Vec<Type> = arguments.iter().map(|argument| argument.ty.clone()).collect();
        if name == "pow" && types.len() == 2 && types.iter().all(Type::is_integer) && self.code.whole_powers {
            return self.power(arguments.remove(0), &call.arguments[1], arguments.remove(0), mode);
        }
        if functions::find(name, &types).is_some() || !self.user.may_define(flowprobe_ir::root_name(name)) {
            return self.builtin(name, arguments);
        }
        self.users_function(call, mode)
    }

    /// It may take a reference to any of the tasklet's variables.
    fn users_function(&mut self, call: &Call, mode: Mode) -> Result<Value> {
        let mut passed = Vec::new();
        for written in &call.arguments {
            let value = self.value(written, mode)?.exact();
            let local = if let Syntax::Name(name) = written { self.local(name, mode) } else { None };
            let is_variable = matches!(local, Some(Local::Value(_))) || self.code.may_assign(written);
            passed.push(match local.and_then(Local::declared_pointer) {
                Some(pointer) => pointer,
                None if is_variable && value.is_place() && value.ty().pointee().is_none() => value.output(),
                None => value,
            });
        }
        Ok(Expr::apply(Op::User(call.function.replace('.', "::").into()), unknown(), passed).into())
    }

    /// Calls a function of the runtime by its name in Python.
    pub(super) fn builtin(&mut self, name: &str, arguments: Vec<Value>) -> Result<Value> {
        let types: Vec<Type> = arguments.iter().map(|argument| argument.ty.clone()).collect();
        let known: Vec<Type> =
            types.iter().map(|ty| if *ty == unknown() { Type::Float64 } else { ty.clone() }).collect();
        let Some((builtin, result)) = functions::find(name, &known) else {
            let types: Vec<String> = types.iter().map(Type::to_string).collect();
            refuse!("there is no function `{name}({})`", types.join(", ");
                help: "define it in the graph's global code, or declare it as a callback");
        };
        let is_mixed = types.iter().any(|ty| *ty != types[0] || ty.size() >= Some(4));
        if let Some(op) =
            as_operator(builtin).filter(|_| types.len() > 1 && types.iter().all(Type::is_integer) && is_mixed)
        {
            let apply = |a: Value, b| match op {
                _ if op.is_comparison() => a.compare(op, b),
                _ if op.is_shift() => a.shift(op, b),
                _ => a.arithmetic(op, b),
            };
            return Ok(arguments.into_iter().reduce(apply).unwrap_or(Value::integer(0)));
        }
        let (result, inputs) = (if known == types { result } else { unknown() }, types.len() - builtin.outputs());
        let passed = arguments.into_iter().map(Value::exact).enumerate();
        let passed = passed.map(|(at, value)| if at >= inputs && value.is_place() { value.output() } else { value });
        Ok(Expr::apply(Op::Builtin(builtin), result, passed).into())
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
                None => Expr::zero(ty.clone()),
            });
        }
        Ok(Expr::apply(Op::Record, Type::Struct(layout), fields).into())
    }

    fn callback(&mut self, callee: Expr, callback: &CallbackType, call: &Call, mode: Mode) -> Result<Value> {
        if call.arguments.len() != callback.parameters.len() {
            refuse!("the callback `{}` takes {} arguments, but is given {}", call.function, callback.parameters.len(), call.arguments.len();
                help: "correct the call or the callback's type");
        }
        let mut parts = vec![callee];
        for (written, ty) in call.arguments.iter().zip(&callback.parameters) {
            let value = self.value(written, mode)?;
            parts.push(match ty {
                Type::Pointer(_) if value.ty.pointee().is_none() && value.ty != Type::String => {
                    if !value.ex.is_place() {
                        refuse!("the callback `{}` takes an address, but `{written}` has none", call.function);
                    }
                    value.ex.address().cast(ty)
                }
                _ => value.assigned_to(ty),
            });
        }
        Ok(Expr::apply(Op::Callback, callback.result.clone(), parts).into())
    }
}
