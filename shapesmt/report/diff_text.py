"""The parts of a report that only `diff` has."""

from typing import TYPE_CHECKING

from shapesmt.analysis.result import sizes_text
from shapesmt.report.page import Page, clipped
from shapesmt.report.report import Report

if TYPE_CHECKING:
    from shapesmt.analysis.diff.compare import Comparison


def headline(report: Report, comparison: Comparison) -> str:
    if report.verdict == "proved":
        return f"every size that worked in {comparison.old} still works"
    if report.verdict == "unknown":
        return f"no lost size was found, but the comparison with {comparison.old} is not complete"
    if sizes := sizes_text(report.result.counterexample or {}):
        return f"the smallest size that worked in {comparison.old} and is lost is {clipped(sizes)}"
    return f"the one size that worked in {comparison.old} is lost"


def sizes(page: Page, report: Report, comparison: Comparison) -> None:
    page.gap()
    if report.verdict == "refuted" and comparison.lost and report.result.counterexample:
        label = "Sizes that are proved to be lost" if report.result.undecided else "Sizes that are lost"
        page.fact(label, "all" if comparison.lost == "True" else comparison.lost)
        if comparison.lost_count and comparison.worked_count and not report.result.undecided:
            page.heading(
                "How many", f"{comparison.lost_count:,} of the {comparison.worked_count:,} that worked"
            )
    inputs = [f"{new} is the old {old}" for old, new in comparison.inputs.items() if old != new]
    dims = [f"{new} is the old {old}" for new, old in comparison.dims.items() if old not in (new, None)]
    for label, pairs in (("Inputs", inputs), ("Dims", dims)):
        if pairs:
            page.heading(label, clipped(", ".join(pairs), 500))
