"""The pytest plugin. Every pytest run loads it, so it stands outside `shapesmt`, and imports that late."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("shapesmt_files", "patterns of the specs to collect", type="args", default=["*.shape"])
    parser.addini("shapesmt_timeout", "the time limit for each spec, in seconds", type="float", default=60.0)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "shapesmt: a spec that was collected from a file")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    is_spec = file_path.name.lower().endswith((".shape", ".shape.json"))
    if is_spec and any(map(file_path.match, parent.config.getini("shapesmt_files"))):
        return SpecFile.from_parent(parent, path=file_path)
    return None


class SpecFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        item = SpecItem.from_parent(self, name="check")
        item.add_marker("shapesmt")
        yield item


class SpecItem(pytest.Item):
    def runtest(self) -> None:
        from shapesmt.testing import unmet_expectations

        path = self.path.relative_to(Path.cwd()) if self.path.is_relative_to(Path.cwd()) else self.path
        if text := unmet_expectations(path, timeout=self.config.getini("shapesmt_timeout")):
            pytest.fail(text, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.path.name


@pytest.fixture(scope="session")
def assert_works() -> Callable[..., Any]:
    """`shapesmt.testing.assert_works`: asserts that a model works at every declared size."""
    from shapesmt.testing import assert_works

    return assert_works
