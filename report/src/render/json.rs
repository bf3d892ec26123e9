//! The merged report as JSON, for scripts.

use std::collections::BTreeSet;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::region::Region;
use crate::report::Report;
use crate::samples::Sampled;
use crate::select::Filter;

/// A whole number where `value` is one that JSON readers hold exactly.
fn whole(value: f64) -> Value {
    if value.abs() < 9e15 { json!(value.round() as i64) } else { json!(value) }
}

/// The region at `index` as a JSON object. What is unknown is left out.
pub(crate) fn region(report: &Report, index: usize) -> Value {
    let region = &report.regions[index];
    let site = report.site(region);
    let kernels = report.modules[region.module].description.kernels_of(region.site);
    let parts = [
        json!({
            "id": index, "parent": region.parent, "depth": region.depth, "name": site.name, "kind": site.kind,
            "provider": region.provider, "clock": region.clock, "graph": report.graph(region),
            "path": report.path(region), "cfg_id": site.ids.first(), "state_id": site.ids.get(1),
            "node_id": site.ids.get(2), "source": site.source, "writes": site.writes,
        }),
        times(region),
        json!({
            "bytes": region.bytes.map(whole), "distinct_bytes": region.distinct_bytes.map(whole),
            "flops": region.flops.map(whole), "work": region.bytes.map(|_| region.accuracy),
            "gb_per_s": region.gb_per_s(), "distinct_gb_per_s": region.distinct_gb_per_s(),
            "gflop_per_s": region.gflop_per_s(), "intensity": region.intensity(), "roofline": roofline(report, region),
        }),
        json!(region.ranks.as_ref().map(|spread| json!({
            "ranks": spread.ranks, "rank_min": spread.min, "rank_median": spread.median, "rank_max": spread.max,
            "rank_imbalance": spread.imbalance,
        }))),
        recorded(region),
        json!({
            "method": region.method(), "samples": report.samples_of(region).map(|[_, inside]| inside.count),
            "share_error": report.share_error(region), "callees": report.own_samples(region).and_then(callees),
            "functions": Some(report.functions_in(region)).filter(|names| !names.is_empty()).map(Vec::from_iter),
            "members": report.modules[region.module].description.traits(region.site).map(|own| &own.members).filter(|own| !own.is_empty()),
            "kernels": Some(Vec::from_iter(kernels)).filter(|versions| !versions.is_empty()),
        }),
    ];
    let objects =
        parts.into_iter().filter_map(|part| if let Value::Object(fields) = part { Some(fields) } else { None });
    Value::Object(objects.flatten().filter(|(_, value)| !value.is_null()).collect())
}

fn roofline(report: &Report, region: &Region) -> Option<Value> {
    let mut placement = json!(report.placement(region)?);
    placement["limit"] = report.verdict(region)?.limit.into();
    Some(placement)
}

/// Every version of every kernel that the compiler told of, whether or not it ran.
fn kernels(report: &Report) -> Vec<Value> {
    let mut all = Vec::new();
    for description in report.modules.iter().map(|module| &module.description) {
        let launching: BTreeSet<usize> = description.kernels.iter().map(|(site, _)| *site).collect();
        for (site, own) in launching.into_iter().filter_map(|site| Some((site, description.sites.get(site)?))) {
            all.extend(description.kernels_of(site).map(|usage| {
                let mut kernel = json!(usage);
                (kernel["graph"], kernel["region"]) = (json!(description.graph), json!(own.name));
                kernel
            }));
        }
    }
    all
}

fn functions(report: &Report) -> Vec<Value> {
    let function = |own: crate::Function| {
        json!({
            "name": own.name, "file": own.file, "line": own.line, "self_ns": whole(own.self_ns), "share": own.share,
            "share_error": own.share_error,
        })
    };
    report.functions().into_iter().map(function).collect()
}

fn advice(report: &Report) -> Vec<Value> {
    let item = |own: crate::Advice| {
        let region = &report.regions[own.region];
        let (file, line) = report.position(region).unzip();
        json!({
            "kind": own.kind.word(), "region": report.site(region).name, "region_id": own.region, "file": file, "line": line,
            "message": own.message, "gain_ns": whole(own.gain_ns),
        })
    };
    report.advice().into_iter().map(item).collect()
}

fn what_if(report: &Report, prediction: &crate::Prediction) -> Value {
    let stretch = |own: &crate::Stretch| {
        json!({
            "region": report.site(&report.regions[own.region]).name, "region_id": own.region, "rank": own.rank,
            "baseline_ns": whole(own.ns[0]), "predicted_ns": whole(own.ns[1]),
        })
    };
    json!({
        "baseline_ns": whole(prediction.baseline_ns), "predicted_ns": whole(prediction.predicted_ns),
        "method": if prediction.is_replayed { "timeline" } else { "sums" }, "upper_bound": !prediction.is_replayed,
        "critical_path": Vec::from_iter(prediction.critical_path.iter().map(stretch)),
    })
}

