"""The whole command.

The best of nine runs of the process, with bytecode compiled, beside `python -c "import z3, lark"`.
"""

from benchmarks.measure import cost, python, timed

SMALL = [
    "small/unet_skip.shape",
    "small/window_roundtrip.shape",
    "small/detections_topk.shape",
    "bert_base.shape",
    "logs/resnet_classifier.log",
    "logs/chunked_attention.log",
]
LARGE = ["logs/swin_backbone.log", "swin_t.shape"]


def run():
    commands = {"floor": ("-c", "import z3, lark"), "`import shapesmt`": ("-c", "import shapesmt")}
    commands |= {f"`check corpus/{f}`": ("-m", "shapesmt", "check", f"corpus/{f}") for f in SMALL + LARGE}
    best = dict.fromkeys(commands, float("inf"))
    for _ in range(9):  # in turns, so that a slow spell of the machine falls on all alike
        for job, args in commands.items():
            took, done = timed(python, *args)
            assert done.returncode in (0, 1) and not done.stderr, done.stderr
            best[job] = min(best[job], took)
    floor = best.pop("floor")
    for job, took in best.items():
        yield cost(job, took, floor, at_most=3 if any(f"corpus/{f}" in job for f in SMALL) else None)
