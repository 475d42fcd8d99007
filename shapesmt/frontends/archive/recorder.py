"""The builder of an archive's Constraints."""

from dataclasses import replace

from shapesmt.frontends.promises import DATA_PROMISE, NO_DATA_FOUND, Promises, depends_on_data
from shapesmt.smt import Deadline, Solver
from shapesmt.spec.builder import Builder
from shapesmt.spec.constraints import Constraints, DimDeclaration, Extent, Message
from shapesmt.terms import Bool, Term, Var, both, implies, negate


class Recorder(Builder):
    def __init__(self, constraints: Constraints, deadline: Deadline) -> None:
        super().__init__(constraints, deadline.remaining)
        self._promises = Promises(constraints, Solver(deadline))
        # The path of the submodule that the running node belongs to.
        self.module = ""
        # The outcomes that are values read from the caller's own data.
        self.callers_data: set[Var] = set()

    def declare(self, dim: DimDeclaration) -> Term:
        """Size 1 is followed wherever torch lets it in, so that a note can say how it fails."""
        size = super().declare(replace(dim, extent=Extent(1, dim.extent.max)) if dim.admits_zero else dim)
        self.constraints.dims[dim.name] = dim
        return size

    def require(self, demand: Bool, message: Message) -> None:
        requirements, count = self.constraints.requirements, len(self.constraints.requirements)
        try:
            super().require(demand, message)
        finally:
            if self.module and len(requirements) > count:
                requirements[-1] = replace(requirements[-1], module=self.module)

    def guard(self, demand: Bool, message: Message) -> None:
        """A check before the graph runs. Paths that only sizes which fail it would take need no following."""
        self.require(demand, message)
        self._learn(demand)

    def promise(self, condition: Bool, message: Message) -> None:
        """The caller's data is taken to pass this check; unless, at some size, no data can."""
        if not depends_on_data(condition):
            self.require(condition, message)
            return
        possible, is_exact = self._promises.add(condition, self.path)
        if is_exact:
            self.require(possible, (*message, ", whatever the data"))
        else:
            self.gap(negate(possible), NO_DATA_FOUND, "later")
        assumed = implies(both(self.path, possible), condition)
        if assumed is not True and self._is_new("promise", assumed):
            self.assume(assumed)
            if self._is_new("note on promises"):
                self.constraints.notes.append(DATA_PROMISE.format(self.origin))
