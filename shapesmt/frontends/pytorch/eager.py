"""While a trace runs, the parts of torch that would leave Python are replaced by plain Python."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import get_ident
from typing import Any

import torch

from shapesmt.frontends.pytorch import control, private
from shapesmt.frontends.pytorch.watch import unwatched
from shapesmt.spec.tracing import unknown


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    """For this thread. Others get the original, as does a module that keeps the replacement for later."""
    original, threads = vars(owner)[name], [get_ident()]

    def forward(*args: Any, **kwargs: Any) -> Any:
        return (value if get_ident() in threads else original)(*args, **kwargs)

    setattr(owner, name, forward)
    try:
        yield
    finally:
        threads.clear()
        setattr(owner, name, original)


def _refusal(what: str) -> Any:
    return unwatched(lambda *args, **kwargs: unknown(f"{what} cannot be followed"))


def _scripted(function: Any, *args: Any, **kwargs: Any) -> Any:
    source = private.scripted_source(function) or _refusal("TorchScript without its Python source")
    with _replaced(torch.jit, "is_scripting", lambda: True):
        return source(*args, **kwargs)


def _compile(model: Any = None, **options: Any) -> Any:
    return _compile if model is None else model


def _cond(pred: Any, true_fn: Any, false_fn: Any, operands: Any = ()) -> Any:
    return (true_fn if pred else false_fn)(*operands)


def _while_loop(cond_fn: Any, body_fn: Any, carried: Any, extra: Any) -> Any:
    while cond_fn(*carried, *extra):
        carried = private.tree_leaves(body_fn(*carried, *extra))
    return tuple(carried)


def _control_flow(cond: Any, while_loop: Any) -> list[tuple[Any, str, Any]]:
    def call(function: Any, args: Any, kwargs: Any = None) -> Any:
        plain = {"cond": cond, "while_loop": while_loop}.get(private.wrapped_op_name(function), function)
        return plain(*args, **kwargs or {})

    return [(torch, "cond", cond), (*private.compiled_entries()["control flow"], call)]


@contextmanager
def _all_replaced(*replacements: tuple[Any, str, Any]) -> Iterator[None]:
    with ExitStack() as stack:
        for owner, name, value in replacements:
            stack.enter_context(_replaced(owner, name, value))
        yield


@contextmanager
def without_compiler() -> Iterator[None]:
    """For a real run too, since even importing the compiler takes a second."""
    with (
        private.uncompiled(),
        _all_replaced((torch, "compile", _compile), *_control_flow(_cond, _while_loop)),
    ):
        yield


@contextmanager
def in_plain_python() -> Iterator[None]:
    entries = private.compiled_entries()
    with (
        without_compiler(),
        _all_replaced(
            *_control_flow(control.cond, control.while_loop),
            (torch.jit.ScriptFunction, "__call__", _scripted),
            (torch.backends.mha, "get_fastpath_enabled", lambda: False),
            (*entries["vmap"], _refusal("torch.vmap")),
            (*entries["script method"], _refusal("a TorchScript module")),
        ),
    ):
        yield
