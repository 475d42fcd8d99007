"""Broadcasting and type promotion."""

from collections.abc import Sequence
from functools import reduce

from shapesmt.spec import dtypes
from shapesmt.spec.arithmetic import Scalar
from shapesmt.spec.tensor import Shape, TensorType
from shapesmt.spec.tracing import hazard, require
from shapesmt.terms import Bool, Formula, Int, Term, as_atom, both, either, negate, same, select, substitute

Operand = TensorType | Scalar | complex
_MISMATCH = "{op} cannot broadcast {} with {}: sizes {} and {} differ, and neither is 1"
_ACCIDENT = "{op} stretches an axis of size 1 to combine {} with {}"


def broadcast(*shapes: Shape) -> Shape:
    result = shapes[0]
    for shape in shapes[1:]:
        rank = max(len(result), len(shape))
        pairs = zip(with_rank(result, rank), with_rank(shape, rank), strict=True)
        result = tuple([_broadcast_size(a, b, result, shape) for a, b in pairs])
    return result


def with_rank(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def _broadcast_size(a: Int, b: Int, left: Shape, right: Shape) -> Int:
    if same(a, b) or same(b, 1):
        return a
    if same(a, 1):
        return b
    require(either(a == b, a == 1, b == 1), _MISMATCH, left, right, a, b)
    hazard(a != b, _ACCIDENT, left, right)
    if isinstance(a, int) or _is_one_with(b, a):
        return a
    return b if isinstance(b, int) or _is_one_with(a, b) else select(a == 1, b, a)


def _is_one_with(size: Int, other: Term) -> bool:
    """Whether `size` is 1 whenever `other` is, as min(n, 512) is with n. Then `other` is never stretched."""
    atom = as_atom(other)
    return atom is not None and same(substitute(size, {atom: 1}), 1)


def broadcast_into(shape: Shape, target: Shape, name: str, *, unless: Bool = False) -> None:
    """The target itself cannot be stretched."""
    mismatch = ("{op} cannot broadcast {} of shape {} to {}", name, shape, target)
    require(either(len(shape) <= len(target), unless), *mismatch)
    for size, wanted in zip(reversed(shape), reversed(target), strict=False):
        if not same(size, wanted) and not same(size, 1):
            require(either(size == wanted, size == 1, unless), *mismatch)
            hazard(both(size == 1, negate(size == wanted)), _ACCIDENT, shape, target)


def result_dtype(operands: Sequence[Operand]) -> str:
    """0-dim tensors, and then Python scalars, count only if they are of a higher kind than the rest."""
    tiers: tuple[list[str], ...] = ([], [], [])
    for operand in operands:
        if isinstance(operand, TensorType):
            tiers[operand.ndim == 0].append(operand.dtype)
        elif isinstance(operand, bool | Formula):
            tiers[2].append("bool")
        else:
            kind = "complex64" if isinstance(operand, complex) else dtypes.DEFAULT
            tiers[2].append("int64" if isinstance(operand, int | Term) else kind)
    return reduce(_outranked, [dtypes.promote_all(tier) for tier in reversed(tiers) if tier])


def _outranked(weak: str, strong: str) -> str:
    if dtypes.category(weak) <= dtypes.category(strong):
        return strong
    return dtypes.complex_of(strong) if strong in dtypes.FLOATS else weak
