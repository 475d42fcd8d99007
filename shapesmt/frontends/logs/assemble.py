"""From a log's text to Constraints: its Dims become dims, and its guards requirements."""

from __future__ import annotations

import re
from collections.abc import Mapping

from shapesmt.errors import LimitError, Origin, SpecError
from shapesmt.frontends.logs import debug_output, guards
from shapesmt.frontends.logs.diagnoses import read_diagnoses
from shapesmt.frontends.logs.fixes import read_fix
from shapesmt.frontends.logs.lines import Lines
from shapesmt.frontends.logs.records import Block, ExportLog, Guard, Mention, Range, RawGuard
from shapesmt.frontends.logs.sources import SOURCE, default_name, is_source, usable
from shapesmt.frontends.logs.violations import read_violations
from shapesmt.smt import Deadline, OutOfTime
from shapesmt.spec.constraints import Constraints, DimDeclaration, Extent, Gap, Requirement
from shapesmt.terms import MAX_SIZE, Int, Term, ceildiv, term_of, variable

MAX_BYTES = 512 << 20
UNPRINTED_MINIMUM = 2
_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*(?![\w(.])")
_WORDS = ("and", "or", "not", "if", "else", "True", "False", "oo", "int_oo")


def read_log(text: str, file: str, deadline: Deadline) -> tuple[Constraints, ExportLog]:
    lines = Lines(text, file)
    errors, traces = read_violations(lines), debug_output.read_debug_output(lines)
    log = ExportLog(diagnoses=read_diagnoses(lines), has_debug_output=any(trace.created for trace in traces))
    if not errors and not traces and not log.diagnoses:
        is_spec = re.search(r"^\s*(dim \w+.* in |tensor \w+ *:)", text[:100_000], re.MULTILINE)
        hint = "; a spec needs the suffix .shape" if is_spec else ""
        raise SpecError(f"no torch.export error and no guard was found in this log{hint}", Origin(file))
    log.export_failed = any(block.is_error for block in errors) or bool(log.diagnoses)
    assembly = _Assembly(Constraints(file, "log"), log, deadline)
    blocks = _distinct(errors)
    starts = [trace.block.origin.line for trace in traces]
    for trace, start, end in zip(traces, starts, [*starts[1:], len(lines) + 1], strict=False):
        ended_by = next((block for block in reversed(errors) if start < block.origin.line < end), None)
        assembly.add(debug_output.resolve(trace, ended_by))
    for block in blocks:
        assembly.add(block)
    return assembly.finish(blocks), log


def _subjects(block: Block) -> dict[str, str]:
    """What each source in the block is called."""
    return {mention.source: _spelled(mention.subject, {}) for mention in block.mentions if mention.source}


def _spelled(text: str, subjects: Mapping[str, str], otherwise: str | None = None) -> str:
    """The text with a name in place of each source."""

    def name(match: re.Match[str]) -> str:
        subject = subjects.get(match[0]) or otherwise or default_name(match[0])
        return subject if subject.isidentifier() else f"({subject})"

    return SOURCE.sub(name, text)


def _guard_text(guard: RawGuard, block: Block, subjects: Mapping[str, str]) -> str:
    text = guard.text
    if block.symbols:
        text = debug_output.SYMBOL.sub(lambda match: block.symbols.get(match[0], match[0]), text)
    # Such a guard has one symbol, whichever of its sources torch prints.
    unnamed = set(SOURCE.findall(text)) and {match[0] for match in SOURCE.finditer(text)} - set(subjects)
    subject = guard.subject and _spelled(guard.subject, {})
    is_alone = len({match[0] for match in SOURCE.finditer(text)}) == 1 and unnamed
    return _spelled(text, subjects, subject if is_alone and subject and subject.isidentifier() else None)


def _distinct(blocks: list[Block]) -> list[Block]:
    """Drops the copies of an error that wrappers print, also those that are cut short; the last one stays."""
    kept: list[tuple[Block, set[object]]] = []
    for block in sorted(
        blocks, key=lambda b: (len(b.guards), not b.unreadable, bool(b.fix), b.origin.line), reverse=True
    ):
        subjects = _subjects(block)
        content: set[object] = {_guard_text(guard, block, subjects) for guard in block.guards}
        content |= {(_spelled(m.subject, {}), m.range) for m in block.mentions}
        texts = [piece.rstrip(".") for piece, _ in block.unreadable]
        for other, known in kept:
            same_names = set(block.announced) <= set(other.announced) or "flat_args" in "".join(
                block.announced
            )
            is_copy = content <= known and len(texts) <= len(other.guards) + len(other.unreadable) - len(
                block.guards
            )
            if (is_copy and same_names) or (
                same_names and block.announced and "flat_args" in "".join(subjects) and not other.unreadable
            ):
                break
        else:
            kept.append((block, content))
    return sorted((block for block, _ in kept), key=lambda block: block.origin.line)


class _Assembly:
    def __init__(self, constraints: Constraints, log: ExportLog, deadline: Deadline) -> None:
        self._constraints, self._log, self._deadline = constraints, log, deadline
        self._ranges: dict[str, Range] = {}
        self._origins: dict[str, Origin] = {}
        self._names: dict[int, dict[str, Int]] = {}
        self._seen: dict[object, int] = {}
        self._skipped_data = False

    def _gap(self, reason: str, origin: Origin) -> None:
        self._constraints.gaps.append(Gap(True, reason, origin))

    def _root_range(self, mention: Mention, subject: str, origin: Origin) -> tuple[str, Range] | None:
        """A derived Dim, `a*root + b`, gives the range of its root."""
        roots = _NAME.findall(subject)
        if len(roots) != 1:
            return None
        size = guards.size_of(subject, origin, {roots[0]: term_of(variable("root"))})
        if not isinstance(size, Term) or size.nonlinear or size.depth > 1 or size.items[0][1] < 1:
            return None
        step, (low, high) = size.items[0][1], mention.range or (None, None)
        least = None if low is None else max(int(ceildiv(low - size.constant, step)), 1)  # type: ignore[arg-type]
        return roots[0], (
            least,
            None if high is None or high >= MAX_SIZE else max((high - size.constant) // step, 0),
        )

    def _declare(self, block: Block) -> dict[str, Int]:
        stated: dict[str, Range] = {}
        sources: dict[str, list[str]] = {}
        # A root's own range comes last, and so replaces one that was worked out from a derived Dim.
        for mention in sorted(block.mentions, key=lambda m: _spelled(m.subject, {}).isidentifier()):
            subject = _spelled(mention.subject, {})
            try:
                root = self._root_range(mention, subject, block.origin)
            except SpecError:
                root = None
            if root is not None and mention.range is not None:
                stated[root[0]] = root[1]
            source = mention.source or (mention.subject if is_source(mention.subject) else None)
            if root is not None and source:
                sources.setdefault(root[0], []).append(
                    source if subject == root[0] else f"{source} (as {subject})"
                )
        subjects = _subjects(block)
        texts = [
            *(_spelled(m.subject, {}) for m in block.mentions),
            *(_guard_text(g, block, subjects) for g in block.guards),
        ]
        names: dict[str, Int] = {}
        for name in dict.fromkeys(
            name for text in texts for name in _NAME.findall(text) if name not in _WORDS
        ):
            if not debug_output.SYMBOL.fullmatch(name) or not block.symbols or name in stated:
                own = self._dim(usable(name), stated.get(name), block.origin)
                names[name] = term_of(variable(own))
                known = self._log.sources.setdefault(own, [])
                known += [source for source in dict.fromkeys(sources.get(name, [])) if source not in known]
        return names

    def _dim(self, name: str, limits: Range | None, origin: Origin) -> str:
        """Two errors can use one name for different Dims. Their ranges tell them apart."""
        own, number = name, 1
        while limits is not None and own in self._ranges and not _compatible(self._ranges[own], limits):
            number += 1
            own = f"{name}_{number}"
        if number > 1 and own not in self._origins:
            self._constraints.notes.append(
                f"`{name}` has another range in the error on line {origin.line}, and is called `{own}` there"
            )
        if limits is not None:
            self._ranges.setdefault(own, limits)
        self._origins.setdefault(own, origin)
        return own

    def add(self, block: Block) -> None:
        names = self._names[id(block)] = self._declare(block)
        subjects = _subjects(block)
        for raw in block.guards:
            text = _guard_text(raw, block, subjects)
            if block.symbols and any(symbol not in names for symbol in debug_output.SYMBOL.findall(text)):
                self._skipped_data = True
                continue
            try:
                self._deadline.remaining()
                self._add_guard(
                    Guard(
                        guards.condition_of(text, raw.origin, names),
                        text,
                        raw.origin,
                        raw.code,
                        raw.specializes,
                    )
                )
            except LimitError:
                raise
            except SpecError as error:
                self._gap(f"a guard is not understood ({error.cause}): {text[:200]}", raw.origin)
            except OutOfTime as error:
                self._gap(f"{error} before this guard", raw.origin)
                return
        for piece, origin in block.unreadable:
            self._gap(f"an item is cut off, or in a wording that is not known: {piece[:200]}", origin)
        mentioned = {_spelled(m.subject, {}) for m in block.mentions} | set(names)
        missing = [name for name in block.announced if _spelled(name, subjects) not in mentioned]
        if (missing or not block.guards) and block.is_error and not block.unreadable:
            about = f" about {', '.join(missing)}" if missing else ""
            self._gap(f"the log lacks this error's items{about}; it may be cut off", block.origin)

    def _add_guard(self, guard: Guard) -> None:
        """The debug output and the error state many guards twice, in different words."""
        if (
            guard.condition is True
            and guard.code is not None
            and re.fullmatch(r"Eq\((\w+), \1\)", guard.text)
        ):
            return
        identity = guard.text if isinstance(guard.condition, bool) else guard.condition
        earlier = self._log.guards[self._seen[identity]] if identity in self._seen else None
        if earlier is None or (earlier.text != guard.text and earlier.code is None):
            self._seen[identity] = len(self._log.guards)
            self._log.guards.append(guard)
        else:
            self._log.guards[self._seen[identity]] = earlier._replace(
                specializes=earlier.specializes or guard.specializes
            )

    def finish(self, errors: list[Block]) -> Constraints:
        constraints, log = self._constraints, self._log
        for name, origin in self._origins.items():
            low, high = self._ranges.get(name, (None, None))
            low = UNPRINTED_MINIMUM if low is None else min(low, MAX_SIZE)
            extent = Extent(low, None if high is None or high >= MAX_SIZE else high)
            constraints.dims[name] = DimDeclaration(name, extent, origin, f"{name} in {extent}")
        for guard in log.guards:
            message = (f"the guard `{guard.text}` is false",)
            constraints.requirements.append(
                Requirement(guard.condition, True, message, guard.origin, guard.text)
            )
        for diagnosis in log.diagnoses:
            self._gap(
                "this error is not a guard on the input sizes, so it does not say which sizes pass",
                diagnosis.origin,
            )
        if self._skipped_data:
            constraints.notes.append("guards on data-dependent values, such as u0, are left out")
        if fixed := [block for block in errors if block.fix]:
            log.fix = read_fix(fixed[-1], self._names[id(fixed[-1])])
        return constraints


def _compatible(known: Range, new: Range) -> bool:
    """An error leaves out a minimum of 2 or less, which the debug output prints."""
    lows = {max(low or 0, UNPRINTED_MINIMUM) for low, _ in (known, new)}
    return len(lows) == 1 and known[1] == new[1]
