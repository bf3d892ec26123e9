//! What to do about each kind of finding, in the terms of the tool that the program is written for.

use super::Kind;
use crate::source::Language::{self, Dace, Fortran, Graph, Gt4py};

/// What a remedy depends on, besides the kind.
pub(super) enum Case {
    Usual,
    /// The loop is a map already.
    Map,
    Swap {
        inner: String,
        outer: String,
    },
    Layout {
        inner: String,
    },
    Branch,
    Function(String),
    InLoop,
}

/// The functions whose vector forms the generated code can call.
const VECTOR_FORMS: &str = "exp log sin cos pow tan asin acos atan sinh cosh tanh asinh acosh atanh exp2 expm1 log2 log10 log1p cbrt erf erfc atan2 hypot";

pub(super) fn of(kind: Kind, case: &Case, language: Language) -> String {
    let text = match (kind, case, language) {
        (Kind::Stride, _, Gt4py) => {
            "Allocate the fields with the back end as their allocator, so that they have its layout"
        }
        (Kind::Stride, Case::Swap { inner, outer }, _) => {
            return format!("Exchange the loops, so that {outer} runs inside {inner}");
        }
        (Kind::Stride, Case::Layout { inner }, _) => {
            return format!("Lay the arrays out so that the axis which {inner} indexes has a stride of one");
        }
        (Kind::Stride, ..) => "Make the innermost loop the one that runs along the rows",

        (Kind::Serial, Case::Map, _) => "Give the map the schedule CPU_Multicore, or leave its schedule out",
        (Kind::Serial, _, Dace) => "Write it with dace.map in place of range, or apply LoopToMap",
        (Kind::Serial, _, Gt4py) => "Write it as a field operator in place of a scan",
        (Kind::Serial, _, Fortran | Graph) => {
            "Make it a map, as LoopToMap does, with the temporaries of an iteration inside"
        }
        (Kind::Imbalance, _, Gt4py) => "Split the domain into parts whose columns have about equal work",
        (Kind::Imbalance, ..) => "Give the map the schedule CPU_Multicore and the omp_schedule Dynamic",
        (Kind::SmallRegions, _, Gt4py) => "Apply the operator to a larger domain at a time, or use fewer threads",
        (Kind::SmallRegions, _, Dace) => {
            "Write dace.map[...] @ dace.ScheduleType.Sequential, or make a loop around it the map"
        }
        (Kind::SmallRegions, ..) => "Give it the schedule Sequential, or make a loop around it the map",
        (Kind::Atomics, ..) => {
            "Map over the elements that are written and sum in an inner loop, or run the map on one thread"
        }

        (Kind::MathCalls, Case::Function(name), _) => {
            return for_function(name.strip_suffix('f').filter(|_| name != "erf").unwrap_or(name));
        }
        (Kind::MathCalls, ..) => "Compute each value once",
        (Kind::NotVectorised, Case::Branch, Fortran) => "Replace its branches by MERGE, MIN and MAX",
        (Kind::NotVectorised, Case::Branch, Gt4py) => "Replace its branches by where, minimum and maximum",
        (Kind::NotVectorised, Case::Branch, _) => {
            "Compute both sides of its branches first and then pick one, or use min and max"
        }
        (Kind::NotVectorised, Case::Usual, _) => {
            "Make it a map with the schedule Sequential, so that the C++ compiler knows of the independence too"
        }
        (Kind::NotVectorised, ..) => {
            "Keep to one floating-point type in it, and move integer divisions and calls out of it"
        }

        (Kind::Fusion, _, Dace) => "Write them as one dace.map, or apply auto_optimize or MapFusionVertical",
        (Kind::Fusion, _, Gt4py) => {
            "Call the operators from one field operator, and leave the back end's auto_optimize on"
        }
        (Kind::Fusion, ..) => "Fuse them, as MapFusionVertical does",
        (Kind::Allocation, _, Gt4py) => "Have the back end keep its temporaries between calls (transient_memory_mode)",
        (Kind::Allocation, Case::InLoop, _) => {
            "Build at -O1, or give those transients dace.AllocationLifetime.Persistent"
        }
        (Kind::Allocation, ..) => "Give those transients dace.AllocationLifetime.Persistent, as auto_optimize does",
        (Kind::Transfer, _, Gt4py) => "Allocate the field with the GPU back end as its allocator",
        (Kind::Transfer, ..) => {
            "Keep the array on the GPU (dace.StorageType.GPU_Global), and copy it once outside the loop"
        }
        (Kind::MpiWait, ..) => "Divide the work evenly among the ranks",
    };
    text.to_owned()
}

fn for_function(name: &str) -> String {
    let apart = "to a map of their own with no branch, where they are vectorised";
    if name == "pow" {
        format!("Write a fixed power with products and sqrt, or move the calls {apart}")
    } else if VECTOR_FORMS.split(' ').any(|own| own == name) {
        format!("Move the calls that need no earlier iteration {apart}")
    } else {
        format!("{name} has no vector form: compute it once for each value, or write it with exp, log and pow")
    }
}
