"""Libraries that are loaded and unloaded while caulk patches them and names their addresses."""

import json
import os
import shutil
import sys
from textwrap import dedent

import pytest

import nursery
from harm_programs import NATIVE, THREADS
from harness import ROOT
from nursery import same_as_plain

pytestmark = nursery.shares_the_nursery


def leaking_function(run):
    [fault] = run.faults
    assert fault["cause"] == "native-growth"
    return json.dumps(fault)


def test_a_library_is_found_by_origin_while_threads_allocate(workspace):
    source = NATIVE + dedent("""
        threads.threads_start(2, 0)
        train(60, lambda: (first.first_leaks(), print(first.load_neighbour(b"libsecond.so"), end="")))
        threads.threads_join()
    """)
    run = same_as_plain(workspace, source, prelude=THREADS)
    assert run.stdout == "1" * 60
    assert "first_leaks() in libfirst.so" in leaking_function(run)


def test_a_library_takes_the_place_of_one_that_is_unloaded(workspace):
    source = NATIVE + dedent("""
        import _ctypes

        train(60, first.first_leaks)
        _ctypes.dlclose(first._handle)
        second = rig.plugin("second")
        train(int(sys.argv[1]), second.second_leaks if sys.argv[2] == "second" else lambda: None)
        print("libfirst" in open("/proc/self/maps").read())
    """)
    run = same_as_plain(workspace, source, "20", "nothing", prelude=THREADS)
    assert run.stdout == "False\n"
    assert "libsecond" not in json.dumps(run.report), "it leaked nothing"
    run = nursery.run(workspace, "200", "second", prelude=THREADS)
    assert "second_leaks() in libsecond.so" in leaking_function(run)


@pytest.mark.parametrize("library", ["constructing", "relocating"])
def test_training_goes_on_while_another_thread_is_inside_dlopen(workspace, library):
    source = NATIVE + dedent(f"""
        leak, let_go, path = first.first_leaks, threads.let_go, f"{{rig.LIBRARIES}}/lib{library}.so".encode()
        train(1, leak)
        threads.park_in_loader(path)
        train(60, leak)
        let_go()
        print("loaded")
    """)
    assert "first_leaks() in libfirst.so" in leaking_function(same_as_plain(workspace, source, prelude=THREADS))


def test_a_child_is_forked_while_another_thread_lists_the_libraries(workspace):
    source = NATIVE + dedent("""
        train(40, first.first_leaks)
        threads.park_in_loader(None)
        if not (pid := os.fork()):
            train(40, first.first_leaks)
            os._exit(7)
        threads.let_go()
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    """)
    assert same_as_plain(workspace, source, prelude=THREADS).stdout == "7\n"


@pytest.mark.parametrize("compiler", ["cc", "musl-gcc"])
def test_another_libc_is_refused_when_building(workspace, compiler):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    disguise = "#include <features.h>\n#undef __GLIBC__\n" * (compiler == "cc")
    workspace.write("main.c", f'{disguise}#include "capture/core/libraries.h"')
    run = workspace.run(compiler, "-E", "-D_GNU_SOURCE", f"-I{ROOT}/src", "main.c")
    assert run.status
    assert "musl (Alpine) is not supported" in run.stderr


def test_malloc_is_sampled_where_python_has_its_own_stub_for_it(workspace):
    """The Pythons of Debian and Ubuntu are not position-independent, and take the addresses of malloc and free."""
    python = f"/usr/bin/python3.{sys.version_info.minor}"
    if not shutil.which(python):
        pytest.skip("the system has no Python of this version")
    workspace.write("codec.c", "#include <stdlib.h>\nvoid *kept;\nvoid decode(void) { kept = malloc(100000); }\n")
    assert workspace.run("cc", "-shared", "-fPIC", "-Wl,-z,now", "-o", "libcodec.so", "codec.c").status == 0
    source = """
        import ctypes, torch

        codec, weight = ctypes.CDLL("./libcodec.so"), torch.ones(4, requires_grad=True)
        for step in range(200):
            weight.sum().backward()
            codec.decode()
            scratch = bytes(500_000)
    """
    workspace.write("train.py", source)
    workspace.env["PYTHONPATH"] = os.pathsep.join(path for path in sys.path if path.endswith("site-packages"))
    assert "decode() in libcodec.so" in leaking_function(workspace.watch("--", python, "train.py"))
