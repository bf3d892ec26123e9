//! `tx`: NVTX or rocTX ranges, with DaCe's names. It needs no runtime of ours.

use flowprobe_codegen::names::string_literal;
use flowprobe_codegen::{
    Answer, Candidate, Dependency, IfMissing, Library, Place, Probe, Provider, SiteKind, Support, Vendor,
};

pub struct Tx;

pub fn prefix(vendor: Vendor) -> &'static str {
    match vendor {
        Vendor::Cuda => "nvtx",
        Vendor::Hip => "roctx",
    }
}

fn marker_library(vendor: Vendor) -> Dependency {
    let candidate = |header: &str, function: Option<&str>, library: &str, define: &str| Candidate {
        header: Some(header.into()),
        function: function.map(Into::into),
        libraries: vec![library.into()],
        define: Some(define.into()),
    };
    let push = Some("roctxRangePushA");
    let (name, install, candidates) = match vendor {
        Vendor::Cuda => (
            "NVTX",
            "install the CUDA toolkit or the `nvidia-nvtx` wheel, and set CUDA_HOME",
            vec![candidate("nvtx3/nvToolsExt.h", None, "dl", "FLOWPROBE_NVTX")],
        ),
        Vendor::Hip => (
            "rocTX",
            "install ROCm's `rocprofiler-sdk-roctx` or `roctracer-dev` package, and set ROCM_PATH",
            vec![
                candidate("rocprofiler-sdk-roctx/roctx.h", push, "rocprofiler-sdk-roctx", "FLOWPROBE_ROCTX_SDK"),
                candidate("roctracer/roctx.h", push, "roctx64", "FLOWPROBE_ROCTX_LEGACY"),
            ],
        ),
    };
    let if_missing = IfMissing::Warn("markers are off".into());
    Dependency { name: name.into(), install: install.into(), candidates, if_missing }
}

impl Provider for Tx {
    fn name(&self) -> &str {
        "tx"
    }

    fn summary(&self) -> &str {
        "NVTX or rocTX ranges, for Nsight Systems and rocprof"
    }

    fn dace_names(&self) -> &[&str] {
        &["GPU_TX_MARKERS"]
    }

    fn covers_parts(&self) -> bool {
        true
    }

    fn probe(&self, place: &Place<'_>) -> Answer {
        let (site, vendor) = (place.site, place.library.vendor);
        // A range that opens before HIP is initialised gets lost.
        let is_before_hip = vendor == Vendor::Hip && site.kind == SiteKind::Init && !site.ending;
        let push = format!("{}RangePushA({});", prefix(vendor), string_literal(&site.name));
        Ok((!site.per_thread && !is_before_hip).then(|| Probe::around(push, format!("{}RangePop();", prefix(vendor)))))
    }

    fn support(&self, library: &Library<'_>) -> Support {
        let mut support = Support::default();
        support.includes.push(format!("\"flowprobe/measure_{}.hpp\"", prefix(library.vendor)));
        support.needs.depend(marker_library(library.vendor));
        support
    }
}
