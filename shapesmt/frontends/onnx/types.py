"""Giving tensors of one type one key, and joining the values that a node gives on its paths."""

from shapesmt.frontends.onnx.merging import form_of, merged
from shapesmt.frontends.onnx.values import Plain, Tensor, Value
from shapesmt.spec.constraints import Cases
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import Bool, any_of, both

# With more arms than this, a value takes the choice into its sizes, or later nodes would multiply them.
_MAX_ARMS = 8


class Types:
    def __init__(self) -> None:
        self._keys: dict[object, Cases[TensorType]] = {}

    def keyed[T](self, x: T) -> T:
        if isinstance(x, Tensor) and x.key is None:
            identity = x.shape, x.dtype, x.items, x.span
            if (key := self._keys.get(identity)) is None:
                key = self._keys[identity] = Cases(((True, TensorType(x.shape, x.dtype)),))
            x.key = key
        return x

    def joined(self, nested: list[tuple[Bool, Value]], is_partial: bool) -> Value:
        """One output of a node over all of its paths."""
        groups: dict[object, list[tuple[Bool, Plain]]] = {}
        for path, value in nested:
            inner: Cases[Plain] = value if isinstance(value, Cases) else Cases(((True, value),))
            is_partial |= inner.is_partial
            for condition, x in inner.arms:
                # Integers stay apart, so that what they hold is not lost.
                is_alike = isinstance(x, Tensor) and (x.items is not None or "float" in x.dtype)
                groups.setdefault(x.key if is_alike else x, []).append((both(path, condition), x))
        if len(groups) > _MAX_ARMS:
            every, groups = [arm for group in groups.values() for arm in group], {}
            for arm in every:
                groups.setdefault(form_of(arm[1]), []).append(arm)
        arms = [(any_of(path for path, _ in group), self._one_of(group)) for group in groups.values()]
        # Where no arm holds, a requirement has failed, so a lone arm can stand for those sizes too.
        return arms[0][1] if len(arms) == 1 and not is_partial else Cases(tuple(arms), is_partial)

    def _one_of(self, arms: list[tuple[Bool, Plain]]) -> Plain:
        first = arms[0][1]
        if isinstance(first, Tensor) and len(arms) > 1 and all(x.key is first.key for _, x in arms):
            if first.items is not None:
                return first
            if "float" in first.dtype:
                either_one = Tensor(first.shape, first.dtype, span=first.span)
                either_one.inputs = [x for _, x in arms]
                return self.keyed(either_one)
        one = merged(arms)
        assert one is not None
        return self.keyed(one)
