"""`python -m tests.dtype_sweep`: the long comparison with onnx's type checker. Exits 1 on any difference."""

import random
import sys
from collections import Counter

from shapesmt import deduce_dtypes

from .cases import call_of, node_tests, torch_lib_functions
from .oracle import compare
from .random_graphs import random_models


def _sweep(title, cases, most):
    """Each case is a name, what to deduce from, and the model for onnx."""
    totals = Counter()
    for name, source, model in cases:
        report = deduce_dtypes(source)
        counts, wrong = compare(model, report, most)
        totals.update({report.verdict: 1, **counts, "differences": len(wrong)})
        for difference in wrong[:3]:
            print(f"{name}: {difference}")
    print(f"{title}: {', '.join(f'{count:,} {what}' for what, count in sorted(totals.items()))}", flush=True)
    return totals["differences"]


differences = [
    _sweep("torch_lib", ((name, f, call_of(f)) for name, f in torch_lib_functions().items()), 40_000),
    _sweep("node tests", ((name, model, model) for name, model in node_tests()), 40),
    _sweep("random graphs", ((seed, *random_models(random.Random(seed))) for seed in range(1000)), 100),
]
sys.exit(any(differences))
