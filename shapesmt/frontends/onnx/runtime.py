"""Running a model in onnxruntime. It imports no other part of shapesmt, so a new process starts quickly."""

import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

# The data to try, by what a report calls it.
DATA = ("ones", "zeros", "random data", "negative numbers")
_MAX_MEMORY = 12 << 30
_CANNOT_RUN = re.compile(
    r"NOT_IMPLEMENTED|Unsupported model IR version|Current official support for domain"
    r"|is not a registered function/op|No Op registered for|bad_alloc|Failed to allocate|Unable to allocate"
)
_PREAMBLE = re.compile(r"^\[ONNXRuntimeError\] : \d+ : \w+ : |.*Status Message: ", re.DOTALL)
# The file, the line and the C++ signature that many of its messages begin with.
_CXX_PLACE = re.compile(
    r"\S+\.(?:cc|h|cpp):\d+ (?:[^(]*\((?:[^()]|\([^()]*\))*\)(?: const)?(?: \[with [^\]]*\])? |\w+ )"
)


class Runnable(NamedTuple):
    """A serialized model, with the folder of its external data, and zeros in the place of missing weights."""

    model: bytes
    folder: str
    missing: dict[str, tuple[tuple[int, ...], str]]


class Run(NamedTuple):
    outcome: Literal["runs", "fails", "impossible"]
    # onnxruntime's whole message, which names the node.
    error: str = ""
    outputs: Mapping[str, Any] = {}

    @property
    def cause(self) -> str:
        return " ".join(_CXX_PLACE.sub("", _PREAMBLE.sub("", self.error)).split())[:400]

    def blames(self, node: str) -> bool:
        return any(name in self.error for name in (f"Name:'{node}'", f"({node})", f"_{node}'"))


class Runner:
    """Its graph is not optimized, so that each node runs as it is written."""

    def __init__(self, runnable: Runnable) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        options.enable_mem_pattern = options.enable_mem_reuse = options.enable_cpu_mem_arena = False
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", runnable.folder
        )
        self._missing = runnable.missing
        self._session: Any
        try:
            self._session = onnxruntime.InferenceSession(runnable.model, options, ["CPUExecutionProvider"])
        except Exception as error:  # its errors share no base class
            self._session = _failed(error)

    def run(self, feeds: Mapping[str, Any]) -> Run:
        if isinstance(self._session, Run):
            return self._session
        try:
            weights = {name: np.zeros(*described) for name, described in self._missing.items()}
            results = self._session.run(None, {**feeds, **weights})
        except Exception as error:
            return _failed(error)
        return Run(
            "runs", outputs=dict(zip((o.name for o in self._session.get_outputs()), results, strict=True))
        )


def _failed(error: Exception) -> Run:
    is_impossible = isinstance(error, MemoryError | TypeError) or _CANNOT_RUN.search(str(error))
    return Run("impossible" if is_impossible else "fails", str(error))


class Feed(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    # The number of tensors, if the input is a sequence.
    length: int | None = None

    def filled(self, data: str) -> Any:
        rng = np.random.default_rng(0)
        if data == "random data":
            array = (
                rng.standard_normal(self.shape) * 4
                if "float" in self.dtype
                else rng.integers(0, 2, self.shape)
            )
        else:
            array = np.full(self.shape, {"ones": 1, "zeros": 0}.get(data, -1 if "float" in self.dtype else 0))
        array = (
            np.asarray(array).astype(str).astype(object)
            if self.dtype == "string"
            else np.asarray(array, self.dtype)
        )
        return array if self.length is None else [array] * self.length


class Trial(NamedTuple):
    """The data is tried in turn, until a run has the wanted outcome, at the named node if there is one."""

    feeds: dict[str, Feed]
    wanted: str
    node: str = ""
    varies_data: bool = True
    # Other nodes that may fail for the same cause. onnxruntime has its own order, and may get to one first.
    rivals: tuple[str, ...] = ()

    def is_met_by(self, run: Run) -> bool:
        return run.outcome == self.wanted and (not self.node or run.blames(self.node))


def run_trials(runnable: Runnable, trials: Sequence[Trial]) -> list[tuple[Run, str]]:
    """For a process of its own. Each run, with the shapes of its outputs, and the data that it took."""
    if sys.platform == "linux":
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_DATA)
        resource.setrlimit(resource.RLIMIT_DATA, (_MAX_MEMORY if most < 0 else min(most, _MAX_MEMORY), most))
    runner = Runner(runnable)
    return [_tried(runner, trial) for trial in trials]


def _tried(runner: Runner, trial: Trial) -> tuple[Run, str]:
    runs = []
    for data in DATA if trial.varies_data else DATA[:1]:
        try:
            run = runner.run({name: feed.filled(data) for name, feed in trial.feeds.items()})
        except (TypeError, ValueError, MemoryError) as error:
            run = Run("impossible", f"its inputs cannot be made: {error}")
        types = {
            name: (x.shape, x.dtype.name) for name, x in run.outputs.items() if isinstance(x, np.ndarray)
        }
        runs.append((run._replace(outputs=types), data))
        if trial.is_met_by(run):
            return runs[-1]
    stopped_early = [each for each in runs if any(map(each[0].blames, trial.rivals))]
    return [*stopped_early, *(each for each in runs if each[0].outcome == "runs"), *runs][0]
