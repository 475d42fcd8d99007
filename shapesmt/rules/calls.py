"""The one way in which front ends call a rule."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from inspect import BoundArguments
from typing import Any

from shapesmt.errors import SpecError
from shapesmt.rules import conjugates, placement
from shapesmt.rules.ranges.elements import LIMITS, element_of
from shapesmt.rules.ranges.table import tracked
from shapesmt.rules.registry import Rule, overloads
from shapesmt.rules.schemas import respelled
from shapesmt.rules.signatures import Misspelt, NotCovered, bind
from shapesmt.spec.builder import running
from shapesmt.spec.dtypes import RARE
from shapesmt.spec.provenance import frozen
from shapesmt.spec.tensor import ANY_VALUES, TensorType, map_tensors, tensors_in
from shapesmt.spec.tracing import current, unknown


def apply(name: str, args: Sequence[object], kwargs: Mapping[str, object], *, method: bool = False) -> Any:
    found = overloads(name, method=method)
    if not found:
        unknown(f"there is no rule for {name}; declare it as an op to give it one")
    builder = running.get()
    provenance, generation = builder.provenance, builder.provenance.generation
    if generation:
        args, kwargs = map_tensors(current, args), {k: map_tensors(current, v) for k, v in kwargs.items()}
    if found[0].is_users:
        result = call(found, name, args, kwargs)[1]
        given, made = list(tensors_in([args, list(kwargs.values())])), list(tensors_in(result))
        builder.constraints.lineage.record(builder.op or name, given, made, builder.here)
        return result
    try:
        args, kwargs = respelled(name, found, args, kwargs)
    except NotCovered as error:
        unknown(error.cause)
    arguments = (args, list(kwargs.items()))
    tensors = list(tensors_in(arguments))
    by_type = not _reads_provenance(found, name, args, kwargs)
    known = {x: element_of(x) for x in tensors if x.dtype in LIMITS}
    data = tuple(map(provenance.elements.get, tensors))
    key = (found, name, frozen(arguments, by_type=by_type), tuple(map(tensors.index, tensors)), data)
    rule, result, earlier = builder.memoized(key, lambda: (*call(found, name, args, kwargs), tensors))
    # An object stands for its data, so each result needs its own, unless it is an argument.
    same_place = dict(zip(earlier, tensors, strict=True))
    result = map_tensors(lambda x: same_place.get(x) or replace(x), result)
    if known or any(x.dtype in LIMITS for x in tensors_in(result)):
        result = tracked(
            rule, name, method, lambda: resolve([rule], name, args, kwargs)[1], tensors, known, result
        )
    if not rule.is_random and generation == provenance.generation:
        result = provenance.canonical((name, method, arguments), result)
    results = list(tensors_in(result))
    builder.constraints.lineage.record(builder.op or name, tensors, results, builder.here)
    is_view = rule.aliases or rule.keeps or (rule.is_view and rule.is_view(*args, **kwargs))
    writes = bool(tensors) and generation != provenance.generation and provenance.is_overwritten(tensors[0])
    if results and (is_view or writes):
        provenance.share([*(tensors if rule.aliases else tensors[:1]), *results])
    if tensors[0] in provenance.fresh if writes else not is_view:
        provenance.fresh.update(x for x in results if x not in tensors and not name.endswith("empty_strided"))
    if known:
        builder.constraints.supply.follow(known, results)
    conjugates.follow(name, tensors, results, is_view=bool(is_view or writes))
    if any(x.requires_grad for x in tensors) and not rule.is_factory:
        provenance.derived.update(x for x in results if x not in tensors)
    return result


def _reads_provenance(
    rules: Sequence[Rule], name: str, args: Sequence[object], kwargs: Mapping[str, object]
) -> bool:
    with suppress(SpecError):
        return (
            any(r.reads_provenance for r in rules) and resolve(rules, name, args, kwargs)[0].reads_provenance
        )
    return False


def resolve(
    rules: Sequence[Rule], name: str, args: Sequence[object], kwargs: Mapping[str, object]
) -> tuple[Rule, BoundArguments]:
    """The first overload that takes these arguments."""
    errors: list[SpecError] = []
    for rule in rules:
        try:
            return rule, bind(name, rule.signature, rule.hints, args, placement.own_keywords(rule, kwargs))
        except SpecError as error:
            errors.append(error)
    # An overload that lacks a keyword which another one has was not the one meant.
    known = [len(kwargs.keys() & rule.signature.parameters.keys()) for rule in rules]
    errors = [error for error, count in zip(errors, known, strict=True) if count == max(known)]
    raise min(errors, key=lambda error: (type(error) is not Misspelt, type(error) is not NotCovered))


def call(
    rules: Sequence[Rule], name: str, args: Sequence[object], kwargs: Mapping[str, object]
) -> tuple[Rule, Any]:
    try:
        rule, bound = resolve(rules, name, args, kwargs)
    except NotCovered as error:
        unknown(error.cause)
    builder, arguments = running.get(), bound.arguments
    tensors = list(tensors_in(list(arguments.values())))
    _check_common(rule, [*(x.dtype for x in tensors), arguments.get("dtype")])
    device = placement.common_device(rule, arguments)
    has_grad = not rule.is_factory and placement.tracks_grad(rule, arguments)
    builder.arguments = tensors
    result = rule.function(*bound.args, **bound.kwargs)
    _check_common(rule, [x.dtype for x in tensors_in(result)])
    if name.startswith("aten.") and isinstance(result, tuple):
        result = tuple(result)  # only torch's Python functions name their results
    if rule.keeps:
        result = _with_values_of(tensors[0], result, keeps_all=rule.keeps == "all")
    if rule.is_factory:
        return rule, placement.made(result, kwargs, device)
    result = placement.placed(rule, result, arguments, device, has_grad)
    if rule.is_users and has_grad:
        builder.provenance.derived.update(tensors_in(result))
    return rule, result


def _check_common(rule: Rule, dtypes: Sequence[object]) -> None:
    for dtype in dtypes:
        if dtype in RARE and not rule.rare and not rule.is_users:
            unknown(f"{{op}} has no rule for {dtype}")


def _with_values_of(source: TensorType, result: Any, *, keeps_all: bool) -> Any:
    values = source.values and source.values._replace(attained=source.values.attained and keeps_all)

    def holding(x: TensorType) -> TensorType:
        return replace(x, values=values if x.dtype == source.dtype or values is None else ANY_VALUES)

    return map_tensors(lambda x: x if x is source else holding(x), result)
