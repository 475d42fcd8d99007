"""The trials of one entry. They run in a process of their own, because a kernel may crash."""

import multiprocessing
import os
import random
import resource
import signal
import traceback
import warnings
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

import torch

from shapesmt.rules.registry import METHOD, overloads
from shapesmt.spec.dtypes import QUANTIZED, RARE

from .agreement import disagreement
from .entries import VALID_DATA
from .prediction import Prediction, Symbolic, Untranslatable, signature_for, translated
from .samples import is_ordinary, name_of, refilled
from .variations import varied

_MAX_ELEMENTS, _MAX_CRASHES, _SECONDS_FOR_A_KERNEL = 200_000, 60, 20
# Their samples must not be wrong, but do not count towards coverage.
_RARE = set(RARE) - set(QUANTIZED)


@dataclass
class Score:
    """`counts` is by (stage, outcome). An outcome is "works", "fails", "unknown" or "wrong"."""

    counts: Counter = field(default_factory=Counter)
    wrong: list = field(default_factory=list)
    reasons: Counter = field(default_factory=Counter)

    def decided(self, stage):
        total = sum(count for (kind, _), count in self.counts.items() if kind == stage)
        return 1 - self.counts[stage, "unknown"] / total if total else 1

    @property
    def is_covered(self):
        accepts_some = self.counts["sample", "works"] > 0
        return (
            accepts_some
            and not self.wrong
            and self.decided("sample") >= 0.9
            and self.decided("symbolic") >= 0.75
        )


def _some(items, count, rng):
    items = list(items)
    return items if len(items) <= count else rng.sample(items, count)


def _quietly(generate, *args):
    """Some generators need a GPU."""
    with suppress(Exception):
        return list(generate(*args))
    return []


def _concrete(entry, stage, call, computed=False):
    def predict():
        return Prediction().run(entry.rule, call.map(lambda leaf: translated(leaf, computed=computed)))

    return stage, call, predict, [], computed


def _trials(entry, seed, effort):
    """(stage, call, a function that predicts, the dims' values, whether integer data is part of the type)."""
    rng = random.Random(f"{seed} {entry.label}")
    torch.manual_seed(rng.getrandbits(32))
    main, *others = entry.dtypes or [torch.float32]
    samples = _quietly(entry.samples, main)
    chosen = _some(samples, round(2000 * effort**2) + 5, rng)
    for dtype in _some(others, round(20 * effort), rng):
        chosen += _some(_quietly(entry.samples, dtype), round(6 * effort) + 1, rng)
    errors = _some(_quietly(entry.errors), round(200 * effort) + 1, rng)
    common = []
    for call in chosen:
        is_rare = any(name_of(getattr(leaf, "dtype", leaf)) in _RARE for leaf in call.leaves())
        yield _concrete(entry, "rare" if is_rare else "sample", call)
        common += [call] * (not is_rare)
    for call in errors:
        yield _concrete(entry, "error", call, computed=True)
    usable = []
    for call in common:
        with suppress(Untranslatable):
            if sum(x.numel() for x in call.tensors()) <= _MAX_ELEMENTS // 10:
                usable.append((call, signature_for(entry.rule, call.map(translated))))
    for _ in range(round(300 * effort) if usable else 0):
        call, signature = rng.choice(usable)
        if variant := varied(call, rng, signature if entry.has_keywords else None):
            yield _concrete(entry, "varied", *variant)
    resizable = [call for call, _ in usable if not any(x.is_quantized for x in call.tensors())]
    for _ in range(round(8 * effort) + 1 if resizable else 0):
        symbolic = Symbolic(entry.rule, rng.choice(resizable), rng)
        for sizes, call in islice(symbolic.points(), 16):
            yield "symbolic", call, lambda s=symbolic: s.prediction, sizes, False


class _Runner:
    def __init__(self, entry, pipe, crashed):
        self._entry, self._pipe, self._crashed = entry, pipe, crashed

    def _real(self, number, attempt, call, computed):
        """(result or exception, the tensors that went in)."""
        if (number, attempt) in self._crashed:
            return RuntimeError("the kernel crashes or hangs"), []
        with torch.random.fork_rng():
            call = call.map_tensors(lambda x: refilled(x, attempt, keep_integers=computed))
            if attempt and not computed and self._entry.rule in VALID_DATA:
                call = VALID_DATA[self._entry.rule](call)
            self._pipe.send((number, attempt))
            signal.alarm(_SECONDS_FOR_A_KERNEL)
            try:
                return self._entry.oracle(*call.args, **call.kwargs), call.tensors()
            except Exception as error:
                return error, []
            finally:
                signal.alarm(0)

    def judge(self, number, call, predict, sizes, computed):
        try:
            prediction = predict()
        except Untranslatable as error:
            return "unknown", f"an argument is {error}"
        verdict, why = prediction.verdict(sizes)
        if verdict == "unknown" or any(
            is_ordinary(x) and x.numel() > _MAX_ELEMENTS * 50 for x in call.tensors()
        ):
            return "unknown", why
        for attempt in range({"works": 4, "fails": 2, "unsure": 1}[verdict]):
            actual, inputs = self._real(number, attempt, call, computed)
            if isinstance(actual, Exception):
                error = actual
            elif verdict == "fails" and not prediction.passes_with_some_data(sizes):
                return "wrong", f"torch accepts it, but we say: {why}"
            elif problem := disagreement(prediction, sizes, actual, inputs):
                return "wrong", problem
            else:
                return verdict.replace("unsure", "unknown"), why
        if verdict == "works":
            return "wrong", f"we accept it, but torch says: {' '.join(str(error).split())[:200]}"
        return verdict.replace("unsure", "unknown"), why


def _child(entry, seed, effort, first, crashed, pipe):
    warnings.simplefilter("ignore")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # LAPACK prints its complaints
    os.dup2(1, 2)
    resource.setrlimit(resource.RLIMIT_AS, (12 << 30, 12 << 30))
    runner = _Runner(entry, pipe, crashed)
    number = first
    try:
        for number, (stage, call, *trial) in islice(enumerate(_trials(entry, seed, effort)), first, None):
            try:
                outcome, why = runner.judge(number, call, *trial)
            except Exception:
                outcome, why = "wrong", _last_frames()
            note = " with computed integers" * trial[-1]
            pipe.send((stage, outcome, why, f"({call}){note}" if outcome == "wrong" else ""))
    except Exception:
        pipe.send(("symbolic", "wrong", _last_frames(), ""))
    pipe.send(None)


def _last_frames():
    return " ".join(traceback.format_exc(limit=-2).split()[4:])[-420:]


def score(entry, seed, effort):
    result, crashed, done = Score(), set(), 0
    if not overloads(entry.rule.removeprefix(METHOD), method=entry.rule.startswith(METHOD)):
        result.reasons[f"there is no rule for {entry.rule}"] += 1
        return result
    context = multiprocessing.get_context("fork")
    for _ in range(_MAX_CRASHES):
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(target=_child, args=(entry, seed, effort, done, crashed, sender))
        child.start()
        sender.close()
        with suppress(EOFError):
            while (message := receiver.recv()) is not None:
                if len(message) == 2:
                    running = message
                    continue
                stage, outcome, why, call = message
                done += 1
                result.counts[stage, outcome] += 1
                if outcome == "wrong":
                    result.wrong.append((stage, call, why))
                elif outcome == "unknown" and stage in ("sample", "symbolic"):
                    result.reasons[why] += 1
            child.join()
            return result
        child.join()
        crashed.add(running)
    result.wrong.append(("varied", "", f"torch crashed {_MAX_CRASHES} times; make such calls `unknown`"))
    return result
