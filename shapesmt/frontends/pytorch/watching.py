"""The private API through which an export is watched. With `private.py`, it is all that is used of it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any, Protocol
from unittest import mock

import torch
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._guards import TracingContext
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv


class Watcher(Protocol):
    """`env` tells apart the symbols of nested traces, which reuse their names."""

    def on_input(self, env: int, real: Any, sizes: list[Any]) -> None: ...
    def on_guard(self, env: int, condition: Any) -> None: ...
    def on_unknown_size(self, symbol: Any) -> None: ...
    def on_undecidable(self, env: int, condition: Any, bounds: Callable[[Any], Any]) -> None: ...


def symbol_of(size: Any) -> Any:
    """The size as it was made, before torch learned anything about it."""
    return size.node._expr if isinstance(size, torch.SymInt) else size


def expression_of(size: Any) -> Any:
    return size.node.expr if isinstance(size, torch.SymInt | torch.SymBool) else size


@contextmanager
def watched(watcher: Watcher) -> Iterator[None]:
    def tensor(fake: Any, mode: Any, real: Any, *_: Any, **__: Any) -> None:
        if not fake.is_nested:
            watcher.on_input(id(mode.shape_env), real, list(fake.shape))

    def integer(symbolic: Any, env: Any, value: Any, *_: Any, **__: Any) -> None:
        watcher.on_input(id(env), value, [symbolic])

    def guard(_: None, env: Any, prefix: str, condition: Any, *__: Any, **___: Any) -> None:
        if "suppressed" not in prefix:
            watcher.on_guard(id(env), condition)

    def unknown(value: Any, *_: Any, **__: Any) -> None:
        for symbol in value.node._expr.free_symbols:
            watcher.on_unknown_size(symbol)

    def undecidable(_: Any, env: Any, hinted: Any, condition: Any, **__: Any) -> None:
        watcher.on_undecidable(id(env), condition, env.var_to_range.get)

    hooks: list[tuple[type, str, Callable[..., None]]] = [
        (FakeTensorMode, "from_tensor", tensor),
        (ShapeEnv, "create_unspecified_symint_and_symbol", integer),
        (ShapeEnv, "_log_guard", guard),
        *((ShapeEnv, f"create_unbacked_sym{kind}", unknown) for kind in ("int", "bool", "float")),
        (ShapeEnv, "_make_data_dependent_error", undecidable),
    ]
    with ExitStack() as stack:
        # Nothing reads the nodes' stack traces, which take a tenth of an export's time.
        stack.enter_context(mock.patch.object(torch.fx.config, "do_not_emit_stack_traces", True))
        for owner, name, hook in hooks:
            stack.enter_context(mock.patch.object(owner, name, _followed_by(getattr(owner, name), hook)))
        yield


def _followed_by(method: Callable[..., Any], hook: Callable[..., None]) -> Callable[..., Any]:
    def both(*args: Any, **kwargs: Any) -> Any:
        result = method(*args, **kwargs)
        hook(result, *args, **kwargs)
        return result

    return both


def stack_within(outermost: FrameType) -> list[tuple[str, int, str]]:
    """(file, line, function), innermost first. Code that dynamo interprets stands in for dynamo's frames."""
    frames, frame = list[tuple[str, int, str]](), sys._getframe(1).f_back
    is_interpreted = False
    while frame is not None and frame is not outermost:
        frames.append((frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name))
        if not is_interpreted and frame.f_code is InstructionTranslator.step.__code__:
            is_interpreted = True
            frames += [(f.filename, f.lineno or 0, f.name) for f in reversed(TracingContext.extract_stack())]
        frame = frame.f_back
    return frames


def forget_rnn_kernels() -> None:
    """torch caches an op's kernel, and does not notice when its loop patch is put in or taken out."""
    for op in (torch.ops.aten.lstm.input, torch.ops.aten.gru.input):
        op._dispatch_cache.clear()


def input_checks(program: Any) -> list[tuple[Any, int, int | None]]:
    """(symbol, least, greatest) as `program.module()` tests them. It tests no minimum below 3."""
    return [
        (
            size,
            int(span.lower) if span.lower.is_Integer and span.lower > 2 else 0,
            int(span.upper) if span.upper.is_Integer else None,
        )
        for size, span in program.range_constraints.items()
    ]


def assertions(program: Any) -> list[Any]:
    """The guards and the run-time assertions that the program keeps."""
    values = [node.meta.get("val") for node in program.graph.find_nodes(op="placeholder")]
    sizes = [size for value in values for size in getattr(value, "shape", [value])]
    envs = [size.node.shape_env for size in sizes if isinstance(size, torch.SymInt)]
    asserted = program.graph.find_nodes(op="call_function", target=torch.ops.aten._assert_scalar.default)
    tests = [node.args[0].meta.get("val") for node in asserted if hasattr(node.args[0], "meta")]
    return [guard.expr for env in envs[:1] for guard in env.guards] + [
        test.node._expr for test in tests if isinstance(test, torch.SymBool)
    ]
