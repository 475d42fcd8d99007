"""What torch asks of the `node` of a symbolic number."""

from typing import Any

from shapesmt.frontends.pytorch.session import current_run
from shapesmt.frontends.pytorch.watch import unwatched
from shapesmt.spec import tracing


class NumberNode:
    def __init__(self, number: Any) -> None:
        self._number = number

    @unwatched
    def expect_true(self, file: str, line: int) -> bool:
        """From `torch._check`."""
        run = current_run()
        if run.explorer.catch() or self._number.run is not run:
            return bool(self._number)
        run.explorer.promise(self._number.value, run.explorer.path)
        return True

    def guard_bool(self, file: str = "", line: int = 0) -> bool:
        return bool(self._number)

    guard_or_false = guard_or_true = guard_size_oblivious = bool_ = guard_bool

    def guard_int(self, file: str = "", line: int = 0) -> Any:
        return self._number.plain()

    guard_float = int_ = maybe_as_int = guard_int

    def is_int(self) -> bool:
        return self._number.__class__ is int

    def is_float(self) -> bool:
        return self._number.__class__ is float

    def is_nested_int(self) -> bool:
        return False

    @unwatched
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        tracing.unknown(f"this reaches into torch's own symbolic sizes (`{name}`)")