fn callees(sampled: &Sampled) -> Option<Vec<Value>> {
    let callees = sampled.ranked_callees().into_iter().map(|(name, ns)| json!({"name": name, "self_ns": whole(ns)}));
    (!sampled.callees.is_empty()).then(|| callees.collect())
}

fn lines(report: &Report) -> Vec<Value> {
    let line = |line: crate::Line| {
        json!({
            "file": line.file, "line": line.line, "self_ns": whole(line.self_ns), "share": line.share,
            "samples": line.sampled.count, "share_error": line.share_error,
            "callees": callees(&line.sampled).unwrap_or_default(), "text": line.text, "function": line.function,
        })
    };
    report.lines().into_iter().map(line).collect()
}

fn times(region: &Region) -> Value {
    let durations = &region.durations;
    json!({
        "count": region.count, "sampled": region.sampled, "estimate": region.is_estimate(),
        "dropped": (region.dropped > 0).then_some(region.dropped),
        "total_ns": whole(region.total_ns), "self_ns": whole(region.self_ns), "wall_ns": whole(region.wall_ns),
        "share": region.share, "min_ns": durations.min_ns(), "median_ns": durations.quantile(0.5).map(whole),
        "p99_ns": durations.quantile(0.99).map(whole), "max_ns": durations.max_ns(), "threads": region.threads,
        "thread_imbalance": region.thread_imbalance, "too_short": region.is_too_short(),
        "launch_only": region.launch_only,
    })
}

/// What only some providers record.
fn recorded(region: &Region) -> Value {
    let sizes = region.message_sizes.iter().map(|(&bin, sum)| {
        json!({"max_bytes": whole(2f64.powi(bin.into()) - 1.0), "calls": whole(sum.calls), "bytes": whole(sum.bytes),
               "total_ns": whole(sum.total_ns)})
    });
    let count =
        |(name, &sum): (&String, &f64)| (name.clone(), if sum.fract() == 0.0 { whole(sum) } else { json!(sum) });
    json!({
        "counters": (!region.counters.is_empty()).then(|| region.counters.iter().map(count).collect::<Map<_, _>>()),
        "joules": (!region.joules.is_empty()).then_some(&region.joules),
        "message_sizes": (!region.message_sizes.is_empty()).then(|| sizes.collect::<Vec<_>>()),
        "wait_ns": region.wait_ns.map(whole),
    })
}

/// Serialises regions one at a time.
struct Regions<'a>(&'a Report, Vec<usize>);

impl Serialize for Regions<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.1.iter().map(|&index| region(self.0, index)))
    }
}

/// Writes the merged report as one JSON object.
///
/// # Errors
///
/// Only those of `out`.
///
/// ```
/// use flowprobe_report::{Filter, Report, json};
///
/// let report = Report::load(&["tests/released"])?;
/// let mut text = Vec::new();
/// json(&report, &Filter { kinds: vec!["map".into()], ..Filter::default() }, &mut text)?;
/// let summary: serde_json::Value = serde_json::from_slice(&text)?;
/// assert_eq!(summary["regions"][0]["count"], 15);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn json(report: &Report, filter: &Filter, mut out: impl Write) -> io::Result<()> {
    #[derive(Serialize)]
    struct Whole<'a> {
        #[serde(flatten)]
        rest: Value,
        regions: Regions<'a>,
    }
    let allocating = report.modules.iter().filter(|module| !module.memory.spaces.is_empty());
    let memory = allocating.map(|module| {
        json!({"graph": module.description.graph, "containers": module.memory.containers, "spaces": module.memory.spaces})
    });
    let mut rest = json!({
        "format": "flowprobe-summary", "version": 1, "processes": report.processes, "slow_rank": report.slow_rank,
        "machine": report.machine, "memory": memory.collect::<Vec<_>>(), "timeline": report.timeline,
        "notes": report.notes, "warnings": report.warnings, "samples": report.all_samples().count, "lines": lines(report),
        "functions": functions(report), "advice": advice(report), "run_ns": whole(report.run_ns()),
    });
    if let Some((ns, _)) = report.outside_graphs() {
        rest["outside_graphs_ns"] = whole(ns);
    }
    if let Some(gpu) = &report.gpu {
        rest["gpu"] = json!(gpu);
    }
    if let kernels @ [_, ..] = &kernels(report)[..] {
        rest["kernels"] = json!(kernels);
    }
    if let Some(prediction) = &report.prediction {
        rest["what_if"] = what_if(report, prediction);
    }
    serde_json::to_writer_pretty(&mut out, &Whole { rest, regions: Regions(report, filter.apply(report)) })?;
    writeln!(out)
}
