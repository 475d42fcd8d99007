"""The table of what ops do to elements, and its use on each call."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, reduce
from typing import Any, NamedTuple

from shapesmt.errors import LimitError
from shapesmt.rules import masks
from shapesmt.rules.broadcasting import result_dtype
from shapesmt.rules.ranges.bounds import enclosure, nonempty
from shapesmt.rules.ranges.elements import (
    LIMITS,
    Untracked,
    at,
    bit,
    element_of,
    is_restricted,
    modulo,
    parts,
    positions,
    truth,
    unknown_element,
)
from shapesmt.rules.ranges.witnesses import seen_values
from shapesmt.rules.registry import METHOD, Rule
from shapesmt.spec.builder import running
from shapesmt.spec.provenance import Element, Freedom
from shapesmt.spec.tensor import ANY_VALUES, TensorType, Values, map_tensors, tensors_in
from shapesmt.terms import Bool, Formula, Int, Term, both, maximum, minimum, same, select, walk

_MAX_NODES = 600
# Below this, ordinary sizes overflow a dtype, and the wrap-around is followed.
_NARROW = 2**16
# Any real size fits int64, also when it is scaled by less than this.
_MODEST = 2**40
# Each element of their integer results can be at either end of its range.
_CHOOSERS = ("argmax", "argmin", "argsort", "sort", "topk", "max", "min", "multinomial", "randperm")


class Entry(NamedTuple):
    """`function` takes a Step and torch's parameters. It gives an element, or None to leave a result be."""

    function: Callable[..., Any]
    signature: inspect.Signature
    # It only picks among its operands' elements, so the caller's own data stays that.
    moves: bool
    # It holds each element of its first argument equally often.
    evenly: bool


_TABLE: dict[str, Entry] = {}


def tracks[F: Callable[..., Any]](
    names: str, *, moves: bool = False, evenly: bool = False
) -> Callable[[F], F]:
    def register(function: F) -> F:
        entry = Entry(function, inspect.signature(function), moves or evenly, evenly)
        _TABLE.update(dict.fromkeys(names.split(), entry))
        return function

    return register


@cache
def _base_name(name: str) -> str:
    """Without the marks of ATen's overloads, of in-place and copying forms, and of Python's operators."""
    name = name.split(".")[1] if name.startswith("aten.") else name
    return re.sub(r"(?<!^_to)_copy$|^__|_+$", "", name)


@dataclass
class Step:
    """One result of one call."""

    result: TensorType
    earlier: Sequence[TensorType]
    known: Mapping[TensorType, Element]
    is_even: bool
    # Where nothing has overflowed.
    valid: Bool = True
    # The operands whose values go into the result.
    used: list[Element | None] = field(default_factory=list)

    @property
    def number(self) -> int:
        return len(self.earlier)

    @property
    def index(self) -> list[Int]:
        return positions(self.result.shape)

    def element(self, x: object, *, is_data: bool = True) -> Element:
        if not isinstance(x, TensorType) or x.dtype not in LIMITS:
            raise Untracked
        element = self.known[x]
        self.valid = both(self.valid, element.valid)
        if is_data and not same(element.term, 0):
            self.used.append(None if x.values is None and (x.dtype == "bool") == self._is_mask else element)
        return element

    @property
    def _is_mask(self) -> bool:
        return self.result.dtype == "bool"

    def at(self, x: TensorType, index: Sequence[Int]) -> Int:
        return at(self.element(x).term, index)

    def of(self, x: object, *, is_data: bool = True) -> Int:
        """A number, or the element of a tensor that is broadcast to the result."""
        if isinstance(x, bool | Formula | int | Term):
            value = select(x, 1, 0) if isinstance(x, bool | Formula) else x
            self.used += [Element(value, value, value)] * (is_data and not same(value, 0))
            return value
        term, shape = self.element(x, is_data=is_data).term, self.result.shape
        assert isinstance(x, TensorType)
        if x.ndim > len(shape):
            raise Untracked
        sizes = zip(x.shape, shape[len(shape) - x.ndim :], self.index[len(shape) - x.ndim :], strict=True)
        return at(term, [i if same(own, size) else select(own == 1, 0, i) for own, size, i in sizes])

    def holds(self, mask: object) -> Bool:
        return truth(self.of(mask, is_data=False))

    def promoted(self, *operands: Any) -> list[Int]:
        """The operands of an elementwise op, which first converts them to one dtype."""
        terms = [self.of(x) for x in operands]
        dtype = result_dtype(operands)
        for x, term in zip(operands, terms, strict=True):
            low, high = self.known[x][1:3] if isinstance(x, TensorType) else (term, term)
            if not isinstance(x, TensorType) or (not x.ndim and x.dtype != dtype):
                self.valid = both(self.valid, fits_in(low, high, dtype))
        return terms


def fits_in(low: Int, high: Int, dtype: str) -> Bool:
    least, most = LIMITS[dtype]
    return both(
        *(
            (dtype == "int64" and _is_modest(end)) or fits
            for end, fits in ((low, low >= least), (high, high <= most))
        )
    )


def _is_modest(end: Int) -> bool:
    numbers = [end] if isinstance(end, int) else []
    for node in walk([end]):
        numbers += [node.constant, *(c for _, c in node.items)] if isinstance(node, Term) else []
        numbers += [arg for arg in node.args if isinstance(arg, int)]
    return all(abs(number) < _MODEST for number in numbers)


