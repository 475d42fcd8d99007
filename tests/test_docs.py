"""Every example in the docs runs, and every output shown is the real one."""

import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from shapesmt.cli import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "corpus" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
@pytest.mark.usefixtures("forget_custom_ops")
def test_page(page, tmp_path, monkeypatch):
    text, scope = page.read_text(), {}
    monkeypatch.chdir(tmp_path)
    (tmp_path / "corpus").symlink_to(ROOT / "corpus")
    for language, name, body in re.findall(r"(?ms)^```(\w+) ?(\S*)\n(.*?)^```", text):
        if language == "python":
            exec(body, scope)
        elif language in ("shape", "onnxtxt"):
            Path(name).write_text(body)
        elif language == "console":
            for command, output in re.findall(r"(?ms)^\$ shapesmt (.*?)\n(.*?)(?=^\$ |\Z)", body):
                assert CliRunner().invoke(cli, shlex.split(command)).output.strip() == output.strip()
    for link in re.findall(r"\]\(([^)#]+)", text):
        assert (page.parent / link).exists()


def test_the_table_of_ops_is_the_generated_one():
    table = CliRunner().invoke(cli, ["ops", "--format", "markdown"]).output
    assert (ROOT / "docs" / "ops.md").read_text().endswith(table)
