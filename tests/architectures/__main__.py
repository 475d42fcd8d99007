"""python -m tests.architectures [NAME...]: transformers' models, checked and held against eager runs."""

import argparse
import sys
from collections import Counter

import transformers

import shapesmt
from tests.architectures.catalog import CATALOG, build
from tests.eager_oracle import disagreements, telling_points


def sweep(name, timeout):
    model, kwargs, dynamic_shapes = build(name)
    spec = shapesmt.from_torch(model, (), kwargs, dynamic_shapes=dynamic_shapes, timeout=timeout)
    report = spec.check(timeout=timeout)
    points = telling_points(spec, report)
    faults = list(disagreements(spec, report, points))
    outcome = "wrong" if faults else "undecided" if report.valid is None else "right"
    print(f"{name:30} {outcome:9} {report.verdict:8} {len(points):3} runs  {report.valid or ''}")
    for line in [*faults, *(f"{r.origin or 'note'}: {r.text}" for r in report.result.undecided)][:3]:
        print(f"    {line}")
    sys.stdout.flush()
    return outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(CATALOG)}")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for each trace and each check")
    options = parser.parse_args()
    if strangers := [name for name in options.names if name not in CATALOG]:
        parser.error(f"no such architecture: {', '.join(strangers)}; --help lists them")
    transformers.logging.set_verbosity_error()
    totals = Counter(sweep(name, options.timeout) for name in options.names or CATALOG)
    print(", ".join(f"{totals[outcome]} {outcome}" for outcome in ("right", "undecided", "wrong")))
    return int(totals["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
