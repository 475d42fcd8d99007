"""A report as workflow commands, which GitHub Actions shows on the lines of a pull request."""

from shapesmt.report.digest import Item
from shapesmt.report.escaping import github_command
from shapesmt.report.page import Page
from shapesmt.report.places import located

_COMMANDS = {"error": "error", "warning": "warning", "note": "notice"}
# GitHub shows no more than this of each level for one step.
_MAX_ITEMS = 10


def render(page: Page) -> str:
    """The text report follows, for whoever reads the job's log."""
    items = [item for item in page.digest.by_weight if item.code != "remark"]
    return "\n".join([*(_command(page, item) for item in items[:_MAX_ITEMS]), str(page)])


def _command(page: Page, item: Item) -> str:
    place, lines = located(page.digest, item)
    where: dict[str, object] = {"file": place.file, "line": place.line or None} if place else {}
    if place and place.line and place.column:
        where |= {"col": place.column, "endColumn": place.column + max(place.width, 1) - 1}
    return github_command(_COMMANDS[item.level], lines, **where, title=f"shapesmt {item.code}")
