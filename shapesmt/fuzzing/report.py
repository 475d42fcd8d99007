"""The outcome of fuzzing, as text and as JSON."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal

from shapesmt.analysis.result import shown, sizes_text
from shapesmt.errors import Origin, printable
from shapesmt.fuzzing.records import Coverage, Failure
from shapesmt.report.escaping import inert
from shapesmt.report.page import place_text

_MAX_LISTED = 6
_TITLES = {
    "crash": "the process crashes",
    "raises": "a requirement is missing",
    "place": "a requirement is missing, and a later one hides that",
    "runs": "a requirement is too strict",
    "shape": "a shape or a bound is wrong",
    "dtype": "a dtype is wrong",
    "strides": "the strides are wrong",
    "values": "a range of values is too tight",
    "program": "the exported program is not the model",
}
_DATA = {
    "random": "random inputs",
    "example": "the example's inputs",
    "positive": "inputs between 0 and 1",
    "high": "high inputs",
    "low": "low inputs",
    "zeros": "zeros as inputs",
}


@dataclass
class FuzzReport:
    file: str
    seed: int
    target: str = ""
    has_conflict: bool = False
    runs: int = 0
    # Runs by how they ended: "worked" or "failed". Those that could not be compared, by the reason.
    agreed: Counter[str] = field(default_factory=Counter)
    disagreed: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    # Runs of the exported program: "equal" or "rejected".
    program: Counter[str] = field(default_factory=Counter)
    failures: list[Failure] = field(default_factory=list)
    coverage: Coverage = field(default_factory=Coverage)
    notes: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> Literal["agrees", "disagrees", "conflict", "unknown"]:
        if self.has_conflict:
            return "conflict"
        return "disagrees" if self.failures else "agrees" if self.agreed else "unknown"

    @property
    def exit_code(self) -> int:
        return {"agrees": 0, "disagrees": 1, "conflict": 1, "unknown": 3}[self.verdict]

    def assert_agrees(self) -> None:
        """Raises AssertionError, with the report, if a run disagreed or none could be compared."""
        __tracebackhide__ = True
        if self.verdict != "agrees":
            raise AssertionError(str(self))

    def to_dict(self) -> dict[str, Any]:
        coverage = self.coverage
        return {
            "schema": 1,
            "file": self.file,
            "verdict": self.verdict,
            "target": self.target,
            "seed": self.seed,
            "runs": self.runs,
            "worked": self.agreed["worked"],
            "failed": self.agreed["failed"],
            "disagreed": self.disagreed,
            "skipped": dict(self.skipped),
            "program": {key: self.program[key] for key in ("equal", "rejected")} if self.program else None,
            "failures": [*map(_failure_dict, self.failures)],
            "ranges": {name: {"min": low, "max": high} for name, (low, high) in coverage.ranges.items()},
            "branches": [{"condition": text, "covered": hit} for text, hit in coverage.branches.items()],
            "requirements": [
                {**_place(origin), "text": text, "covered": hit}
                for origin, text, hit in coverage.requirements
            ],
            "notes": self.notes,
        }

    def __str__(self) -> str:
        parts = [[self._headline()], *map(self._failure_lines, self.failures), self._summary(), self.notes]
        return "\n\n".join("\n".join(inert(printable(line)) for line in part) for part in parts if part)

    def _headline(self) -> str:
        compared = f"{self.agreed.total() + self.disagreed} runs of {self.target}"
        words = {
            "agrees": f"all {compared} are as predicted",
            "disagrees": f"{self.disagreed} of {compared} are not as predicted",
            "conflict": "no size is declared",
            "unknown": f"no run of {self.target} could be compared",
        }
        return f"{self.file}: {self.verdict}: {words[self.verdict]}"

    def _failure_lines(self, failure: Failure) -> list[str]:
        kind, predicted, actual, origin, *_ = failure.mismatch
        where = f"at {sizes_text(failure.sizes)}, " * bool(failure.sizes)
        first = f", first at {sizes_text(failure.first)}" * (failure.first != failure.sizes)
        return [
            f"{place_text(origin or self.file)}: error: {_TITLES[kind]}",
            *([f"{origin.line:4} | {origin.source}"] if origin and origin.source else []),
            f"     = {where}with {_DATA[failure.case.data]}",
            f"     = predicted: {predicted}",
            f"     = actual: {actual}",
            f"     = seen in {failure.count} run{'s' * (failure.count > 1)}{first}",
            "     = to reproduce it:",
            *(f"    {line}".rstrip() for line in ["", *failure.script.splitlines()]),
        ]

    def _summary(self) -> list[str]:
        coverage, lines = self.coverage, []
        if self.agreed:
            lines.append(f"As predicted: {self.agreed['worked']} work, {self.agreed['failed']} fail")
        if self.program:
            equal, rejected = self.program["equal"], self.program["rejected"]
            lines.append(f"The program: {equal} equal the model, {rejected} are rejected by its guards")
        lines += [f"Not compared: {count}, as {why}" for why, count in self.skipped.most_common(_MAX_LISTED)]
        if coverage.ranges:
            ranges = (f"{name} in {low}..{high}" for name, (low, high) in coverage.ranges.items())
            lines.append(f"Sizes run: {', '.join(ranges)}")
        requirements = [(f"{place_text(origin)}: {text}", hit) for origin, text, hit in coverage.requirements]
        lines += _covered("Branches taken", list(coverage.branches.items()))
        return lines + _covered("Requirements seen to fail", requirements)


def _covered(title: str, items: list[tuple[str, bool]]) -> list[str]:
    missed = [text for text, hit in items if not hit]
    lines = [f"{title}: {len(items) - len(missed)} of {len(items)}"] * bool(items)
    lines += [f"    missed: {text}" for text in missed[:_MAX_LISTED]]
    return lines + [f"    and {len(missed) - _MAX_LISTED} more"] * (len(missed) > _MAX_LISTED)


def _place(origin: Origin | None) -> dict[str, Any]:
    return {"file": origin.file if origin else None, "line": (origin and origin.line) or None}


def _failure_dict(failure: Failure) -> dict[str, Any]:
    kind, predicted, actual, origin, *_ = failure.mismatch
    return {
        "kind": kind,
        **_place(origin),
        "sizes": shown(failure.sizes),
        "data": failure.case.data,
        "seed": failure.case.seed,
        "predicted": predicted,
        "actual": actual,
        "first": shown(failure.first),
        "count": failure.count,
        "script": failure.script,
    }
