"""While a trace runs, the parts of torch that would leave Python are replaced by plain Python."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from shapesmt.frontends.pytorch import private
from shapesmt.frontends.pytorch.control import cond
from shapesmt.frontends.pytorch.watch import unwatched
from shapesmt.spec.tracing import unknown


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = vars(owner)[name]
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def _refusal(what: str) -> Any:
    return unwatched(lambda *args, **kwargs: unknown(f"{what} cannot be followed"))


def _scripted(function: Any, *args: Any, **kwargs: Any) -> Any:
    source = private.scripted_source(function) or _refusal("TorchScript without its Python source")
    with _replaced(torch.jit, "is_scripting", lambda: True):
        return source(*args, **kwargs)


def _compile(model: Any = None, **options: Any) -> Any:
    return _compile if model is None else model


def _invert_permutation(permutation: Any) -> Any:
    """torch's own scatters into an empty tensor, which hides that every place is written."""
    return None if permutation is None else permutation.argsort()


@contextmanager
def _all_replaced(*replacements: tuple[Any, str, Any]) -> Iterator[None]:
    with ExitStack() as stack:
        for owner, name, value in replacements:
            stack.enter_context(_replaced(owner, name, value))
        yield


@contextmanager
def without_compiler() -> Iterator[None]:
    """For a real run too, since even importing the compiler takes a second."""
    control_flow = private.compiled_entries()["control flow"]
    with (
        private.uncompiled(),
        _all_replaced(
            (torch, "compile", _compile),
            (
                torch,
                "cond",
                lambda pred, true_fn, false_fn, operands=(): (true_fn if pred else false_fn)(*operands),
            ),
            (*control_flow, lambda function, args, kwargs=None: function(*args, **kwargs or {})),
        ),
    ):
        yield


@contextmanager
def in_plain_python() -> Iterator[None]:
    entries = private.compiled_entries()
    with (
        without_compiler(),
        _all_replaced(
            (torch, "cond", cond),
            (torch.jit.ScriptFunction, "__call__", _scripted),
            (torch.backends.mha, "get_fastpath_enabled", lambda: False),
            (torch.nn.utils.rnn, "invert_permutation", _invert_permutation),
            (*entries["vmap"], _refusal("torch.vmap")),
            (*entries["script method"], _refusal("a TorchScript module")),
        ),
    ):
        yield
