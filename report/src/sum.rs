//! Adds up the rows of one site, over threads and processes.

use crate::description::Description;
use crate::histogram::Histogram;
use crate::ranks::Sketch;
use crate::region::Region;
use crate::wire;

/// A region while it is being added up.
#[derive(Default)]
pub(crate) struct Sum {
    pub region: Region,
    /// The busiest thread's time and the mean thread's time, each summed over processes.
    thread_ns: (f64, f64),
    /// The executions in processes and on threads that measured none of theirs.
    unseen: u64,
    /// The time of the rank whose files are being read.
    pub this_rank_ns: Option<f64>,
    pub ranks: Sketch,
}

impl Sum {
    pub fn new(region: Region) -> Self {
        Self { region, ..Self::default() }
    }

    /// Adds the rows that one process has for this site, one for each thread.
    pub fn add(&mut self, description: &Description, file: &wire::File, rows: &[wire::Row]) {
        let region = &mut self.region;
        let times = || rows.iter().map(|row| row.total_ns as f64 * row.scale());
        let (sum_ns, busiest_ns) = (times().sum::<f64>(), times().fold(0.0, f64::max));
        let site = &description.sites[region.site];
        // Counters are read on every thread, also around serial code that starts teams.
        let shared =
            site.per_thread || (!site.in_team && matches!(region.provider.as_str(), "papi" | "likwid" | "perf"));
        let in_team = shared || site.in_team;

        // Threads that share an execution each count it; any others have executions of their own.
        let combine = |a: u64, b: u64| if shared { a.max(b) } else { a.saturating_add(b) };
        region.count = region.count.saturating_add(rows.iter().map(|row| row.count).fold(0, combine));
        region.sampled = region.sampled.saturating_add(rows.iter().map(|row| row.sampled).fold(0, combine));
        let is_unseen = |row: &&wire::Row| row.sampled == 0;
        let has_sample = !rows.iter().all(|row| is_unseen(&row));
        if !(in_team && has_sample) {
            self.unseen =
                self.unseen.saturating_add(rows.iter().filter(is_unseen).map(|row| row.count).fold(0, combine));
        }
        region.total_ns += if shared { busiest_ns } else { sum_ns };
        let wall_ns = if in_team { busiest_ns } else { sum_ns };
        region.wall_ns += wall_ns;
        region.threads = region.threads.max(rows.len() as u32);
        region.probe_cost_ns = region.probe_cost_ns.max(file.probe_cost_ns);
        if site.per_thread || site.in_team {
            self.thread_ns = (self.thread_ns.0 + busiest_ns, self.thread_ns.1 + sum_ns / rows.len() as f64);
        }

        let busiest = rows.iter().max_by_key(|row| row.total_ns).map(std::slice::from_ref);
        let timed = busiest.filter(|_| shared).unwrap_or(rows);
        add_durations(&mut region.durations, timed);
        rows.iter().for_each(|row| add_amounts(region, row));
        if file.process.rank.is_some() {
            if has_sample {
                *self.this_rank_ns.get_or_insert(0.0) += wall_ns;
            }
            return;
        }
        let mut run = Histogram::default();
        add_durations(&mut run, timed);
        if let Some(median) = run.quantile(0.5) {
            let (least, most) = region.run_medians_ns.unwrap_or((median, median));
            region.run_medians_ns = Some((least.min(median), most.max(median)));
        }
    }

    pub fn finish(mut self, all_ranks: u32) -> Region {
        if self.unseen > 0 && self.unseen < self.region.count {
            let factor = self.region.count as f64 / (self.region.count - self.unseen) as f64;
            scale_sums(&mut self.region, factor);
        }
        let (busiest, mean) = self.thread_ns;
        let thread_imbalance = (self.region.threads > 1 && mean > 0.0).then(|| (busiest / mean - 1.0).max(0.0));
        Region { thread_imbalance, ranks: self.ranks.spread(all_ranks), ..self.region }
    }
}

fn scale_sums(region: &mut Region, factor: f64) {
    let amounts = [&mut region.bytes, &mut region.distinct_bytes, &mut region.flops, &mut region.wait_ns];
    let messages =
        region.message_sizes.values_mut().flat_map(|bin| [&mut bin.calls, &mut bin.bytes, &mut bin.total_ns]);
    let times = [&mut region.total_ns, &mut region.wall_ns].into_iter();
    let named = region.counters.values_mut().chain(region.joules.values_mut());
    times.chain(amounts.into_iter().flatten()).chain(messages).chain(named).for_each(|sum| *sum *= factor);
}

fn add_durations(durations: &mut Histogram, rows: &[wire::Row]) {
    for row in rows.iter().filter(|row| row.sampled > 0) {
        durations.add(&row.histogram, row.min_ns, row.max_ns);
    }
}

/// Adds what simply sums over threads.
fn add_amounts(region: &mut Region, row: &wire::Row) {
    let scale = row.scale();
    region.dropped = region.dropped.saturating_add(row.dropped);
    for (sum, amount) in [
        (&mut region.bytes, row.bytes),
        (&mut region.distinct_bytes, row.distinct_bytes),
        (&mut region.flops, row.flops),
        (&mut region.wait_ns, row.wait_ns.map(|ns| ns as f64)),
    ] {
        if let Some(amount) = amount {
            *sum.get_or_insert(0.0) += amount * scale;
        }
    }
    for (sums, amounts) in [(&mut region.counters, &row.counters), (&mut region.joules, &row.joules)] {
        for (name, amount) in amounts.iter().flatten() {
            *sums.entry(name.clone()).or_default() += amount * scale;
        }
    }
    for &(bin, calls, bytes, total_ns) in &row.message_sizes {
        let sum = region.message_sizes.entry(bin).or_default();
        sum.calls += calls as f64 * scale;
        sum.bytes += bytes as f64 * scale;
        sum.total_ns += total_ns as f64 * scale;
    }
}
