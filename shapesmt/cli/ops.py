"""`shapesmt ops`."""

import json
import shutil
import sys

import click

from shapesmt.errors import SpecError
from shapesmt.report import op_list
from shapesmt.report.report import EXIT_CODES


@click.command()
@click.argument("name", required=False)
@click.option("--format", type=click.Choice(["text", "json", "markdown"]), default="text")
def ops(name: str | None, format: str) -> None:
    """List the ops that have a rule, or the forms in which one can be called."""
    if name is None:
        width = min(shutil.get_terminal_size().columns, 110)
        texts = {"text": op_list.as_text(width), "json": json.dumps(op_list.families())}
        click.echo(texts.get(format) or op_list.as_markdown())
        return
    try:
        forms = op_list.forms_of(name)
    except SpecError as error:
        raise click.BadParameter(error.cause, param_hint="NAME") from None
    signatures = [op_list.signature_text(shown, rule) for shown, rules in forms.items() for rule in rules]
    if format == "json":
        click.echo(json.dumps({"op": name, "forms": signatures}))
    elif not forms:
        click.echo(
            f"{name} has no rule, so a spec that calls it is `unknown`; declare it as an op to give it one"
        )
    else:
        click.echo(op_list.details(forms) if format == "text" else "\n".join(f"- `{s}`" for s in signatures))
    sys.exit(0 if forms else EXIT_CODES["unknown"])
