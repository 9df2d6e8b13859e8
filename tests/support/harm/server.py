"""Imports torch once, and runs each program that nursery.py asks for in a fork of itself."""

import atexit
import gc
import json
import os
import sys
import types

import torch
import torch._dynamo  # the first optimizer would import it


def run(job):
    os.setsid()
    os.chdir(job["folder"])
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for fd, name in (1, "stdout"), (2, "stderr"):
        os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), fd)
    sys.argv = ["train.py", *job["arguments"]]
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    main.__file__ = os.path.abspath("train.py")
    with open(main.__file__, "rb") as source:
        code = compile(source.read(), main.__file__, "exec")
    statuses = [0]
    if not job["shuts_down"]:
        # Last of all. Taking the interpreter apart would cost more than most of these programs.
        atexit.register(lambda: (sys.stdout.flush(), os._exit(hasattr(sys, "last_value") or statuses[-1])))
    torch.manual_seed(0)
    exec(job["prelude"], {})
    if job["watched"]:
        os.environ["CAULK_TRACE_DIR"] = "traces"
        __import__("caulk.auto")
    try:
        exec(code, vars(main))
    except SystemExit as leaving:
        statuses.append(leaving.code if isinstance(leaving.code, int) else int(leaving.code is not None))
        raise


gc.freeze()
while request := sys.stdin.readline():
    pid = os.fork()
    if not pid:
        run(json.loads(request))
        break
    print(pid, flush=True)
    # The child is reaped only when its group has been killed, so that its id cannot be another's by then.
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    print("ended", flush=True)
    sys.stdin.readline()
    print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
else:
    os._exit(0)
