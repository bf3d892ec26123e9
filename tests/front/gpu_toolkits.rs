//! GPU graphs through the real compilers. `.ci/toolkits` installs the older ones.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::gpu::{cases, graph};
use crate::support::measuring::summary;
use crate::support::stand_ins::{rocm_with, stand_in};
use crate::support::{Finish, Sandbox, on_every_core};

/// A library links even with a kernel that is missing, unless it gets this.
const ALL_DEFINED: &str = "-Wl,--no-undefined";

fn variable(name: &str) -> std::ffi::OsString {
    std::env::var_os(name).unwrap_or_else(|| panic!("{name} is not set; `. .ci/install` does that"))
}

/// Oldest first.
fn cuda_toolkits() -> Vec<PathBuf> {
    std::env::split_paths(&variable("FLOWPROBE_TEST_OLDER_CUDA")).chain([variable("CUDA_HOME").into()]).collect()
}

#[test]
#[ignore = "needs three CUDA toolkits"]
fn every_case_builds_with_each_nvcc_plain_and_measured() {
    let builds: Vec<_> = cuda_toolkits()
        .into_iter()
        .flat_map(|root| cases("cuda").into_iter().map(move |case| (root.clone(), case)))
        .collect();
    on_every_core(&builds, |(root, case)| {
        for flags in [&[][..], &["-i", "tx", "-i", "gpu-events"]] {
            let sandbox = Sandbox::new();
            let mut build = sandbox.on("build", graph(case), &[&["--arch", "90-real", "-o", "out"], flags].concat());
            // The host's code is the same as on the emulator, and takes half the time to optimise.
            let said =
                build.env("CUDA_HOME", root).env("CXXFLAGS", "-O0").env("LDFLAGS", ALL_DEFINED).succeeds().stderr;
            assert!(!said.contains("markers are off"), "{}: {said}", root.display());
        }
    });
}

#[test]
#[ignore = "needs hipcc"]
fn every_case_builds_with_hipcc() {
    on_every_core(&cases("hip"), |case| {
        let (sandbox, flags) = (Sandbox::new(), ["--gpu", "hip", "--arch", "gfx90a", "-o", "out"]);
        sandbox.on("build", graph(case), &flags).env("LDFLAGS", ALL_DEFINED).succeeds();
    });
}

#[test]
#[ignore = "needs nvcc"]
fn an_expansion_into_cub_and_a_list_of_architectures_build_with_nvcc_and_with_the_script() {
    let sandbox = Sandbox::new();
    sandbox.on("build", graph("cub_reductions"), &["--arch", "sm_90", "-o", "cub"]).succeeds();
    sandbox.on("codegen", graph("map_1d_axpy"), &["--arch", "80-real;90", "-o", "out"]).succeeds();
    sandbox.command("sh").arg("out/build.sh").succeeds();
    let library = String::from_utf8_lossy(&std::fs::read(sandbox.path("out/libmap_1d_axpy.so")).unwrap()).into_owned();
    assert!(library.contains("-arch sm_80") && library.contains("-arch sm_90"));
}

#[test]
#[ignore = "needs hipcc and rocBLAS's headers"]
fn products_compile_against_rocblas() {
    let sandbox = Sandbox::new();
    let names = ["create_handle", "destroy_handle", "set_stream", "dgemm_strided_batched", "sgemm_strided_batched"];
    let stubs = sandbox.write("rocblas.c", names.map(|name| format!("void rocblas_{name}(void) {{}}\n")).concat());
    stand_in(&sandbox, stubs.to_str().unwrap(), "lib/librocblas.so", &[]);
    let mut build = sandbox.on("build", graph("device_products"), &["--gpu", "hip", "--arch", "gfx90a", "-o", "out"]);
    build
        .env("CPATH", variable("FLOWPROBE_TEST_ROCBLAS_HEADERS"))
        .env("LDFLAGS", format!("-L{}", sandbox.path("lib").display()));
    build.succeeds();
    let symbols = sandbox.command("nm").args(["-Du", "out/libdevice_products.so"]).succeeds().stdout;
    assert!(symbols.contains("rocblas_dgemm_strided_batched"), "{symbols}");
}

/// The registers and spills of each 32-bit kernel of a case, from the report of a run that finds no GPU.
fn usage(case: &str, vendor: &str, arch: &str, root: Option<&PathBuf>) -> Vec<[u64; 2]> {
    let sandbox = Sandbox::new();
    let flags = ["--gpu", vendor, "--arch", arch, "-i", "timer:init,map", "-o", "out"];
    let mut build = sandbox.on("build", graph(case), &flags);
    build
        .envs(root.map(|root| ("CUDA_HOME", root)))
        .env("ROCM_PATH", rocm_with(&sandbox, "roctracer", "roctx64"))
        .succeeds();
    let main =
        sandbox.write("main.c", format!("void* __dace_init_{case}();\nint main() {{ __dace_init_{case}(1, 1); }}"));
    let link = [&format!("out/lib{case}.so"), "-Wl,-rpath-link,out", "-o", "main"];
    sandbox.command("cc").arg(main).args(link).succeeds();
    let hidden = [("CUDA_VISIBLE_DEVICES", "-1"), ("HIP_VISIBLE_DEVICES", "-1"), ("FLOWPROBE_REPORT_DIR", "r")];
    sandbox.command(sandbox.path("main")).envs(hidden).succeeds();
    let summary = summary(&sandbox, "r");
    let usual = summary["kernels"].as_array().unwrap().iter().filter(|kernel| kernel["index_bits"] == 32);
    usual.map(|kernel| ["registers", "spilled_bytes"].map(|key| kernel[key].as_u64().unwrap())).collect()
}

#[test]
#[ignore = "needs three CUDA toolkits and hipcc"]
fn the_report_has_each_kernel_s_registers_which_keep_to_their_limits() {
    for root in cuda_toolkits() {
        let [[stencil, 0]] = usage("map_2d_stencil", "cuda", "sm_90", Some(&root))[..] else {
            panic!("one kernel without spills")
        };
        let [[free, 0], .., [limited, spilled]] = usage("kernel_limits", "cuda", "sm_90", Some(&root))[..] else {
            panic!()
        };
        assert!(
            stencil <= 32 && free > 32 && limited <= 32 && spilled > 0,
            "{root:?}: {stencil} {free} {limited} {spilled}"
        );
    }
    let [[free, 0], .., [limited, _]] = usage("kernel_limits", "hip", "gfx90a", None)[..] else { panic!() };
    assert!(limited < free, "{limited} {free}");
}

#[test]
fn an_old_toolkit_and_a_wrong_architecture_are_named() {
    let sandbox = Sandbox::new();
    let nvcc = sandbox.write("nvcc", "#!/bin/sh\necho 'Cuda compilation tools, release 11.4, V11.4.152'\n");
    std::fs::set_permissions(&nvcc, std::fs::Permissions::from_mode(0o755)).unwrap();
    let mut build = sandbox.on("build", graph("map_1d_axpy"), &["--arch", "sm_80", "-o", "out"]);
    build.env("NVCC", nvcc).fails_saying(&["is CUDA 11.4, but 11.8 or later is needed"]);
    sandbox
        .on("codegen", graph("map_1d_axpy"), &["--arch", "gfx90a", "-o", "out"])
        .fails_saying(&["\"gfx90a\"", "--gpu hip"]);
}
