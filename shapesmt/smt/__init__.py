"""Deciding formulas. Only this layer knows about Z3."""

from shapesmt.smt.budget import Deadline, OutOfTime, Undecided
from shapesmt.smt.smtlib import Script
from shapesmt.smt.solver import Solution, Solver

__all__ = ["Deadline", "OutOfTime", "Script", "Solution", "Solver", "Undecided"]
