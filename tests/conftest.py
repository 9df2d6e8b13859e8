import pytest

pytest.register_assert_rewrite("harness")

from harness import Workspace  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="also run the slow tests, and each case's fixed.py")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("thorough"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("thorough")])
        items[:] = [item for item in items if not item.get_closest_marker("thorough")]


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)
