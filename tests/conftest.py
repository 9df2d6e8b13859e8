import pytest

pytest.register_assert_rewrite("nursery", "harness", "harm_programs", "export_readers", "known_cases")

from nursery import workspace_in  # noqa: E402

# Their tests take a fraction of a second each. They run last, so that the workers end together.
QUICK_FILES = {"test_commands", "test_export_formats", "test_export_output", "test_layers", "test_snapshot"}


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="also run the slow tests, and each case's fixed.py")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("thorough"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("thorough")])
        items[:] = [item for item in items if not item.get_closest_marker("thorough")]
    items.sort(key=lambda item: item.path.stem in QUICK_FILES)


@pytest.fixture
def workspace(tmp_path, request):
    return workspace_in(tmp_path, request.config, may_skip_import=request.node.get_closest_marker("skips_import"))


@pytest.fixture(scope="session")
def viz():
    from torch.cuda import _memory_viz

    return _memory_viz


@pytest.fixture(scope="session")
def recordings(tmp_path_factory):
    from recordings import Recordings

    return Recordings(tmp_path_factory.mktemp("recordings"))
