//! Prints a kernel as a function, and its launch in its place.

use super::Printer;
use crate::names::type_name;
use crate::tree::{Ex, Launch, Parameter};

/// Each kernel's name is this and its map's label.
pub(super) const KERNEL_PREFIX: &str = "kernel_";

impl<'p> Printer<'p> {
    pub(super) fn launch(&mut self, launch: &'p Launch) {
        let vars = &self.program.vars;
        let parameter = |Parameter { var, constant, restrict }: &Parameter| match vars[*var].ty.pointee() {
            Some(element) => {
                let (constant, restrict) =
                    (if *constant { " const" } else { "" }, if *restrict { " __restrict__" } else { "" });
                format!("{}{constant}*{restrict} {}", type_name(element), vars[*var].name)
            }
            None => vars.declarator(*var),
        };
        let parameters: Vec<String> = launch.parameters.iter().map(parameter).collect();
        let name = self.function_names.take(&format!("{KERNEL_PREFIX}{}", launch.name));
        let head =
            format!("void __launch_bounds__({}) {name}({})", vars.show(&launch.most_threads), parameters.join(", "));
        self.in_kernel = true;
        self.function(format_args!("static __global__ {head}"), |this| this.list(&launch.body));
        self.in_kernel = false;

        let placement = [Ex::text(name), launch.shape.clone(), launch.shared_bytes.clone()];
        let arguments =
            launch.head.iter().cloned().chain(placement).chain(launch.parameters.iter().map(|each| each.var.into()));
        self.line(format_args!("{};", vars.show(&Ex::call("fp::gpu::launch", arguments))));
    }
}
