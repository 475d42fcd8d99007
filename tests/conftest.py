import pytest

from shapesmt.rules.registry import RULES


@pytest.fixture
def forget_custom_ops():
    before = dict(RULES)
    yield
    RULES.clear()
    RULES.update(before)
