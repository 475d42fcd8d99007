"""A small op on constants is simply run, so that a table of indices or a stored length has its true value."""

from typing import Any

import torch

from shapesmt.errors import SpecError
from shapesmt.frontends.pytorch import private
from shapesmt.frontends.pytorch.arguments import collect, for_rule
from shapesmt.frontends.pytorch.constants import MAX_FOLDED, Constants, plain_type
from shapesmt.frontends.pytorch.names import Target
from shapesmt.frontends.pytorch.special import READOUTS
from shapesmt.rules import calls
from shapesmt.rules.registry import overloads
from shapesmt.spec.builder import Builder
from shapesmt.spec.constraints import Constraints
from shapesmt.spec.tensor import tensors_in

# Their results can be far larger than their arguments.
_GROWERS = ("eye", "arange", "one_hot", "bincount", "repeat_interleave")


def can_fold(
    constants: Constants, func: Any, target: Target, given: list[Any], args: Any, kwargs: Any
) -> bool:
    if not all(map(constants.can_read, given)):
        return False
    rules = overloads(target.rule, method=target.is_method) if target.rule else ()
    if not rules:
        # Only a method that reads, or a function that takes no tensor, is sure to change nothing.
        is_harmless = target.name in READOUTS if given else not isinstance(func, private.CustomCode)
        return (is_harmless and not target.writes) or private.is_profiling(func)
    # The last two update their running statistics, or their weights.
    if any(rule.is_random for rule in rules) or "_norm" in target.name or target.name.startswith("embedding"):
        return False
    written = collect(args[:1], []) or given if target.writes or kwargs.get("inplace") else []
    collect([kwargs.get("out")], written)
    return all(map(constants.can_write, written)) and _is_small(target, args, kwargs)


def _is_small(target: Target, args: Any, kwargs: Any) -> bool:
    """Whether the result is, by a trial of the rule that leaves no trace."""
    bound: float = 1
    for leaf in private.tree_leaves([args, kwargs]):
        if isinstance(leaf, torch.Tensor | int | float):
            bound *= max(leaf.numel() if isinstance(leaf, torch.Tensor) else abs(leaf), 1)
    if bound <= MAX_FOLDED and target.name not in _GROWERS:
        return True

    def call() -> Any:
        return calls.apply(target.rule or "", *for_rule(args, kwargs, plain_type), method=target.is_method)

    trial = Builder(Constraints(""))
    try:
        with trial.at(trial.origin, ""):
            arms = trial.explore(call).arms
    except SpecError:
        return True  # torch will say what is wrong
    sizes = [x.numel() for _, result in arms for x in tensors_in(result)]
    return all(not isinstance(size, int) or size <= MAX_FOLDED for size in sizes)


def folded(constants: Constants, func: Any, given: list[Any], args: Any, kwargs: Any) -> Any:
    def on_cpu(value: Any) -> Any:
        return "cpu" if isinstance(value, torch.device | str) and str(value) == "meta" else value

    result = func(*map(on_cpu, args), **{key: on_cpu(value) for key, value in kwargs.items()})
    constants.note_results(collect([result], []), given)
    if hasattr(result, "setflags") and given and not constants.can_write(given[0]):
        result.setflags(write=False)  # this numpy array shares the tensor's memory
    return result
