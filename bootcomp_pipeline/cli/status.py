"""Lays out `bootcomp status` and `bootcomp taus` for a terminal."""

from collections.abc import Iterator, Mapping, Sequence

from bootcomp_pipeline.assets.eval_report import EvalReport
from bootcomp_pipeline.assets.filtered_multi_garment_set import FilteredMultiGarmentSet
from bootcomp_pipeline.assets.trained_encoder import TrainedEncoder
from bootcomp_pipeline.corpus.file_outcomes import file_counts, rejected_files
from bootcomp_pipeline.lineage.status import Status
from bootcomp_pipeline.orchestration.statuses import Statuses
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.tabulating import aligned


def describe(project: Project, statuses: Mapping[str, Status], most_rejections: int | None) -> Iterator[str]:
    yield f"Project: {project.root} (preset {project.settings.preset}, tau {project.tau})\n"
    yield f"{'asset':<28}{'rows':>8}{'rejected':>10}  state"
    for name, status in statuses.items():
        remarks = [*filter(None, [status.why]), *status.notes]
        notes = f" ({'; '.join(remarks)})" if remarks else ""
        yield f"{name:<28}{status.rows:>8}{len(status.rejections):>10}  {status.state}{notes}"
    for source, counts in file_counts(project.store).items():
        found, missing = counts.pop("found"), counts.pop("missing")
        absent = f"; also {missing} missing files or invalid catalogue rows" if missing else ""
        yield f"\n{source}"
        yield f"  {found} files found = {' + '.join(f'{count} {outcome}' for outcome, count in counts.items())}{absent}"
    later = [tuple(each) for status in statuses.values() for each in status.rejections]
    rejections = list(dict.fromkeys([*rejected_files(project.store).select("path", "reason").rows(), *later]))
    if rejections:
        yield "\nRejected:"
        yield from (f"  {what}: {why}" for what, why in rejections[:most_rejections])
    if most_rejections is not None and len(rejections) > most_rejections:
        yield f"  ... and {len(rejections) - most_rejections} more. Run `bootcomp status --all` to list them."


def describe_taus(project: Project, taus: Sequence[str]) -> Iterator[str]:
    statuses, rows = Statuses(project), [["tau", "photos kept", "filter", "encoder", "report"]]
    for tau in taus:
        kept, encoder, report = (statuses(kind, tau) for kind in (FilteredMultiGarmentSet, TrainedEncoder, EvalReport))
        rows.append([tau + " *" * (tau == project.tau), str(kept.rows), kept.state, encoder.state, report.state])
    yield from aligned(rows)
    yield "* the project's tau"
