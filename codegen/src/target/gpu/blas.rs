//! The vendors' BLAS libraries, which the runtime uses for matrix products if the build finds them.

use crate::api::Candidate;
use crate::api::Dependency;
use crate::api::IfMissing;
use crate::api::Vendor;

/// The vendor's BLAS, for a program that has a matrix product on the device.
pub(crate) fn device_blas(vendor: Vendor) -> Dependency {
    let (name, install, headers, function, libraries): (_, _, &[&str], _, &[&str]) = match vendor {
        Vendor::Cuda => (
            "cuBLAS",
            "it is part of the CUDA toolkit",
            &["cublas_v2.h"],
            "cublasCreate_v2",
            &["cublas", ":libcublas.so.13", ":libcublas.so.12"],
        ),
        Vendor::Hip => (
            "rocBLAS",
            "it is part of ROCm",
            &["rocblas/rocblas.h", "rocblas.h"],
            "rocblas_create_handle",
            &["rocblas"],
        ),
    };
    let candidate = |header: &str, library: &str| Candidate {
        header: Some(header.into()),
        function: Some(function.into()),
        libraries: vec![library.into()],
        define: Some("FLOWPROBE_GPU_BLAS".into()),
    };
    let candidates =
        headers.iter().flat_map(|header| libraries.iter().map(|library| candidate(header, library))).collect();
    Dependency { name: name.into(), install: install.into(), candidates, if_missing: IfMissing::Fallback }
}
