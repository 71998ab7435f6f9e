"""Studies of ``annotate_anmf``. docs/annotation_studies.md gives their methods."""

from benchmarks.studies.annotation import constants, databases, paper, stability

STUDIES = (
    paper.ablations,
    paper.weights,
    paper.simulated,
    paper.cross_species,
    stability.perturbations,
    stability.calibration,
    stability.added_evidence,
    stability.size,
    constants.constants,
    databases.databases,
    databases.database_names,
)
