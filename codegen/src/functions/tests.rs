use std::fmt::Write;
use std::process::Command;

use super::*;

fn operand_types() -> Vec<(Type, &'static str)> {
    vec![
        (Type::Bool, "bool"),
        (Type::Int8, "int8_t"),
        (Type::Int32, "int32_t"),
        (Type::UInt32, "uint32_t"),
        (Type::Int64, "int64_t"),
        (Type::Float16, "fp::float16"),
        (Type::Float32, "float"),
        (Type::Float64, "double"),
        (Type::Complex64, "fp::complex64"),
        (Type::Complex128, "fp::complex128"),
    ]
}

fn spelling(ty: &Type) -> String {
    match ty {
        Type::Vector(lane, width) => format!("fp::vec<{}, {width}>", spelling(lane)),
        Type::Void => "void".into(),
        _ => operand_types().iter().find(|(known, _)| known == ty).expect("a listed type").1.into(),
    }
}

/// Argument lists of one type throughout, and some that mix two.
fn argument_lists(arity: usize) -> Vec<Vec<Type>> {
    let vector = Type::Vector(Arc::new(Type::Float32), 4);
    let same = operand_types().into_iter().map(|(ty, _)| (ty.clone(), ty));
    let mixed = [
        (Type::Int8, Type::Int64),
        (Type::Float32, Type::Int32),
        (Type::Float16, Type::Float64),
        (Type::Complex64, Type::Float64),
        (vector.clone(), vector.clone()),
        (vector, Type::Int32),
    ];
    let list =
        |(first, rest): (Type, Type)| std::iter::once(first).chain(std::iter::repeat(rest)).take(arity).collect();
    same.chain(mixed).map(list).collect()
}

#[test]
fn every_function_compiles_and_has_the_stated_type() {
    let mut source: String =
        ["complex", "half", "vector"].iter().map(|name| format!("#include <flowprobe/{name}.hpp>\n")).collect();
    let mut calls = 0;
    for family in FAMILIES.iter().filter(|family| !matches!(family.rule, Rule::TwoOutputs)) {
        for word in family.words.split(' ') {
            let name = word.rsplit(['=', ',']).next().unwrap();
            for args in argument_lists(if family.arity == 0 { 3 } else { family.arity }) {
                let ordered = family.domain == Domain::Any;
                let Some(function) = lookup(name, &args) else { continue };
                if ordered && matches!(args[0], Type::Vector(..)) {
                    continue;
                }
                let values: Vec<String> = args.iter().map(|ty| format!("{}()", spelling(ty))).collect();
                let call = format!("{}({})", function.callee, values.join(", "));
                let result = spelling(&function.result);
                writeln!(
                    source,
                    "auto v{calls} = {call}; static_assert(fp::detail::same<decltype(v{calls}), {result}>);"
                )
                .unwrap();
                calls += 1;
            }
        }
    }
    assert!(calls > 1000, "only {calls} calls were found");
    let file = tempfile::Builder::new().suffix(".cpp").tempfile().unwrap();
    std::fs::write(file.path(), source).unwrap();
    let include = concat!("-I", env!("CARGO_MANIFEST_DIR"), "/../runtime/include");
    let compiler = std::env::var("CXX").unwrap_or_else(|_| "c++".into());
    let output =
        Command::new(compiler).args(["-std=c++17", "-fsyntax-only", "-w", include]).arg(file.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn a_module_or_an_operand_picks_the_meaning() {
    let callee = |name: &str, args: &[Type]| lookup(name, args).map(|function| function.callee);
    let two = [Type::Float64, Type::Float64];
    assert_eq!(callee("math.remainder", &two).unwrap(), "fp::remainder");
    assert_eq!(callee("numpy.remainder", &two).unwrap(), "fp::py_mod");
    assert_eq!(callee("math.log", &two).unwrap(), "fp::log_base");
    assert_eq!(callee("expf", &two[..1]).unwrap(), "fp::exp");
    assert_eq!(callee("floor", &[Type::Complex64]), None);
    assert_eq!(callee("sqrt", &two), None);
    assert_eq!(lookup("np_frexp", &[Type::Float32, Type::Float32, Type::Int32]).unwrap().outputs, 2);
    assert_eq!(constant("math.e").unwrap().0, "2.718281828459045");
    assert_eq!(constant("e"), None);
}

#[test]
fn cpp_code_gets_only_the_headers_that_it_names() {
    let timer = "auto now = std::chrono::high_resolution_clock::now();\n\
                 time = std::chrono::duration_cast<std::chrono::nanoseconds>(now.time_since_epoch()).count();";
    assert_eq!(headers_for_cpp(timer), ["flowprobe/dace.hpp", "chrono"]);
    assert_eq!(headers_for_cpp("if (a) b = dace::float64(a);"), ["flowprobe/dace.hpp"]);
    assert_eq!(headers_for_cpp("b = ::erf(a) * M_PI;"), ["flowprobe/dace.hpp", "flowprobe/dace_math.hpp"]);
    assert!(headers_for_cpp("using namespace std;").contains(&"vector"));
}
