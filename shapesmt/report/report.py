"""The outcome of checking one file or Spec."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from shapesmt.analysis.result import Finding, Replay, Result, Verdict, shown
from shapesmt.errors import SpecError
from shapesmt.report import codes
from shapesmt.spec.constraints import DimDeclaration, Language
from shapesmt.terms import Label

if TYPE_CHECKING:
    from shapesmt.analysis.diff.compare import Comparison
    from shapesmt.export.explain import Explanation
    from shapesmt.export.models.records import ModelExport
    from shapesmt.frontends.logs.records import ExportLog
    from shapesmt.report.page import Page

EXIT_CODES: dict[Verdict, int] = {"proved": 0, "refuted": 1, "conflict": 1, "bad-input": 2, "unknown": 3}


def _replay(replay: Replay) -> dict[str, Any]:
    origin = replay.origin
    place = {"file": origin.file, "line": origin.line} if origin else {}
    return {key: value for key, value in replay._asdict().items() if key != "origin"} | place


@dataclass(repr=False)
class Report:
    """The properties hold what the JSON form holds under the same names."""

    file: str
    result: Result
    language: Language = "spec"
    dims: dict[str, DimDeclaration] = field(default_factory=dict)
    log: ExportLog | None = None
    explanation: Explanation | None = None
    error: SpecError | None = None
    # For a model: the code to declare instead.
    torch_dims: list[str] | None = None
    model_export: ModelExport | None = None
    # From `diff`, whose counterexample is the smallest lost size.
    comparison: Comparison | None = None

    @staticmethod
    def of_error(file: str, error: SpecError) -> Report:
        return Report(file, Result("bad-input"), error=error)

    @property
    def verdict(self) -> Verdict:
        return self.result.verdict

    @property
    def exit_code(self) -> int:
        return 1 if self.model_export and self.model_export.falls_short else EXIT_CODES[self.verdict]

    @property
    def counterexample(self) -> dict[str, int | Label] | None:
        sizes = self.result.counterexample
        return None if sizes is None else shown(sizes)

    @property
    def choices(self) -> dict[str, list[Label]]:
        return self.result.choices

    @property
    def valid(self) -> str | None:
        return self.result.valid

    @property
    def tightened(self) -> dict[str, dict[str, int | None]] | None:
        spans = self.result.tightened
        return None if spans is None else {name: span._asdict() for name, span in spans.items()}

    @property
    def conflict(self) -> list[dict[str, Any]]:
        return [
            {"file": origin.file, "line": origin.line, "text": text} for origin, text in self.result.conflict
        ]

    @property
    def findings(self) -> list[dict[str, Any]]:
        return [
            {
                "code": self.code_of(finding),
                "file": finding.origin.file,
                "line": finding.origin.line,
                "module": finding.module or None,
                "message": finding.message,
                "counterexample": shown(finding.counterexample),
                "shapes": dict(finding.shapes),
                "outcomes": [remark.text for remark in finding.outcomes],
                "replay": finding.replay and _replay(finding.replay),
            }
            for finding in self.result.findings
        ]

    def code_of(self, finding: Finding) -> str:
        return "lost-size" if self.comparison else codes.of_finding(finding)

    def to_dict(self) -> dict[str, Any]:
        from shapesmt.report.as_json import to_dict

        return to_dict(self)

    def _page(self) -> Page:
        from shapesmt.report.as_text import compose
        from shapesmt.report.page import Page

        compose(self, page := Page())
        return page

    def to_markdown(self) -> str:
        from shapesmt.report.as_markdown import section

        return section(self._page()).full

    def to_html(self) -> str:
        """A whole page, as `--html` writes it."""
        from shapesmt.report.as_html import document, section

        return document([section(self._page())])

    def _repr_html_(self) -> str:
        from shapesmt.report.as_html import fragment

        return fragment(self._page())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """What IPython shows where it cannot show HTML."""
        printer.text(str(self))

    def __str__(self) -> str:
        return str(self._page())

    def __repr__(self) -> str:
        return f"<Report {self.verdict}: {self.file}>"
