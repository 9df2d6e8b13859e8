import pytest

pytest.register_assert_rewrite("harness")

from harness import Workspace  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="run every case unwatched and as fixed.py, too")


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)
