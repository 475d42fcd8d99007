"""The calls into Z3."""

import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from shapesmt.smt.budget import Deadline, Undecided
from shapesmt.smt.smtlib import Script
from shapesmt.terms import Atom, Bool, Evaluator, Var, all_of, implies, term_of, variables_of, walk
from shapesmt.terms.nodes import INEXACT

_REFINEMENTS = 24


class Backend:
    """One Z3 context for one check: contexts are not thread-safe, and old terms would sway the search."""

    def __init__(self, deadline: Deadline) -> None:
        self._deadline = deadline

    @cached_property
    def _context(self) -> Any:
        import z3

        context = z3.Context()
        # The garbage collector can free this context's objects in another thread, while it is in use here.
        z3.Z3_enable_concurrent_dec_ref(context.ref())
        return context

    def solve(
        self, formulas: Sequence[Bool], work: int, *, preprocess: bool = False
    ) -> dict[Var, int] | None:
        """A point where all formulas hold, or None if there is none. `work` is Z3's resource limit."""
        script = Script()
        script.add(formulas)
        for _ in range(_REFINEMENTS):
            point = self._check(script, work, preprocess)
            if point is None:
                return None
            value = Evaluator(point)
            if all(map(value, formulas)):
                return point
            # The model leans on an approximation: teach Z3 the true values at this point.
            for node in walk(formulas):
                if isinstance(node, Atom) and node.op in INEXACT:
                    here = all_of(term_of(v) == point[v] for v in variables_of(node))
                    script.add([implies(here, term_of(node) == value(node))])
        raise Undecided("float rounding or a power decides this, over too many sizes to try each")

    def _check(self, script: Script, work: int, preprocess: bool) -> dict[Var, int] | None:
        import z3

        solver = z3.Solver(ctx=self._context) if preprocess else z3.SimpleSolver(ctx=self._context)
        milliseconds = min(int(self._deadline.remaining() * 1000) + 1, 2**31)
        # Z3's own SIGINT handler would swallow Ctrl-C, and report it just as it does a spent limit.
        solver.set(rlimit=work, timeout=milliseconds, ctrl_c=False)
        solver.from_string(str(script))
        answer = self._interruptibly(solver.check)
        if answer == z3.unsat:
            return None
        if answer == z3.sat:
            model = solver.model()
            found = {symbol.name(): symbol for symbol in model.decls()}
            return {v: model[found[s]].as_long() if s in found else 0 for v, s in script.symbols.items()}
        self._deadline.remaining()
        raise Undecided("the arithmetic is too hard for the solver")

    def _interruptibly(self, check: Callable[[], object]) -> object:
        """Python handles signals only in the main thread, and not while that is inside Z3."""
        if threading.current_thread() is not threading.main_thread():
            return check()
        answers: list[object] = []
        done = threading.Event()

        def work() -> None:
            try:
                answers.append(check())
            finally:
                done.set()

        threading.Thread(target=work, daemon=True).start()
        try:
            done.wait()
        except BaseException:
            while not done.wait(0.01):
                self._context.interrupt()
            raise
        return answers[0] if answers else None
