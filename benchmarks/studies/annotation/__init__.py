"""Studies of ``annotate_anmf``. docs/annotation_studies.md gives their methods."""

from benchmarks.studies.annotation import databases, hidden, paper, stability

STUDIES = (
    paper.ablations,
    paper.weights,
    paper.simulated,
    paper.cross_species,
    stability.perturbations,
    stability.calibration,
    stability.added_evidence,
    stability.size,
    hidden.hidden_summary,
    hidden.hidden_types,
    databases.databases,
    databases.database_names,
)
