"""What `explain` finds out about a model's export."""

from dataclasses import dataclass, field
from typing import Literal

from shapesmt.analysis.result import Remark, Sizes
from shapesmt.errors import Origin
from shapesmt.terms import Bool

Cause = Literal["model-fails", "python-branch", "size-to-int", "torch-check", "unprovable", "data-dependent"]


@dataclass
class Share:
    """How many of the working sizes are kept. Without the counts, `fraction` is an estimate, or None."""

    fraction: float | None
    kept: int | None
    working: int | None
    first_lost: Sizes | None
    # Where it is not known which sizes work, this is a share of the declared ones.
    of_declared: bool = False


@dataclass
class GuardCause:
    origin: Origin
    guard: str
    cause: Cause
    detail: str = ""
    # Whether it rules out a size that the guards before it allow, or is what torch could not prove.
    matters: bool = True
    # The least size at which it is the first guard to break, and the share of such working sizes.
    first_break: Sizes | None = None
    loses: float = 0.0
    is_estimate: bool = False
    remedy: str = ""


@dataclass
class Fix:
    code: str
    # The sizes to export at, if they are not those of the user's example.
    example: Sizes | None
    serves: str
    share: Share
    # The share that it serves together with the fixes before it.
    together: Share
    # What the code's ranges do not say, and ranges within which that always holds.
    check: str | None = None
    # The check again, over the model's arguments.
    assertion: str = ""
    safe_ranges: dict[str, tuple[int, int | None]] | None = None
    # Whether torch lets sizes through that the program does not serve.
    is_unguarded: bool = False
    is_declared: bool = False
    ran_at: list[Sizes] = field(default_factory=list)


@dataclass
class ModelExport:
    # None if the time ran out first.
    succeeds: bool | None = None
    error: str = ""
    error_origin: Origin | None = None
    example_problem: str = ""
    # The declared sizes that the user's program lets through, and those where it also equals the model.
    accepts: str | None = None
    serves: str | None = None
    share: Share | None = None
    # The same two as formulas. For an export that fails, the first is where torch's guards hold.
    lets_through: Bool = True
    is_right: Bool = True
    example: Sizes | None = None
    # The least sizes that it lets through, although the model fails there, or gives another result.
    accepts_failing: Sizes | None = None
    accepts_wrongly: Sizes | None = None
    guards: list[GuardCause] = field(default_factory=list)
    fixes: list[Fix] = field(default_factory=list)
    # The lines that keep any program from serving the remaining sizes.
    code_changes: list[Remark] = field(default_factory=list)
    notes: list[Remark] = field(default_factory=list)
    # Whether the search for fixes ended by itself, and not by a limit.
    is_complete: bool = False

    @property
    def falls_short(self) -> bool:
        return self.succeeds is False or bool(self.share and self.share.first_lost is not None)
