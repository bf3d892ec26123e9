//! The modules of this crate lie in layers, and each uses only those below it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// From the bottom up. Those in one line do not use each other.
const LAYERS: &[&str] = &[
    "names reduction site verbatim native",
    "api functions",
    "shared_exports",
    "fortran",
    "loops tree",
    "analysis::affine analysis::traps",
    "analysis::access analysis::alias",
    "analysis::effects analysis::columns analysis::views",
    "analysis::magnitudes analysis::ranges",
    "analysis::cost analysis::dependence analysis::liveness",
    "analysis::ordered edit",
    "lower work observe opt::* target::host target::gpu target::spell",
    "provider",
    "dependencies describe instrument print",
    "pipeline",
    "file_tests",
];

/// The folders whose modules each count on their own.
const OPEN: [&str; 3] = ["analysis", "opt", "target"];

fn unit(path: &[String]) -> String {
    path[..path.len().min(if OPEN.contains(&&*path[0]) { 2 } else { 1 })].join("::")
}

/// The paths from the root of the crate that the code of `module` names.
fn paths(code: &str, module: &[String]) -> Vec<Vec<String>> {
    let code: String = code.lines().filter_map(|line| line.split("//").next()).collect();
    let starts = code.match_indices("crate::").chain(code.match_indices("super::"));
    let starts = starts.filter(|(at, _)| !code[..*at].ends_with("::"));
    starts
        .flat_map(|(at, _)| {
            let end = code[at..].find(|letter: char| !letter.is_alphanumeric() && !"_:".contains(letter)).unwrap();
            let (stem, rest) = code[at..].split_at(end);
            let group = rest.strip_prefix('{').filter(|_| stem.ends_with("::")).and_then(|rest| rest.split(';').next());
            group
                .unwrap_or("")
                .trim_end_matches([',', ' ', '}'])
                .split(',')
                .map(move |item| format!("{stem}{}", item.trim_matches([' ', '}'])))
        })
        .map(|path| {
            path.split("::").fold(module.to_vec(), |mut found, step| {
                match step {
                    "crate" => found.clear(),
                    "super" => _ = found.pop(),
                    "self" | "" => {}
                    name => found.push(name.to_owned()),
                }
                found
            })
        })
        .collect()
}

fn collect(folder: &Path, module: &[String], uses: &mut BTreeMap<String, BTreeSet<String>>) {
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let inner = if name == "mod" { module.to_vec() } else { [module, &[name]].concat() };
        if path.is_dir() {
            collect(&path, &inner, uses);
        } else if path.extension().is_some_and(|own| own == "rs") && inner != ["lib"] {
            let code = std::fs::read_to_string(&path).unwrap();
            let paths = paths(code.split("mod tests {").next().unwrap(), &inner);
            uses.entry(unit(&inner))
                .or_default()
                .extend(paths.iter().filter(|path| !path.is_empty()).map(|path| unit(path)));
        }
    }
}

fn layer(unit: &str) -> Option<usize> {
    let fits = |name: &str| name.strip_suffix('*').map_or(name == unit, |folder| unit.starts_with(folder));
    LAYERS.iter().position(|line| line.split(' ').any(fits))
}

#[test]
fn each_module_uses_only_lower_layers() {
    let mut uses = BTreeMap::new();
    collect(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[], &mut uses);
    assert!(
        uses["opt::divide"].contains("analysis::dependence") && uses["analysis::effects"].contains("analysis::access")
    );
    let pairs = uses.iter().flat_map(|(user, used)| used.iter().map(move |used| (user, used)));
    // What has no layer is new, or comes through `lib.rs`, which would hide where it is from.
    let wrong = pairs
        .filter(|(user, used)| user != used && layer(used).zip(layer(user)).is_none_or(|(used, user)| used >= user));
    assert_eq!(wrong.map(|(user, used)| format!("{user} uses {used}")).collect::<Vec<_>>(), [""; 0]);
}
