"""Nonlinear proofs.

All are model-written, and most have unbounded dims. shapesmt reads each file and gives all five answers.
Plain Z3 gets the formulas as they are written, and 10 s for the verdict alone. torch's
`statically_known_true` gets the ranges and assumptions through `torch._check`; it can prove a claim, but not
refute one.
"""

import ast
import re
from functools import reduce

import z3
from torch import _check, sym_max, sym_min
from torch.fx.experimental.symbolic_shapes import ShapeEnv, statically_known_true

import shapesmt
from benchmarks.measure import ROOT, Figure, seconds, speedup, timed

Z3_SECONDS = 10
BASIC = """area_residue ceil_blocks clamped_window divisor_carries flatten_patches grouped_heads
    halves_multiply heads_merge nested_halving relative_shift shuffle_volume token_budget unpadded_windows
    window_roundtrip"""
SUITES = {
    "proofs in `corpus/small/`": [ROOT / "corpus/small" / f"{name}.shape" for name in BASIC.split()],
    "from real models, in `corpus/proofs/`": sorted((ROOT / "corpus/proofs").glob("*.shape")),
}


class Connectives(ast.NodeTransformer):
    """Symbolic booleans take `&` and `|`, not `and` and `or`."""

    def visit_BoolOp(self, node):
        op = ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr()
        return reduce(lambda a, b: ast.BinOp(a, op, b), map(self.visit, node.values))


def formulas(text, new_size, scope):
    """What a file of plain arithmetic declares and what it claims, in a peer's own symbols."""

    def value(source):
        tree = ast.fix_missing_locations(Connectives().visit(ast.parse(source, mode="eval")))
        return eval(compile(tree, "<claim>", "eval"), scope)

    declared, claims = [], []
    for word, rest in re.findall(r"(?m)^(\w+) (.*)", text):
        if word == "dim":
            names, low, high = re.fullmatch(r"(.*) in (\d+)\.\.(\d*)", rest).groups()
            for name in names.split(", "):
                size = scope[name] = new_size(name)
                declared += [size >= int(low), *([size <= int(high)] if high else [])]
        elif word in ("assume", "assert"):
            (declared if word == "assume" else claims).append(value(rest))
        else:
            scope[word] = value(rest.removeprefix("= "))
    return declared, claims


def plain_z3(text):
    """Every divisor in these files is positive, where Z3's `/` is Python's `//`."""
    choices = {"min": lambda a, b: z3.If(a <= b, a, b), "max": lambda a, b: z3.If(a >= b, a, b)}
    declared, claims = formulas(text.replace("//", "/"), z3.Int, choices)
    solver = z3.Solver()
    solver.set(timeout=Z3_SECONDS * 1000)
    solver.add(*declared, z3.Not(z3.And(claims)))
    return {"sat": "refuted", "unsat": "proved"}.get(str(solver.check()))


def torch_static(text):
    sizes = ShapeEnv()
    scope = {"min": sym_min, "max": sym_max}
    declared, claims = formulas(text, lambda name: sizes.create_unbacked_symint(), scope)
    for condition in declared:
        _check(condition)
    return "proved" if all(map(statically_known_true, claims)) else None


def ours(text):
    report = shapesmt.Spec.from_text(text).check()
    return None if report.result.undecided else report.verdict


def score(decide, texts):
    """The total time, and how many were decided."""
    total = decided = 0
    for text in texts:
        took, verdict = timed(decide, text)
        assert verdict in (None, re.search(r"# expect verdict: (\w+)", text)[1]), text
        total, decided = total + took, decided + bool(verdict)
    return total, decided


def run():
    for decide in (ours, plain_z3, torch_static):
        decide("dim a, b in 1..\nassume a <= b\nassert a * a <= a * b\n")  # each imports what it needs
    our_total = z3_total = 0
    for name, paths in SUITES.items():
        texts = [path.read_text() for path in paths]
        scores = [score(decide, texts) for decide in (ours, plain_z3, torch_static)]
        mine, by_z3, by_torch = (f"{decided} in {seconds(took)}" for took, decided in scores)
        peers = f"Z3 {by_z3}; torch {by_torch}"
        yield Figure(
            f"Decided, of the {len(texts)} {name}", mine, peers, "", "all", scores[0][1] == len(texts)
        )
        our_total, z3_total = our_total + scores[0][0], z3_total + scores[1][0]
    yield speedup("Total time", our_total, z3_total, at_least=10, peer_name="Z3")
