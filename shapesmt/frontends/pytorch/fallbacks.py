"""Following a function that has no rule into its Python."""

import inspect
from typing import Any

import torch
from torch.overrides import redispatch_function

from shapesmt.frontends.pytorch import private
from shapesmt.frontends.pytorch.arguments import collect
from shapesmt.frontends.pytorch.control import CONTROL
from shapesmt.frontends.pytorch.numbers import bare, wrap
from shapesmt.frontends.pytorch.session import Retrace, current_run
from shapesmt.frontends.pytorch.tensors import with_any_data
from shapesmt.frontends.pytorch.watch import blames_stand_in
from shapesmt.spec.builder import PathEnds
from shapesmt.spec.tracing import between, unknown

FAKE_NOTE = "{} was not followed inside: its fake kernel was trusted, and may omit requirements."


class _FakeContext:
    def new_dynamic_size(self, *, min: Any = 0, max: Any = None) -> Any:
        return wrap(between(bare(min), None if max is None else bare(max), is_loose=True))

    create_unbacked_symint = new_dynamic_size


def followed(func: Any, name: str, types: Any, args: Any, kwargs: Any) -> Any:
    if isinstance(func, private.HigherOrderOperator) and func.name() in CONTROL:
        return CONTROL[func.name()](*args, **kwargs)
    if isinstance(func, private.Operator):
        return _custom(func, name, args, kwargs)
    if inspect.isfunction(func):
        return redispatch_function(func, types, args, kwargs)
    unknown(f"there is no rule for {name}")


def _custom(op: Any, name: str, args: Any, kwargs: Any) -> Any:
    run, fake = current_run(), private.fake_kernel(op)
    body = None if op in run.findings.opaque_ops else private.python_body(op) or private.decomposition(op)
    if body is not None:
        try:
            return body(*args, **kwargs)
        except PathEnds as end:
            if end.failed or fake is None:
                raise
        except Exception as error:
            if fake is None or not blames_stand_in(error):
                raise
        run.findings.opaque_ops.add(op)
        raise Retrace
    if fake is None:
        unknown(f"there is no rule for {name}; give it one with @shapesmt.op, or a fake kernel")
    return by_fake_kernel(op, args, kwargs)


def by_fake_kernel(op: Any, args: Any, kwargs: Any) -> Any:
    run, fake = current_run(), private.fake_kernel(op)
    if private.writes_arguments(op):
        for tensor in collect([args, list(kwargs.values())], []):
            if isinstance(tensor, torch.Tensor):
                run.explorer.provenance.overwrite(run.type_of(tensor))
    notes, note = run.explorer.constraints.notes, FAKE_NOTE.format("::".join(private.operator_name(op)))
    notes += [note] * (note not in notes)
    with private.fake_context(_FakeContext()):
        results = fake(*args, **kwargs)
    return private.tree_map(lambda x: with_any_data(x) if isinstance(x, torch.Tensor) else x, results)
