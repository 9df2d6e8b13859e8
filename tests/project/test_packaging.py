"""Each way to install caulk, outside the checkout, diagnoses the example. The builds make most of these slow."""

import json
import os
import platform
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from harness import CAULK, ROOT, kept_at
from installs import LIBRARIES, copy_checkout, new_environment, succeed

pytestmark = pytest.mark.xdist_group("packaging")


def assert_diagnoses_the_example(workspace, *caulk):
    shutil.copy(ROOT / "examples/running_loss.py", workspace.folder)
    run = workspace.run(*caulk, "run", "--fail-on=leak", "--steps=40", "--json=report.json", "running_loss.py")
    [leak] = workspace.read_report()["findings"]
    assert (run.status, leak["cause"], kept_at(leak)) == (3, "graph-accumulated", "running_loss.py:22")


def install_into_new_environment(workspace, *what):
    environment = new_environment(workspace, "an environment")
    succeed(workspace, environment / "bin/pip", "install", "--no-deps", "--ignore-installed", *what)
    return environment


def assert_works(workspace, environment, package):
    assert_diagnoses_the_example(workspace, environment / "bin/caulk")
    # The API has to find the extension and the executable by itself.
    program = "import caulk\nwith caulk.watch() as watch: pass\nprint(caulk.__file__, watch.report().verdict)"
    found, verdict = succeed(workspace, environment / "bin/python", "-c", program).rsplit(maxsplit=1)
    assert (Path(found).is_relative_to(package), verdict) == (True, "inconclusive")


def test_a_link_to_the_executable_works_and_a_copy_says_why_not(workspace):
    (workspace.folder / "bin").mkdir()
    (workspace.folder / "bin/link").symlink_to(CAULK)
    run = workspace.run("bin/link", "run", "-c", "import sys; print(sys.prefix)")
    assert (run.status, run.stdout) == (0, f"{sys.prefix}\n")
    assert "the program never imported PyTorch" in run.prose
    run = workspace.run(shutil.copy(CAULK, workspace.folder / "bin/copy"), "run", "-c", "pass")
    assert run.status == 2
    assert "link to it rather than copy it" in run.stderr


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    return copy_checkout(tmp_path_factory.mktemp("checkout"))


@pytest.fixture(scope="module")
def wheel(checkout):
    succeed(checkout, sys.executable, "-m", "build", "--wheel")
    [path] = checkout.folder.glob("dist/*.whl")
    return path


@pytest.mark.thorough
def test_the_wheel(workspace, wheel):
    environment = install_into_new_environment(workspace, wheel)
    assert_works(workspace, environment, environment)
    [package] = environment.glob("lib/python*/site-packages/caulk")
    assert (package / "py.typed").exists()
    for name in "report", "diff":
        assert (package / f"{name}.schema.json").read_text() == workspace.caulk("schema", name).stdout
    for shell, path in [
        ("bash", "bash-completion/completions/caulk"),
        ("zsh", "zsh/site-functions/_caulk"),
        ("fish", "fish/vendor_completions.d/caulk.fish"),
    ]:
        assert (environment / "share" / path).read_text() == workspace.caulk("completion", shell).stdout


@pytest.mark.thorough
def test_the_wheel_needs_no_torch_and_no_library_but_the_systems(workspace, wheel):
    plan = ["install", "--quiet", "--dry-run", "--ignore-installed", "--report", "-", wheel]
    installed = json.loads(succeed(workspace, sys.executable, "-m", "pip", *plan))["install"]
    assert not [item for item in installed if "torch" in item["metadata"]["name"].lower()]
    audit = " ".join(succeed(workspace, sys.executable, "-m", "auditwheel", "show", wheel).split())
    assert 'is consistent with the following platform tag: "manylinux' in audit
    assert not [name for name in zipfile.ZipFile(wheel).namelist() if name.endswith((".c", ".h", ".pyc"))]


@pytest.mark.thorough
@pytest.mark.parametrize("option", ["--user", "--target=elsewhere"])
def test_outside_any_environment(workspace, wheel, option):
    python = Path(sys.base_prefix, "bin", "python{}.{}".format(*platform.python_version_tuple()))
    workspace.env |= {
        "PATH": f"{python.parent}:{os.environ['PATH']}",
        "PYTHONPATH": ":".join(LIBRARIES),
        "PYTHONUSERBASE": str(workspace.folder / "elsewhere"),
        "PIP_BREAK_SYSTEM_PACKAGES": "1",  # Debian asks for it even with --user, which here is the test's own folder
    }
    succeed(workspace, python, "-m", "pip", "install", "--no-deps", "--ignore-installed", option, wheel)
    assert_diagnoses_the_example(workspace, workspace.folder / "elsewhere/bin/caulk")


@pytest.mark.thorough
def test_the_sdist(workspace, checkout):
    succeed(checkout, sys.executable, "-m", "build", "--sdist")
    [sdist] = checkout.folder.glob("dist/*.tar.gz")
    with tarfile.open(sdist) as archive:
        assert not [name for name in archive.getnames() if name.endswith((".so", ".pyc", ".whl"))]
    environment = install_into_new_environment(workspace, sdist)
    assert_works(workspace, environment, environment)


@pytest.mark.thorough
def test_a_git_url(workspace, checkout):
    environment = install_into_new_environment(workspace, f"git+{checkout.folder.as_uri()}")
    assert_works(workspace, environment, environment)


@pytest.mark.thorough
def test_an_editable_install(workspace, checkout):
    environment = install_into_new_environment(workspace, "--editable", checkout.folder)
    assert_works(workspace, environment, checkout.folder)
    assert succeed(checkout, "git", "status", "--porcelain") == ""
