//! This process's place in an MPI job, known from the launcher's variables without calling MPI.

use std::path::{Path, PathBuf};

/// The variables for the rank and for the number of ranks, most specific launcher first.
const LAUNCHERS: &[(&str, Option<&str>)] = &[
    ("OMPI_COMM_WORLD_RANK", Some("OMPI_COMM_WORLD_SIZE")),
    ("MV2_COMM_WORLD_RANK", Some("MV2_COMM_WORLD_SIZE")),
    ("PMI_RANK", Some("PMI_SIZE")),
    ("FLUX_TASK_RANK", Some("FLUX_JOB_SIZE")),
    ("PALS_RANKID", None),
    ("ALPS_APP_PE", None),
    ("PMIX_RANK", Some("SLURM_STEP_NUM_TASKS")),
];

const PLACEHOLDER: &str = "{rank}";

/// The rank of this process. Outside a job it is rank 0 and alone.
///
/// ```
/// use std::path::Path;
///
/// let rank = flowprobe::Rank { index: 3, alone: false };
/// assert_eq!(rank.input(Path::new("in.{rank}.npz")), Path::new("in.3.npz"));
/// assert_eq!(rank.output(Path::new("out.npz")), Path::new("out.3.npz"));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rank {
    /// Counted from 0.
    pub index: u32,
    /// Whether no other rank runs the same command.
    pub alone: bool,
}

impl Rank {
    /// The rank that `mpirun`, `srun` or their like gave this process.
    pub fn from_env() -> Self {
        Self::from_variables(|name| std::env::var(name).ok()?.parse().ok())
    }

    fn from_variables(number: impl Fn(&str) -> Option<u32>) -> Self {
        let launched = LAUNCHERS.iter().find_map(|(rank, size)| Some((number(rank)?, size.and_then(&number))));
        // A batch script has SLURM_PROCID too, but only `srun` makes a step.
        let slurm = || Some((number("SLURM_PROCID")?, Some(number("SLURM_STEP_NUM_TASKS")?)));
        let (index, size) = launched.or_else(slurm).unwrap_or((0, Some(1)));
        Self { index, alone: size == Some(1) }
    }

    /// The file that this rank reads for `path`: `{rank}` is filled in, and `in.3.npz` stands in for a missing `in.npz`.
    pub fn input(self, path: &Path) -> PathBuf {
        let own = || Some(self.numbered(path)).filter(|own| !self.alone && !path.exists() && own.exists());
        self.fill_in(path).or_else(own).unwrap_or_else(|| path.to_owned())
    }

    /// The file that this rank writes for `path`, which is never another rank's.
    pub fn output(self, path: &Path) -> PathBuf {
        let is_device = path.metadata().is_ok_and(|found| !found.is_file());
        self.fill_in(path)
            .unwrap_or_else(|| if self.alone || is_device { path.to_owned() } else { self.numbered(path) })
    }

    fn fill_in(self, path: &Path) -> Option<PathBuf> {
        let text = path.to_str().filter(|text| text.contains(PLACEHOLDER))?;
        Some(text.replace(PLACEHOLDER, &self.index.to_string()).into())
    }

    fn numbered(self, path: &Path) -> PathBuf {
        match path.extension() {
            Some(extension) => path.with_extension(format!("{}.{}", self.index, extension.display())),
            None => path.with_extension(self.index.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn output(variables: &[(&str, u32)], path: &str) -> PathBuf {
        let number = |name: &str| variables.iter().find(|(set, _)| *set == name).map(|(_, value)| *value);
        Rank::from_variables(number).output(Path::new(path))
    }

    #[test]
    fn ranks_never_share_an_output() {
        let job = [("OMPI_COMM_WORLD_RANK", 3), ("OMPI_COMM_WORLD_SIZE", 4), ("SLURM_PROCID", 0)];
        assert_eq!(output(&job, "r{rank}/out.npz"), Path::new("r3/out.npz"));
        assert_eq!(output(&job, "out.npz"), Path::new("out.3.npz"));
        assert_eq!(output(&[("SLURM_PROCID", 1), ("SLURM_STEP_NUM_TASKS", 2)], "out.npz"), Path::new("out.1.npz"));
        assert_eq!(output(&[("SLURM_PROCID", 0), ("SLURM_NTASKS", 8)], "out.npz"), Path::new("out.npz"));
        assert_eq!(output(&[], "out.{rank}.npz"), Path::new("out.0.npz"));
    }
}
