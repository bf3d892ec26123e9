//! Prints a kernel as a function, and its launch in its place.

use super::Printer;
use crate::names::type_name;
use crate::tree::{Ex, Indices, Launch, ORIGIN, Occupancy, Parameter};

/// Each kernel's name is this and its map's label.
pub(super) const KERNEL_PREFIX: &str = "kernel_";

const TEMPLATE: &str = "template <class fp_index> ";

impl<'p> Printer<'p> {
    pub(super) fn launch(&mut self, launch: &'p Launch) {
        let (vars, convention) = (&self.program.vars, &self.conventions.kernels[&launch.name]);
        let parameter = |Parameter { var, constant, restrict }: &Parameter| match vars[*var].ty.pointee() {
            Some(element) => {
                let (constant, restrict) =
                    (if *constant { " const" } else { "" }, if *restrict { " __restrict__" } else { "" });
                format!("{}{constant}*{restrict} {}", type_name(element), vars[*var].name)
            }
            None if convention.narrow.contains(var) => format!("fp_index {}", vars[*var].name),
            None => vars.declarator(*var),
        };
        let name = self.function_names.take(&format!("{KERNEL_PREFIX}{}", launch.name));
        self.kernels.extend(self.out.site().map(|site| (site, name.clone())));
        let (template, index, versions) = match convention.indices {
            Indices::Wide => ("", "int64_t", name.to_string()),
            Indices::Narrow => (TEMPLATE, "fp_index", format!("{name}<int32_t>")),
            Indices::Either => (TEMPLATE, "fp_index", format!("{name}<int32_t>, {name}<int64_t>")),
        };
        let origin = format!("fp::gpu::Origin<{index}> {ORIGIN}");
        let parameters: Vec<String> = [origin].into_iter().chain(launch.parameters.iter().map(parameter)).collect();
        let threads = vars.show(&launch.most_threads);
        let bounds = match convention.occupancy {
            Occupancy::Bounded(None) => format!("__launch_bounds__({threads}) "),
            Occupancy::Bounded(Some(blocks)) => format!("__launch_bounds__({threads}, {blocks}) "),
            Occupancy::Unbounded => String::new(),
            Occupancy::Registers(each) => format!("FP_GPU_REGISTERS({each}, {threads}) "),
        };
        let head = format!("{template}static __global__ void {bounds}{name}({})", parameters.join(", "));
        self.in_kernel = true;
        self.function(head, |this| this.list(&launch.body));
        self.in_kernel = false;

        let placement = [Ex::text(versions), launch.shape.clone(), launch.shared_bytes.clone()];
        let arguments =
            launch.head.iter().cloned().chain(placement).chain(launch.parameters.iter().map(|each| each.var.into()));
        self.line(format_args!("{};", vars.show(&Ex::call("fp::gpu::launch", arguments))));
    }
}
