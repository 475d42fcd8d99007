"""What a few ops in a row show about values, although no rule sees it from its own arguments."""

from dataclasses import replace
from typing import Any

from shapesmt.frontends.pytorch.logarithms import Logarithms
from shapesmt.rules.elements import some_values
from shapesmt.spec.provenance import Element, Provenance
from shapesmt.spec.tensor import TensorType, equal_shapes

_FILLS = {"ones": 1, "ones_like": 1, "new_ones": 1, "zeros": 0, "zeros_like": 0, "new_zeros": 0}
_SORTS, _SCATTERS = ("sort", "argsort"), ("__setitem__", "scatter_")


class Idioms:
    OPS = frozenset((*_FILLS, *_SORTS, *_SCATTERS, *Logarithms.OPS))

    def __init__(self, provenance: Provenance) -> None:
        self._provenance, self._logarithms = provenance, Logarithms()
        self._permutations: set[TensorType] = set()

    def refined(self, name: str, args: list[Any], keywords: dict[str, Any], result: Any) -> Any:
        if name in _FILLS:
            # The rules follow only integers, but a float mask of ones is often made into a bool one.
            self._provenance.elements.setdefault(result, Element(_FILLS[name], _FILLS[name], _FILLS[name]))
        elif name in _SORTS:
            self._note_sorted(result, keywords)
        elif name in _SCATTERS:
            return result if keywords or len(args) > 4 else self._permuted(result, *args[-2:])
        elif args and isinstance(args[0], TensorType) and keywords.keys() <= {"dtype", "device"}:
            return self._logarithms.follow(name, args, result)
        return result

    def _note_sorted(self, result: Any, keywords: dict[str, Any]) -> None:
        *values, order = result if isinstance(result, tuple) else (result,)
        if order.ndim == 1:
            self._permutations.add(order)
            self._provenance.descending.update(values * (keywords.get("descending") is True))

    def _permuted(self, result: TensorType, index: Any, source: Any) -> TensorType:
        """A write through a permutation leaves nothing of what was there, which is how one is inverted."""
        if not isinstance(index, TensorType) or not isinstance(source, TensorType):
            return result
        is_whole = index in self._permutations and equal_shapes(result.shape, index.shape) is True
        if not is_whole or source.dtype != result.dtype or self._provenance.is_overwritten([index, source]):
            return result
        permuted = replace(result, values=some_values(source))
        self._provenance.share([result, permuted])
        return permuted
