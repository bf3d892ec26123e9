//! The list of every outside library that generated code can ask for.

use crate::api::Dependency;
use crate::api::Needs;
use crate::api::Signature;
use crate::api::Vendor;
use crate::provider::Library;
use crate::provider::Provider;

/// The libraries that some graph, measured by some of `providers`, would use.
///
/// ```
/// let libraries = flowprobe_codegen::known_dependencies(&[]);
/// assert!(libraries.iter().any(|library| library.name == "BLAS"));
/// ```
pub fn known_dependencies(providers: &[Box<dyn Provider>]) -> Vec<Dependency> {
    let mut needs = Needs { dependencies: crate::lower::dependencies(), ..Needs::default() };
    for provider in providers {
        for vendor in [Vendor::Cuda, Vendor::Hip] {
            let library =
                Library { signature: &Signature::default(), vendor, uses_gpu: true, provider: provider.name() };
            for dependency in provider.support(&library).needs.dependencies {
                if needs.dependencies.iter().all(|known| known.name != dependency.name) {
                    needs.depend(dependency);
                }
            }
        }
    }
    needs.dependencies.extend([Vendor::Cuda, Vendor::Hip].map(crate::target::gpu::device_blas));
    needs.dependencies
}
