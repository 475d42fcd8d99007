"""Reading the output of TORCH_LOGS=+dynamic, and draft_export's report."""

import re

from shapesmt.frontends.logs.lines import Lines
from shapesmt.frontends.logs.records import Block, Mention, Range, RawGuard
from shapesmt.frontends.logs.sources import is_source

SYMBOL = re.compile(r"\b[suiz]f?\d+\b")
_CREATED = re.compile(r"create_symbol (s\d+) = -?\d+ for (\S+)(?: \[(-?\w+), (\w+)\])?")
_TRACKED = re.compile(r"track_symint (\S+) (.+?) (None|\w+Constraint\(.*)$")
_DECLARED = re.compile(r"StrictMinMax.*?(?:VR\[|lower=)(-?\w+), (?:upper=)?(\w+)")
_ADDED = re.compile(
    r"\b(?:eval|runtime_assert)(?: \(forcing_spec\))? (.+?) \[guard added\]"
    r"(?: at)? ?(.*?)(?:, for more info.*)?$"
)
# torch's own check of the example against the Dims adds guards too.
_NOT_THE_MODELS = ("[guard suppressed]", "in produce_guards_and_solve_constraints")
_DRAFT = re.compile(r"this guard was added: (.+?), where \{(.*)\}")


def _range(low: str | None, high: str | None) -> Range:
    least, most = (int(end) if end and end.isdecimal() and len(end) < 40 else None for end in (low, high))
    return least, most


def _place(text: str) -> str | None:
    """The user's own frame comes first, where torch knows it."""
    match = re.search(r"\S+:\d+ in [^\s)]+", text.rpartition("  # ")[2])
    return match[0].lstrip("(") if match else None


class Trace:
    """What one export logged about its symbols."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self.created: dict[str, Range] = {}
        self.declared: dict[str, Range] = {}
        # The expression that each source came to be, after torch applied the equalities that it found.
        self.tracked: dict[str, str] = {}


def read_debug_output(lines: Lines) -> list[Trace]:
    traces: list[Trace] = []
    needles = ("create_env", "create_symbol s", "track_symint ", "[guard added]", "this guard was added: ")
    for index in lines.containing(*needles):
        line, origin = lines[index], lines.origin(index)
        created, draft = _CREATED.search(line), _DRAFT.search(line)
        if (
            not traces
            or line.endswith("create_env")
            or draft
            or (created and created[1] in traces[-1].block.symbols)
        ):
            traces.append(Trace(Block(origin, is_error=False)))
        trace = traces[-1]
        if created and (is_source(created[2]) or created[2].isidentifier()):  # or the root of a derived Dim
            trace.block.symbols[created[1]] = created[2]
            trace.created[created[2]] = _range(created[3], created[4])
        elif (tracked := _TRACKED.search(line)) and ".size()" in tracked[1] and is_source(tracked[1]):
            trace.tracked[tracked[1]] = tracked[2]
            if declared := _DECLARED.match(tracked[3]):
                low, high = _range(declared[1], declared[2])
                trace.declared[tracked[1]] = max(low or 0, 1), high
        elif (added := _ADDED.search(line)) and not any(words in line for words in _NOT_THE_MODELS):
            trace.block.guards.append(RawGuard(added[1], origin, code=_place(added[2])))
        elif draft:
            symbols = re.findall(r"""'(s\d+)': ["'](.+?\])["']""", draft[2])
            trace.block.symbols |= {symbol: source for symbol, source in symbols if is_source(source)}
            trace.block.guards.append(RawGuard(draft[1], origin))
    # pytest prints the debug output once more, after the error.
    first: dict[object, Trace] = {}
    for trace in traces:
        content = (
            *trace.block.symbols.items(),
            *trace.created.items(),
            *(g.text for g in trace.block.guards),
        )
        if trace.block.symbols:
            first.setdefault((content, *trace.declared.items()), trace)
    return list(first.values())


def _infer_tracking(trace: Trace) -> None:
    """For an export that stopped, or a log level that ends, before torch lists the declared ranges."""
    symbols = trace.block.symbols
    trace.declared = dict(trace.created)
    trace.tracked = {source: symbol for symbol, source in symbols.items()}
    for guard in trace.block.guards:
        if (pair := re.fullmatch(r"Eq\((s\d+), (s\d+)\)", guard.text)) and set(pair.groups()) <= set(symbols):
            kept, merged = (trace.tracked[symbols[symbol]] for symbol in pair.groups())
            trace.tracked = {source: kept if s == merged else s for source, s in trace.tracked.items()}


def _specialized_names(trace: Trace, errors: list[Block]) -> dict[str, str]:
    """An item about a Dim that became constant gives no source, but they come in the order of their axes."""
    items = [m for error in errors[-1:] for m in error.mentions if m.constant and not m.source]
    axes = [
        source for source, value in trace.tracked.items() if source in trace.declared and value.isdecimal()
    ]
    named = [m for m in items if m.subject.isidentifier()]
    is_aligned = [m.constant for m in named] == [trace.tracked[source] for source in axes]
    return {source: m.subject for source, m in zip(axes, named, strict=True)} if is_aligned else {}


def resolve(trace: Trace, errors: list[Block], *, export_failed: bool) -> Block:
    """The trace in terms of the Dims that the user declared, with the names from the error that ended it.

    torch gives each axis a symbol of its own, even if they share a Dim. If it found two named axes to be
    related and did not complain, then they were declared so.
    """
    if export_failed and not trace.tracked:
        _infer_tracking(trace)
    block, own = trace.block, dict(trace.block.symbols)
    mentions = [mention for error in errors for mention in error.mentions]
    names = _specialized_names(trace, errors) | {m.source: m.subject for m in mentions if m.source}
    agreed = set(trace.declared) - {mention.source for mention in mentions if mention.is_unrelated}
    groups: dict[object, list[str]] = {}
    for source, expression in trace.tracked.items():
        if source in agreed and expression in own:
            groups.setdefault((expression, trace.declared[source]), []).append(source)
    leaders = {
        source: next((named for named in group if named in names), group[0])
        for group in groups.values()
        for source in group
    }
    derived: dict[str, str] = {}
    for symbol, source in own.items():
        leader, expression = leaders.get(source, source), trace.tracked.get(source, symbol)
        block.symbols[symbol] = names.get(leader, leader)
        if source in agreed and expression not in own and set(SYMBOL.findall(expression)) - {symbol}:
            derived[symbol] = expression
        else:
            limits = trace.declared.get(source) or trace.created.get(source)
            block.mentions.append(
                Mention(block.symbols[symbol], source if is_source(source) else None, limits)
            )
    # Where two Dims turn out equal, an error prints the range of each under the name of one.
    for error in errors:
        error.mentions = [
            m._replace(range=trace.declared.get(m.source or "", m.range)) if m.range else m
            for m in error.mentions
        ]
    # An axis whose example size is 0 or 1 never gets a symbol.
    unseen = [source for source in trace.declared if source in names and source not in own.values()]
    block.mentions += [Mention(names[source], source, trace.declared[source]) for source in unseen]
    for symbol, expression in derived.items():
        block.symbols[symbol] = "(" + SYMBOL.sub(lambda m: block.symbols.get(m[0], m[0]), expression) + ")"
    return block
