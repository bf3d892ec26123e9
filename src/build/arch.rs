//! Lists of GPU architectures, as DaCe's and CMake's users write them.

use flowprobe_codegen::Vendor;

use crate::error::{Error, Result};

/// The flags that build for each of the architectures in `list`.
pub(super) fn flags(vendor: Vendor, list: &str) -> Result<Vec<String>> {
    let names: Vec<_> = list.split([',', ';', ' ']).filter(|name| !name.is_empty()).collect();
    let flag = |name: &&str| match vendor {
        Vendor::Cuda if ["native", "all", "all-major"].contains(name) && names.len() == 1 => {
            Some(format!("-arch={name}"))
        }
        Vendor::Cuda => nvidia(name),
        Vendor::Hip if name.starts_with("sm_") => None,
        Vendor::Hip if name.starts_with(|c: char| c.is_ascii_digit()) => Some(format!("--offload-arch=gfx{name}")),
        Vendor::Hip => Some(format!("--offload-arch={name}")),
    };
    let flags = names.iter().map(flag).collect::<Option<Vec<_>>>().filter(|flags| !flags.is_empty());
    flags.ok_or_else(|| match vendor {
        Vendor::Cuda => Error::new(format!("{list:?} is no list of NVIDIA's architectures"))
            .help("write them like `sm_90`, `80,90` or `80-real;90`; AMD's need `--gpu hip`"),
        Vendor::Hip => Error::new(format!("{list:?} is no list of AMD's architectures"))
            .help("write them like `gfx90a` or `gfx90a,gfx942`; NVIDIA's need `--gpu cuda`"),
    })
}

/// As in CMake, a plain number gets both machine code and the PTX that later devices can compile.
fn nvidia(name: &str) -> Option<String> {
    let (name, form) =
        name.split_once('-').unwrap_or((name, if name.starts_with("compute_") { "virtual" } else { "" }));
    let number = name.trim_start_matches("sm_").trim_start_matches("compute_").replace('.', "");
    number.trim_end_matches(['a', 'f']).parse::<u16>().ok()?;
    let code = match form {
        "" => format!("[sm_{number},compute_{number}]"),
        "real" => format!("sm_{number}"),
        "virtual" => format!("compute_{number}"),
        _ => return None,
    };
    Some(format!("-gencode=arch=compute_{number},code={code}"))
}

#[test]
fn every_spelling_of_a_list_is_understood() {
    let cuda = |list| flags(Vendor::Cuda, list).map(|flags| flags.join(" ").replace("-gencode=arch=compute_", "")).ok();
    for list in ["90,80", "90;80", "sm_90, sm_80", "9.0 8.0"] {
        assert_eq!(cuda(list).unwrap(), "90,code=[sm_90,compute_90] 80,code=[sm_80,compute_80]");
    }
    assert_eq!(
        cuda("90a-real;80-virtual;compute_75").unwrap(),
        "90a,code=sm_90a 80,code=compute_80 75,code=compute_75"
    );
    assert_eq!(cuda("native").unwrap(), "-arch=native");
    assert_eq!(["gfx90a", "", "90-fake", "native,80"].map(cuda), [None, None, None, None]);
    assert_eq!(
        flags(Vendor::Hip, "90a;gfx942:xnack-").unwrap(),
        ["--offload-arch=gfx90a", "--offload-arch=gfx942:xnack-"]
    );
    assert!(flags(Vendor::Hip, "sm_90").is_err());
}
