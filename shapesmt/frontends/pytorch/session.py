"""What the stand-ins know of the run that they belong to."""

from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any, Protocol

from shapesmt.frontends.pytorch.explorer import Explorer
from shapesmt.frontends.pytorch.watch import Interruption
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import Int


class Retrace(Interruption):
    """Something was learnt that changes how the model is run, so the whole trace starts again."""


@dataclass
class Findings:
    """What earlier runs have found out about the model."""

    opaque_ops: set[Any] = field(default_factory=set)
    plain_types: dict[int, tuple[Any, TensorType]] = field(default_factory=dict)
    # The loops, by function and line, that need a path for each length.
    unrolled: set[tuple[CodeType, int]] = field(default_factory=set)
    branch_outlines: dict[object, object] = field(default_factory=dict)


class Session(Protocol):
    """One run of the model."""

    explorer: Explorer
    findings: Findings
    may_be_cached: bool

    def type_of(self, tensor: Any) -> TensorType: ...

    def turns(self, frame: FrameType | None, length: Int) -> Iterator[Int]: ...

    def wants_symbolic_builtins(self, frame: FrameType) -> None: ...


active: ContextVar[Session | None] = ContextVar("active", default=None)


def current_run() -> Session:
    run = active.get()
    if run is None:
        raise RuntimeError("this value has no data: it was made while shapesmt traced a model")
    return run
