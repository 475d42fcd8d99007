"""The shapes to store in a copy of an ONNX model.

A file has no ranges, and onnxruntime computes with the shapes that it stores. So they must be right at every
size that runs, which includes 0 and the sizes that were not declared.
"""

from contextlib import suppress
from dataclasses import replace
from functools import cache

from shapesmt.analysis.failures import Failures
from shapesmt.analysis.region import Region
from shapesmt.analysis.shapes import tensor_shapes
from shapesmt.errors import LimitError, Origin, SpecError
from shapesmt.frontends.onnx.assemble import Followed, followed_again
from shapesmt.frontends.onnx.writing import write_model
from shapesmt.smt import OutOfTime, Solver, Undecided
from shapesmt.spec.builder import missing
from shapesmt.spec.constraints import Cases, Constraints, Extent
from shapesmt.spec.tensor import TensorType, equal_shapes
from shapesmt.terms import Bool, Facts, Int, implies, negate, same, term_of


def write_with_shapes(declared: Followed, file: str, solver: Solver) -> None:
    """A dim that is declared to have one size gets it in the inputs too, so that others are refused."""
    dims = {
        name: dim if dim.extent.min == dim.extent.max else replace(dim, extent=Extent(0))
        for name, dim in declared.constraints.dims.items()
    }
    followed = followed_again(declared, dims, solver.deadline)
    spec = replace(
        followed.constraints, requirements=followed.constraints.requirements[: followed.node_requirements]
    )
    try:
        shortened = cache(_Shortener(spec, solver).of)
        tensors = {name: shortened(value) for name, value in spec.tensors.items()}
        shapes = tensor_shapes(replace(spec, tensors=tensors), solver)
        solver.deadline.remaining()
    except OutOfTime as error:
        raise SpecError(
            f"{error} before the shapes were known, so nothing was written", Origin(file)
        ) from None
    write_model(followed, shapes, file)


class _Shortener:
    """Leaves out the cases for sizes of 0, where the model fails at those or they change nothing."""

    def __init__(self, spec: Constraints, solver: Solver) -> None:
        declared = Region(solver, spec.declared())
        certain = Failures(spec, declared, Facts(*spec.declared())).certain()
        self._working = declared.where(*dict.fromkeys(condition for _, condition in certain))
        positive = [term_of(dim.var) >= 1 for dim in spec.dims.values() if dim.extent.max is None]
        self._positive = Facts(*spec.declared(), *positive)
        self._size, self._holds = cache(self._size_of), cache(self._holds_if_working)

    def _holds_if_working(self, claim: Bool) -> bool:
        with suppress(Undecided):
            return self._working.implies(claim, quick=True)
        return False

    def _size_of(self, size: Int) -> Int:
        with suppress(LimitError):
            short = self._positive.simplify(size)
            if same(short, size) or self._holds(short == size):
                return short
        return size

    def of(self, value: Cases[TensorType]) -> Cases[TensorType]:
        if not self._holds(negate(missing(value))):
            return Cases((), is_partial=True)
        arms = [(path, replace(x, shape=tuple(map(self._size, x.shape)))) for path, x in value.arms]
        usual = [x for path, x in arms if self._positive.simplify(path) is not False]
        if len(usual) == 1 < len(arms):
            one = usual[0]
            alike = (
                implies(path, x.dtype == one.dtype and equal_shapes(x.shape, one.shape)) for path, x in arms
            )
            if all(map(self._holds, alike)):
                return Cases(((True, one),))
        return Cases(tuple(arm for arm in arms if arm[1] in usual or not self._holds(negate(arm[0]))))