def tracked(
    rule: Rule,
    name: str,
    is_method: bool,
    bind: Callable[[], inspect.BoundArguments],
    tensors: Sequence[TensorType],
    known: Mapping[TensorType, Element],
    results: Any,
) -> Any:
    """The results with their ranges. `known` has the arguments' elements from before the op wrote to any."""
    provenance, name, number = running.get().provenance, _base_name(name), -1
    flat = list(tensors_in(results))
    entry = (_TABLE.get(METHOD + name) if is_method else None) or _TABLE.get(name)

    def track(x: TensorType) -> TensorType:
        nonlocal number
        number += 1
        if x in tensors:
            return x
        if x.dtype not in LIMITS:
            if entry is _TABLE["long"] and tensors[0] in known:
                provenance.elements[x] = known[tensors[0]]
            return x
        step = Step(x, flat[:number], known, is_even=bool(entry and entry.evenly))
        found = entry and _from_table(entry, step, (bound := bind()).args, bound.kwargs, tensors)
        values, element = found or (x.values, unknown_element(x, _freedom(rule, name, x, tensors)))
        return _holding(step, values, element, tensors)

    return map_tensors(track, results)


def described(name: str, result: TensorType, *args: Any, **kwargs: Any) -> TensorType | None:
    """A result with the elements that the table gives for this op, for a front end with its own rules."""
    entry, tensors = _TABLE[name], list(tensors_in(args))
    step = Step(result, (), {x: element_of(x) for x in tensors if x.dtype in LIMITS}, is_even=entry.evenly)
    found = _from_table(entry, step, args, kwargs, tensors)
    return found and _holding(step, *found, tensors)


def _holding(
    step: Step, values: Values | None, element: Element, tensors: Sequence[TensorType]
) -> TensorType:
    x = step.result
    if step.is_even and tensors[0].dtype == x.dtype:
        masks.note_even_copy(element, x.shape, step.known[tensors[0]], tensors[0].shape)
    result = replace(x, values=values)
    running.get().provenance.elements[result] = element
    return result


def _freedom(rule: Rule, name: str, x: TensorType, tensors: Sequence[TensorType]) -> Freedom:
    """How freely the data decides a result that the table does not describe."""
    is_constant = running.get().provenance.is_constant
    if not rule.is_random and all(map(is_constant, tensors)):
        return "whole" if x.values and x.values.attained and x.dtype != "bool" and not tensors else "fixed"
    if is_restricted(x) or any(is_constant(other) for other in tensors if other.dtype == x.dtype == "bool"):
        return "fixed"
    if x.values is None or x.dtype == "bool":
        return "alone"
    if not x.values.attained:
        return "opaque"
    return "free" if name in ("randint", "randint_like") else "anywhere" if name in _CHOOSERS else "whole"


def _from_table(
    entry: Entry, step: Step, args: Sequence[Any], kwargs: Mapping[str, Any], tensors: Sequence[TensorType]
) -> tuple[Values | None, Element] | None:
    try:
        entry.signature.bind(step, *args, **kwargs)
    except TypeError:
        return None  # an overload that the table lacks
    x = step.result
    try:
        term = entry.function(step, *args, **kwargs)
        if term is None:
            return None
        if x.dtype == "bool":
            term = bit(term if isinstance(term, bool | Formula) else truth(term))
        elif isinstance(term, bool | Formula):
            term = bit(term)
        if sum(1 for _ in parts(term)) > _MAX_NODES:
            raise Untracked
        is_copy = step.is_even and tensors[0].dtype == x.dtype
        try:
            element = step.known[tensors[0]]._replace(term=term) if is_copy else _measured(term, step)
        except Untracked:
            return _hull(step) if entry in (_TABLE["cat"], _TABLE["stack"]) else None
    except Untracked, LimitError:
        return None
    is_callers = entry.moves and bool(step.used) and all(used is None for used in step.used)
    # Adding a table of zeros, as for segments, leaves the caller's data as it was.
    if entry is _TABLE["add"] and None in step.used:
        is_callers = any(y.values is None and same(term, step.of(y)) for y in tensors if y.dtype == x.dtype)
    if element.valid is False:
        unknown = replace(x, values=None if is_callers else ANY_VALUES)
        return unknown.values, unknown_element(unknown, "alone" if is_callers else "opaque")
    return None if is_callers else _values(element, x.dtype), element


def _hull(step: Step) -> tuple[Values, Element] | None:
    """Bounds on joined tensors, wherever their elements are. Operands that hold only 0 are not listed."""
    used = [element for element in step.used if element is not None]
    if len(used) < len(step.used) or step.valid is not True or step.result.dtype != "int64":
        return None
    low, high = reduce(minimum, [0, *(e.low for e in used)]), reduce(maximum, [0, *(e.high for e in used)])
    values = Values(low, high, attained=False)
    return values, unknown_element(replace(step.result, values=values), "opaque")


def _measured(term: Int, step: Step) -> Element:
    shape, dtype = step.result.shape, step.result.dtype
    if dtype == "bool":
        return Element(term, *((term, term) if isinstance(term, int) else (0, 1)), step.valid)
    low, high = enclosure(term, shape)
    fits, (least, most) = nonempty(shape).simplify(fits_in(low, high, dtype)), LIMITS[dtype]
    if fits is not True and most < _NARROW:
        term, fits = modulo(term - least, most - least + 1) + least, True
        low, high = enclosure(term, shape)
    valid = both(step.valid, fits)
    return Element(term, low, high, valid, seen_values(term, shape, low, high))


def _values(element: Element, dtype: str) -> Values:
    (least, most), (_, low, high, valid, seen) = LIMITS[dtype], element
    if dtype == "bool":
        return ANY_VALUES
    if valid is not True:
        return Values(select(valid, low, least), select(valid, high, most), attained=False)
    if seen and same(seen[0], low) and same(seen[1], high):
        return Values(low, high)
    is_wide = most > _NARROW
    return Values(
        None if is_wide and same(low, least) else low, None if is_wide and same(high, most) else high, False
    )
