"""From a log's text to Constraints: its Dims become dims, and its guards requirements."""

import re

from shapesmt.errors import ForeignFile, LimitError, Origin, SpecError
from shapesmt.frontends.logs import guards
from shapesmt.frontends.logs.copies import distinct, guard_texts, spelled, subjects_of
from shapesmt.frontends.logs.debug_output import SYMBOL, read_debug_output, resolve
from shapesmt.frontends.logs.diagnoses import read_diagnoses
from shapesmt.frontends.logs.dims import DimTable
from shapesmt.frontends.logs.fixes import read_fix
from shapesmt.frontends.logs.lines import Lines
from shapesmt.frontends.logs.records import Block, ExportLog, Guard, RawGuard
from shapesmt.frontends.logs.violations import read_violations
from shapesmt.smt import Deadline, OutOfTime
from shapesmt.spec.constraints import Constraints, Gap, Requirement


def read_log(text: str, file: str, deadline: Deadline) -> tuple[Constraints, ExportLog]:
    lines = Lines(text, file)
    errors, traces = read_violations(lines), read_debug_output(lines)
    log = ExportLog(diagnoses=read_diagnoses(lines), has_debug_output=any(t.created for t in traces))
    if not errors and not traces and not log.diagnoses:
        is_spec = re.search(r"^ *(dim \w.{0,200} in |tensor \w+ *:)", text[:100_000], re.MULTILINE)
        hint = "; a spec needs the suffix .shape" if is_spec else ""
        raise ForeignFile(f"no torch.export error and no guard was found in this log{hint}", Origin(file))
    log.export_failed = any(b.is_error for b in errors) or not all(d.at_run_time for d in log.diagnoses)
    assembly = _Assembly(Constraints(file, "log"), log, deadline)
    starts = [trace.block.origin.line for trace in traces]
    for trace, start, end in zip(traces, starts, [*starts[1:], len(lines) + 1], strict=False):
        own = [block for block in errors if start < block.origin.line < end and block.mentions]
        assembly.add(resolve(trace, own, export_failed=log.export_failed))
    for block in distinct(errors):
        assembly.add(block)
        if not block.is_error:
            reason = "this run-time check failed, so the program was called with a size outside these ranges"
            assembly.gap(reason, block.origin, only_bars_proof=True)
    # An error with items got as far as checking all of its guards. Any other one stopped short of that.
    for diagnosis in log.diagnoses:
        is_beside = any(block.is_error for block in errors) or diagnosis.at_run_time
        assembly.gap("this error does not say which sizes pass", diagnosis.origin, only_bars_proof=is_beside)
    crashes = (
        lines.containing("Traceback (most recent call last)") if not errors and not log.diagnoses else []
    )
    if crashes and crashes[-1] >= starts[0]:
        log.ends_in_other_error = True
        reason = "the run ended in an error that is not about guards; see its traceback"
        assembly.gap(reason, lines.origin(crashes[-1]), only_bars_proof=True)
    return assembly.finish(), log


class _Assembly:
    def __init__(self, constraints: Constraints, log: ExportLog, deadline: Deadline) -> None:
        self._constraints, self._log, self._deadline = constraints, log, deadline
        self._dims = DimTable()
        self._seen: dict[object, int] = {}
        self._has_time = True
        self._skipped_data = False

    def gap(self, reason: str, origin: Origin, *, only_bars_proof: bool = False) -> None:
        self._constraints.gaps.append(Gap(True, reason, origin, only_bars_proof=only_bars_proof))

    def add(self, block: Block) -> None:
        if not self._has_time:
            return
        texts = guard_texts(block)
        names = self._dims.add(block, texts)
        for raw, text in zip(block.guards, texts, strict=True):
            if block.symbols and any(s[0] != "s" and s not in names for s in SYMBOL.findall(text)):
                self._skipped_data = True
                continue
            try:
                self._deadline.remaining()
                condition = guards.condition_of(text, raw.origin, names)
            except LimitError:
                raise
            except SpecError as error:
                self.gap(
                    f"a guard is not understood ({error.cause.partition(';')[0]}): {text[:200]}", raw.origin
                )
            except OutOfTime as error:
                self.gap(f"{error} before this guard", raw.origin)
                self._has_time = False
                return
            else:
                if condition is not True or not _is_declared_relation(raw, block):
                    self._add_guard(Guard(condition, text, raw.origin, raw.code, raw.specializes))
        self._note_what_is_missing(block, {*names, *(spelled(m.subject) for m in block.mentions)})
        if block.fix:
            self._log.fix = read_fix(block, names)

    def _note_what_is_missing(self, block: Block, mentioned: set[str]) -> None:
        for piece, origin in block.unreadable:
            self.gap(f"an item is cut off, or in a wording that is not known: {piece[:200]}", origin)
        missing = [name for name in block.announced if spelled(name, subjects_of(block)) not in mentioned]
        if (missing or not block.guards) and block.is_error and not block.unreadable:
            about = f" about {', '.join(missing)}" if missing else ""
            self.gap(f"the log lacks this error's items{about}; it may be cut off", block.origin)

    def _add_guard(self, guard: Guard) -> None:
        """The debug output and the error state many guards twice, in different words."""
        known = self._log.guards
        identity = guard.text if isinstance(guard.condition, bool) else guard.condition
        earlier = known[self._seen[identity]] if identity in self._seen else None
        if earlier is None or (earlier.text != guard.text and earlier.code is None):
            self._seen[identity] = len(known)
            known.append(guard)
        elif guard.specializes:
            known[self._seen[identity]] = earlier._replace(text=guard.text, specializes=True)

    def finish(self) -> Constraints:
        constraints = self._constraints
        constraints.dims, self._log.sources = self._dims.declarations(), self._dims.sources
        constraints.requirements = [
            Requirement(g.condition, True, (f"the guard `{g.text}` is false",), g.origin, g.text)
            for g in self._log.guards
        ]
        constraints.notes = self._dims.notes
        if self._skipped_data:
            constraints.notes.append("guards on data-dependent values, such as u0, are left out")
        return constraints


def _is_declared_relation(guard: RawGuard, block: Block) -> bool:
    """Whether a guard only relates axes that share a Dim, which the debug output keeps apart."""
    meanings = [block.symbols.get(symbol, symbol) for symbol in set(SYMBOL.findall(guard.text))]
    return len(set(meanings)) < len(meanings) or any(meaning.startswith("(") for meaning in meanings)
