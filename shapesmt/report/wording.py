"""Wording that every rendering of a Report shares."""

from shapesmt.analysis.result import Finding, Replay
from shapesmt.frontends.python.sizes import dim_call
from shapesmt.report.page import place_text
from shapesmt.report.report import Report
from shapesmt.spec.constraints import Extent


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def sentence(text: str) -> str:
    """A first word that may be a name keeps its case."""
    is_word = text.partition(" ")[0] in ("a", "every", "it", "no", "only", "the", "there", "this")
    return (text[0].upper() + text[1:] if is_word else text).removesuffix(".") + "."


def range_text(name: str, low: int, high: int | None, step: int = 1) -> str:
    if low == high:
        return f"{name} = {low}"
    return (f"{name} >= {low}" if high is None else f"{name} in {low}..{high}") + f" step {step}" * (step > 1)


def declared_text(report: Report) -> str:
    return ", ".join(
        f"{name} in {dim.extent}" if dim.extent.values else range_text(name, dim.extent.min, dim.extent.max)
        for name, dim in report.dims.items()
    )


def redeclaration(report: Report) -> list[str]:
    """The declarations to write instead, in the language that the spec was written in."""
    wanted = report.result.redeclaration
    if report.torch_dims is not None:
        return report.torch_dims
    if wanted is None or report.language == "log":
        return []
    if report.language == "torch":  # an archive or a saved trace, whose inputs are not at hand
        lines = [f"{name} = {dim_call(name, extent)}" for name, extent in wanted.extents.items()]
        return lines + [f"# Check before each call that {wanted.assumption}"] * bool(wanted.assumption)
    if report.language == "onnx":  # a file has no ranges of its own
        options = [f"--dim {name}={extent}".replace(", ", ",") for name, extent in wanted.extents.items()]
        return options + [f'--assume "{wanted.assumption}"'] * bool(wanted.assumption)
    if report.language == "python":
        lines = [f"{name} = {dim_call(name, extent)}" for name, extent in wanted.extents.items()]
        return lines + [f"spec.assume({wanted.python_assumption})"] * bool(wanted.assumption)
    # A `dim` line is replaced whole, so the dims that share it are written again.
    changed = {report.dims[name].origin for name in wanted.extents}
    groups: dict[Extent, list[str]] = {}
    for name, dim in report.dims.items():
        if dim.origin in changed:
            groups.setdefault(wanted.extents.get(name, dim.extent), []).append(name)
    lines = [f"dim {', '.join(names)} in {extent}" for extent, names in groups.items()]
    return lines + [f"assume {wanted.assumption}"] * bool(wanted.assumption)


def replay_lines(finding: Finding) -> list[str]:
    replay = finding.replay
    if replay is None:
        return []
    caller = replay.origin if replay.outcome == "fails" else None
    lines = [f"called from {caller}: {caller.source.strip()}"] if caller else []
    return [*lines, _replay_text(replay, finding.message)]


def _replay_text(replay: Replay, message: str) -> str:
    """What the real model did at a finding's counterexample."""
    if replay.runtime == "onnxruntime":
        # It starts with the C++ condition that failed, which tells a user nothing.
        error = str(replay.error).partition(" was false. ")[2] or replay.error
        did = {"runs": "gives", "fails": "fails:"}.get(replay.outcome, "fails in another place:")
        return f"replayed{f' with {replay.data}' * bool(replay.data)}, onnxruntime {did} {error}"
    if replay.outcome == "fails":
        how = "replayed on meta tensors" if replay.on_meta else "replayed"
        how += f" with {replay.data}" * bool(replay.data)
        return (
            f"confirmed when {how}"
            if message.endswith(str(replay.error))
            else f"{how}, torch raises {replay.error}"
        )
    if replay.outcome == "fails-elsewhere":
        return f"replayed, the model fails at another place, {place_text(replay.origin)}: {replay.error}"
    if replay.outcome == "not-run":
        return "not replayed: a real run is too costly or impossible, and meta tensors do not get this far"
    return "not confirmed: replayed on meta tensors, which miss some faults, such as an index out of range"


def with_short_places(text: str) -> str:
    return " ".join(map(place_text, text.split(" ")))


def log_limits(report: Report) -> list[str]:
    """What a log cannot tell."""
    log = report.log
    if log is None or not log.guards:
        return []
    from shapesmt.frontends.logs.dims import UNPRINTED_MINIMUM

    limits = [
        "The verdict covers the logged guards only: not other branches, nor whether the model itself runs.",
        "torch may have more guards, so export again to confirm any Dims that are shown here.",
        f"A minimum that the log does not print is taken as {UNPRINTED_MINIMUM}; --dim sets the real range.",
    ]
    if not log.has_debug_output:
        limits.append(
            "Most guards over several dims, and each guard's source line, need TORCH_LOGS=+dynamic."
        )
    return limits
