"""`shapesmt sample`."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from shapesmt.analysis.result import size_order
from shapesmt.api.spec import Spec
from shapesmt.cli.formats import Piece
from shapesmt.cli.options import FileCommand, Options, common_options
from shapesmt.cli.running import run
from shapesmt.errors import printable
from shapesmt.report.escaping import inert
from shapesmt.report.report import EXIT_CODES
from shapesmt.smt import Deadline, Undecided

if TYPE_CHECKING:
    from shapesmt.sampling import Kind

_USUAL_KINDS: tuple[Kind, ...] = ("valid", "invalid", "boundary")
_MAX_COUNT = 100_000


@dataclass(frozen=True)
class _Request:
    kinds: Sequence[Kind]
    count: int
    seed: int
    requirement: int | str | None
    max_elements: int | None


@click.command(cls=FileCommand)
@click.argument("file")
@click.option(
    "--kind",
    "kinds",
    multiple=True,
    type=click.Choice([*_USUAL_KINDS, "declared"]),
    help="Repeatable.  [default: valid, invalid and boundary]",
)
@click.option(
    "-n",
    "--count",
    default=10,
    type=click.IntRange(1, _MAX_COUNT),
    metavar="N",
    show_default=True,
    help="How many different sizes of each kind.",
)
@click.option("--seed", default=0, show_default=True, help="The same seed gives the same sizes.")
@click.option(
    "--requirement",
    metavar="LINE|WORDS",
    help="Only invalid sizes, at which this requirement is the first to fail.",
)
@click.option(
    "--max-elements",
    type=click.IntRange(min=1),
    metavar="N",
    help="Only sizes at which the inputs have at most N elements together.",
)
@common_options
@click.option(
    "--format", type=click.Choice(["text", "json"]), default="text", help="JSON is one line for each size."
)
def sample(
    file: str,
    kinds: Sequence[Kind],
    count: int,
    seed: int,
    requirement: str | None,
    max_elements: int | None,
    **settings: Any,
) -> None:
    """Print sizes that work, fail or lie on the boundary."""
    if requirement is not None and set(kinds) - {"invalid"}:
        raise click.UsageError("--requirement goes only with --kind invalid")
    chosen = int(requirement) if requirement and requirement.isdecimal() else requirement
    kinds = list(dict.fromkeys(kinds)) if requirement is None else ["invalid"]
    run([file], Options.of(**settings), partial(_job, _Request(kinds, count, seed, chosen, max_elements)))


def _job(request: _Request, options: Options, file: str, spec: Spec, deadline: Deadline) -> Piece:
    from shapesmt.report.samples import Listing, as_json, as_text
    from shapesmt.sampling import NoSizes, Prediction

    def listing(kind: Kind) -> Listing:
        # Each kind has its own generator, so that its sizes do not depend on the others that are asked for.
        rng = random.Random(f"{request.seed} {kind}")
        try:
            found, is_all = sampler.distinct(kind, request.count, rng, request.requirement)
        except NoSizes as error:
            return Listing(kind, [], error.is_certain, error.cause)
        except Undecided as error:
            return Listing(kind, [], False, f"no {kind} size was found: {error}")
        predict = (lambda sizes: Prediction("works")) if kind == "valid" else sampler.predict
        return Listing(kind, [(sizes, predict(sizes)) for sizes in sorted(found, key=size_order)], is_all)

    try:
        sampler = spec.sampler(timeout=deadline)
    except Undecided as error:
        return _nothing(file, f"no size was found: {error}", is_certain=False)
    if request.max_elements:
        sampler = sampler.limited(request.max_elements)
    listings = [listing(kind) for kind in request.kinds or _USUAL_KINDS]
    if not any(listing.rows for listing in listings):
        return _nothing(file, listings[0].why_none, is_certain=all(listing.is_all for listing in listings))
    return Piece(as_json(listings) if options.output.format == "json" else as_text(listings))


def _nothing(file: str, cause: str, *, is_certain: bool) -> Piece:
    text = "\n".join(inert(printable(line)) for line in f"{file}: {cause}".split("\n"))
    return Piece(text, EXIT_CODES["refuted" if is_certain else "unknown"], is_error=True)
