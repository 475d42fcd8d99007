"""The pytest plugin. Every pytest run loads it, so it stands outside `shapesmt`, and imports that late."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("shapesmt_files", "patterns of the specs to collect", type="args", default=["*.shape"])
    # Text, because a pytest before 8.4 knows no floats here, and would then not start at all.
    parser.addini("shapesmt_timeout", "the time limit for each spec, in seconds", default="60")
    parser.addoption(
        "--shapesmt-fuzz", action="store_true", help="also hold each collected spec against torch's real ops"
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "shapesmt: a spec that was collected from a file")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    is_spec = file_path.name.lower().endswith((".shape", ".shape.json"))
    if is_spec and any(map(file_path.match, parent.config.getini("shapesmt_files"))):
        return SpecFile.from_parent(parent, path=file_path)
    return None


class SpecFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        fuzzes = self.config.getoption("shapesmt_fuzz") and self.path.suffix.lower() == ".shape"
        for name in ["check", *["fuzz"] * fuzzes]:
            item = SpecItem.from_parent(self, name=name)
            item.add_marker("shapesmt")
            yield item


class SpecItem(pytest.Item):
    def runtest(self) -> None:
        from shapesmt import SpecError, load
        from shapesmt.testing import unmet_expectations

        path = self.path.relative_to(Path.cwd()) if self.path.is_relative_to(Path.cwd()) else self.path
        timeout = self._timeout()
        if self.name == "check":
            text = unmet_expectations(path, timeout=timeout)
        else:
            try:
                report = load(path, timeout=timeout).fuzz(timeout=timeout)
            except SpecError as error:
                pytest.skip(str(error))  # whether the spec may be malformed is for `check` to say
            if report.verdict in ("conflict", "unknown"):
                pytest.skip(str(report))
            text = str(report) * bool(report.failures)
        if text:
            pytest.fail(text, pytrace=False)

    def _timeout(self) -> float:
        stated = self.config.getini("shapesmt_timeout")
        try:
            return float(stated)
        except ValueError:
            pytest.exit(f"shapesmt_timeout must be a number of seconds, not {stated!r}", returncode=4)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.name} {self.path.name}"


@pytest.fixture(scope="session")
def assert_works() -> Callable[..., Any]:
    """`shapesmt.testing.assert_works`: asserts that a model works at every declared size."""
    from shapesmt.testing import assert_works

    return assert_works
