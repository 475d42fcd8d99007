"""Entries for the `aten.` names. Their samples are what torch dispatches for those of other entries."""

import random
from contextlib import suppress
from functools import cache, partial

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from shapesmt.rules.registry import METHOD, RULES

from .aten_calls import aten_calls
from .entries import VALID_DATA, Entry, torch_function
from .samples import Call, copied

_DTYPES = (
    torch.float32,
    torch.int64,
    torch.float64,
    torch.bool,
    torch.complex64,
    torch.bfloat16,
    torch.uint8,
)
_MAX_SAMPLES = 60
# The rules whose samples reach an op that has rules of its own, and another name.
_SOURCES = {
    "aten.index": "Tensor.indexing",
    "aten.nll_loss_nd": "nll_loss",
    "aten._to_copy": "Tensor.to",
    "aten.copy": "Tensor.copy_",
}


class _Reached(Exception):
    pass


class _Recorder(TorchDispatchMode):
    """Stops at the first call of an op."""

    def __init__(self, op):
        super().__init__()
        self._op, self.call, self.schema = op, None, None

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.overloadpacket is self._op:
            self.call, self.schema = Call(args, kwargs or {}), func._schema
            raise _Reached
        return func(*args, **kwargs or {})


def _in_full(call, schema):
    """With the defaults, which the dispatcher leaves out."""
    rest = [a for a in schema.arguments[len(call.args) :] if a.name not in call.kwargs]
    # A schema has a number for a default dtype or memory format.
    rest = [a for a in rest if a.default_value is None or str(a.real_type) == str(a.type)]
    args = (*call.args, *(a.default_value for a in rest if not a.kwarg_only))
    return Call(args, {**call.kwargs, **{a.name: a.default_value for a in rest if a.kwarg_only}})


def _dispatched(op, source, sample):
    """Composite ops arrive whole in inference mode, and in pieces outside it."""
    for is_whole in (True, False):
        call = sample.map_tensors(lambda x: copied(x.detach()))
        with suppress(Exception), torch.inference_mode(is_whole), _Recorder(op) as recorder:
            source.oracle(*call.args, **call.kwargs)
        if recorder.call:
            call = recorder.call.map_tensors(copied)
            return [call, _in_full(call, recorder.schema)]
    return []


def _function(rule):
    return getattr(rule.function, "__wrapped__", rule.function)


def _sources(name, entries):
    own, plain = {_function(rule) for rule in RULES[name]}, name.removeprefix("aten.").rstrip("_")
    return [
        entry
        for entry in entries
        if entry.rule in (plain, METHOD + plain, _SOURCES.get(name))
        or (not entry.rule.startswith("aten.") and own & set(map(_function, RULES.get(entry.rule, ()))))
    ]


@cache
def _written():
    found = {}
    for rule, _, call in aten_calls():
        found.setdefault(rule, []).append(call)
    return found


def _samples(name, entries, dtype):
    op, pairs, is_main = torch_function(name), [], dtype == _DTYPES[0]
    sources = _sources(name, entries)
    # Many ops share one rule, and the samples of the op itself suit it best.
    base = name.removeprefix("aten.").strip("_")
    nearest = [e for e in sources if e.rule.removeprefix(METHOD).replace(".", "_").strip("_") == base]
    for source in nearest or sources[:3]:
        with suppress(Exception):
            if is_main or (dtype in source.dtypes and source.is_opinfo):
                own = source.dtypes[0] if is_main else dtype
                pairs += [(source, sample) for sample in source.samples(own)]
    pairs = random.Random(name).sample(pairs, min(len(pairs), _MAX_SAMPLES if is_main else 6))
    calls = [call for source, sample in pairs for call in _dispatched(op, source, sample)]
    # Some ops, such as `size`, never reach the dispatcher.
    unseen = [] if name in _written() else [sample for _, sample in pairs]
    return (calls or unseen) + _written().get(name, []) * is_main


def aten_entries(entries):
    """For the names that have none yet, or that have calls in aten_calls.py."""
    with _Recorder(None):  # torch sets itself up on first use, which each process would repeat
        torch.empty(0)
    taken = {entry.rule for entry in entries}
    names = [name for name in RULES if name.startswith(("aten.", "prim.")) and name not in taken]
    for name in dict.fromkeys([*names, *_written()]):
        if plain := VALID_DATA.get(name.removeprefix("aten.")):
            VALID_DATA.setdefault(name, plain)
        samples = partial(_samples, name, [] if name in taken else entries)
        yield Entry(f">{name}", name, torch_function(name), samples, _DTYPES)
