"""`python -m tests.onnx_layers [--seeds N] [OP ...]` prints a tally for each op, and each disagreement."""

import argparse
import gc
import multiprocessing
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from .agreement import compared, described
from .nodes import MAKERS


def _outcomes(op, seeds, is_damaged):
    """Each seed's tally and disagreements. They come from another process, since onnxruntime may crash."""
    context, seeds = multiprocessing.get_context("fork"), list(seeds)

    def work(writer):
        for seed in seeds:
            writer.send(compared(op, seed, is_damaged, on_point=writer.send))

    while seeds:
        reader, writer = context.Pipe(duplex=False)
        child, message = context.Process(target=work, args=(writer,)), None
        child.start()
        writer.close()
        while seeds:
            if not reader.poll(20):
                child.kill()
            try:
                message = reader.recv()
            except EOFError:
                child.join()
                yield seeds.pop(0), Counter(), [f"at {message}: the process ended with code {child.exitcode}"]
                break
            if isinstance(message, tuple):
                yield seeds.pop(0), *message
                message = None
        child.join()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", default=sorted(MAKERS))
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--show", type=int, default=3, help="how many disagreeing models to show for each op")
    parser.add_argument("--damaged", action="store_true", help="make an attribute or an input invalid")
    options, everything = parser.parse_args(), Counter()
    compared("MatMul", 0)  # so that each child starts with everything imported
    gc.freeze()
    for op in options.ops:
        tally = Counter()
        for seed, counts, wrong in _outcomes(
            op, range(options.first, options.first + options.seeds), options.damaged
        ):
            tally += counts + Counter(wrong=bool(wrong))
            if wrong and tally["wrong"] <= options.show:
                print(
                    f"  {described(op, seed, options.damaged)}",
                    *(f"    {line[:260]}" for line in wrong[:2]),
                    sep="\n",
                )
        print(op, dict(tally), flush=True)
        everything += tally
    print("all", dict(everything))
    return bool(everything["wrong"])


sys.exit(main())
