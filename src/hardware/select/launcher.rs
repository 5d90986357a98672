//! This process's place among those that a launcher has started on its machine.

use super::options::variable;
use crate::Result;
use crate::error::bail;
use crate::text::Quoted;

/// Each launcher's variables for the local rank, and for the number of local ranks. They are those of
/// torchrun, Open MPI, MVAPICH, MPICH, PALS, PMI, Flux and SLURM. Earlier ones run inside later ones.
const VARIABLES: [(&str, Option<&str>); 8] = [
    ("LOCAL_RANK", Some("LOCAL_WORLD_SIZE")),
    ("OMPI_COMM_WORLD_LOCAL_RANK", Some("OMPI_COMM_WORLD_LOCAL_SIZE")),
    ("MV2_COMM_WORLD_LOCAL_RANK", Some("MV2_COMM_WORLD_LOCAL_SIZE")),
    ("MPI_LOCALRANKID", Some("MPI_LOCALNRANKS")),
    ("PALS_LOCAL_RANKID", Some("PALS_LOCAL_SIZE")),
    ("PMI_LOCAL_RANK", Some("PMI_LOCAL_SIZE")),
    ("FLUX_TASK_LOCAL_ID", None),
    (SLURM, Some("SLURM_STEP_TASKS_PER_NODE")),
];
const SLURM: &str = "SLURM_LOCALID";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LocalRank {
    pub number: usize,
    /// What to call it in an explanation.
    pub source: &'static str,
    /// How many ranks the machine has, if the launcher says.
    pub count: Option<usize>,
}

/// SLURM gives a count for each node, as in `4(x2),3`. The largest is safe for all of them.
fn parse_count(text: &str) -> Option<usize> {
    text.split(',').filter_map(|part| part.split('(').next()?.parse().ok()).max()
}

impl LocalRank {
    pub fn from_environment() -> Result<Option<Self>> {
        // Training scripts use -1 to say that there is no launcher.
        let set = |(name, count)| Some((name, variable(name).filter(|own| own != "-1")?, count));
        let Some((source, value, count)) = VARIABLES.into_iter().find_map(set) else {
            return Ok(None);
        };
        let Ok(number) = value.parse() else {
            bail!(InvalidArgument, "{source} is {}, which is not a rank", Quoted(&value));
        };
        let count = count.and_then(variable).and_then(|text| parse_count(&text));
        // SLURM also gives rank 0 to a lone task, and to a batch script, which is no step.
        let is_alone = || {
            count == Some(1)
                || variable("SLURM_NTASKS").is_some_and(|tasks| tasks == "1")
                || (variable("SLURM_JOB_ID").is_some() && variable("SLURM_STEP_ID").is_none())
        };
        Ok((source != SLURM || number > 0 || !is_alone()).then_some(Self { number, source, count }))
    }
}

impl std::fmt::Display for LocalRank {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}={}", self.source, self.number)
    }
}
