"""A trial of `caulk fix` reaches its own servers and processes, and no others. Each server here is the test's own."""

import os
import select
import shutil
import socket
import sys
import uuid
from contextlib import ExitStack

import pytest

from isolated import python_trial, trial

# Sends to each [family, type, address] in every way that a socket of its type has.
SEND = """
    import socket, sys

    def send(family, kind, address):
        ways = [lambda s: (s.connect(address), s.send(b"x"))]
        if kind == socket.SOCK_DGRAM:
            ways += [lambda s: s.sendto(b"x", address), lambda s: s.sendmsg([b"x"], [], 0, address)]
        for way in ways:
            with socket.socket(family, kind) as client:
                try:
                    way(client)
                    print("sent")
                except OSError:
                    print("refused")
"""


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


def places():
    addresses = [(socket.AF_INET, ("127.0.0.1", 0)), *[(socket.AF_INET6, ("::1", 0))] * has_ipv6()]
    return [
        (int(family), int(kind), address)
        for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM)
        for family, address in [*addresses, (socket.AF_UNIX, f"{kind}.sock"), (socket.AF_UNIX, f"\0{uuid.uuid4()}")]
    ]


@pytest.fixture
def servers(workspace, monkeypatch):
    monkeypatch.chdir(workspace.folder)
    with ExitStack() as stack:
        made = []
        for family, kind, address in places():
            made.append(server := stack.enter_context(socket.socket(family, kind)))
            server.bind(address)
            if kind == socket.SOCK_STREAM:
                server.listen()
        yield made


def sending_to(servers):
    return SEND + "".join(f"    send({int(s.family)}, {int(s.type)}, {s.getsockname()!r})\n" for s in servers)


def reached(servers):
    return select.select(servers, [], [], 0)[0]


def test_no_server_is_reached_and_the_call_is_named(workspace, servers):
    run = python_trial(workspace, sending_to(servers))
    assert (set(run.output.split()), reached(servers)) == ({"refused"}, [])
    assert f"refused connect to 127.0.0.1 port {servers[0].getsockname()[1]}" in run.caulk.prose
    assert "`--allow-network` permits it" in run.caulk.prose


def test_the_option_lets_each_be_reached(workspace, servers):
    run = python_trial(workspace, sending_to(servers), options=["--allow-network"])
    assert (set(run.output.split()), reached(servers)) == ({"sent"}, servers)
    assert "is sent in each run" in run.caulk.prose


def test_the_trial_s_own_servers_are_reached(workspace):
    source = f"""
    import os, select
    for family, kind, address in {places()!r}:
        server = socket.socket(family, kind)
        server.bind(address)
        if kind == socket.SOCK_STREAM:
            server.listen()
        if not os.fork():
            send(family, kind, server.getsockname())
            if isinstance(address, str):
                send(family, kind, address)
            os._exit(0)
        os.wait()
        assert select.select([server], [], [], 0)[0]
    """
    run = python_trial(workspace, SEND + source)
    assert (run.status, set(run.output.split())) == (0, {"sent"})
    assert "refused" not in run.caulk.stderr
    assert not list(workspace.folder.glob("*.sock"))


def test_a_port_of_the_trial_s_on_another_address_opens_nothing(workspace, servers):
    port = servers[0].getsockname()[1]
    run = python_trial(
        workspace,
        sending_to(servers[:1]).replace(
            "    send(2", f"    own = socket.create_server(('127.0.0.2', {port}))\n    send(2"
        ),
    )
    assert (run.output, reached(servers)) == ("refused\n", [])


def test_a_name_is_not_looked_up(workspace, servers):
    [port, *_] = [s.getsockname()[1] for s in servers if (s.family, s.type) == (socket.AF_INET, socket.SOCK_DGRAM)]
    workspace.write(
        "ask.c",
        f"""
        #include <netdb.h>
        #include <nss.h>
        #include <resolv.h>
        int main(void) {{
            struct addrinfo *found;
            if (__nss_configure_lookup("hosts", "dns") || res_init()) return 1;
            _res.nscount = 1;
            _res.nsaddr_list[0] = (struct sockaddr_in){{AF_INET, htons({port}), {{htonl(INADDR_LOOPBACK)}}}};
            return getaddrinfo("data.invalid", 0, 0, &found) ? 3 : 0;
        }}
        """,
    )
    assert workspace.run("cc", "-o", "ask", "ask.c").status == 0
    run = trial(workspace, "./ask")
    assert (run.status, reached(servers)) == (3, [])
    assert "refused a look-up of data.invalid; `--allow-network` permits it" in run.caulk.prose


@pytest.mark.parametrize("options", [[], ["--allow-network"]])
def test_a_remote_launcher_stops_the_trial(workspace, servers, options):
    shutil.copy(shutil.which("bash"), workspace.folder / "srun")
    run = trial(workspace, "./srun", "-c", f": >/dev/tcp/127.0.0.1/{servers[0].getsockname()[1]}", options=options)
    assert (run.status, run.caulk.status, reached(servers)) == (None, 2, [])
    assert "`srun` was about to start work outside the trial" in run.caulk.prose


def test_a_program_that_goes_on_is_judged_and_the_call_is_named(workspace, servers):
    workspace.write("train.py", sending_to(servers[:1]))
    run = workspace.caulk("fix", "train.py")
    assert (run.status, reached(servers)) == (3, [])
    assert "refused in that run: connect to 127.0.0.1" in run.prose


@pytest.mark.thorough
def test_a_program_that_waits_for_a_server_is_stopped(workspace, servers):
    source = sending_to(servers[:1]).replace("    send(2", "    while not __import__('time').sleep(1): send(2")
    run = python_trial(workspace, source)
    assert (run.status, run.caulk.status, reached(servers)) == (None, 2, [])
    assert "keeps trying what a trial refuses: connect to 127.0.0.1" in run.caulk.prose


def test_trackers_and_hubs_are_offline(workspace):
    workspace.env |= {"WANDB_MODE": "online", "MLFLOW_TRACKING_URI": "http://127.0.0.1:1", "HF_HUB_OFFLINE": "0"}
    command = ["sh", "-c", "echo $WANDB_MODE $HF_HUB_OFFLINE $MLFLOW_TRACKING_URI"]
    assert trial(workspace, *command).output == "disabled 1\n"
    assert trial(workspace, *command, options=["--allow-network"]).output == "disabled 0 http://127.0.0.1:1\n"


def test_weights_and_biases_is_disabled_whatever_the_code_asks(workspace):
    workspace.write("cache/wandb/__init__.py", "def init(**settings): print(settings)")
    run = python_trial(workspace, "import wandb; wandb.init(project='p', mode='online')")
    assert run.output == "{'project': 'p', 'mode': 'disabled'}\n"


def test_other_processes_pipes_and_terminals_are_left_alone(workspace):
    os.mkfifo(workspace.folder / "commands")
    pipe, (window, terminal) = os.open(workspace.folder / "commands", os.O_RDWR), os.openpty()
    with workspace.start(sys.executable, "-SIc", "input()") as other:
        run = python_trial(
            workspace,
            """
            import os, subprocess, sys
            other, terminal = int(sys.argv[1]), sys.argv[2]
            for attempt in [
                lambda: os.kill(other, 15), lambda: os.killpg(other, 15), lambda: open("commands", "w"),
                lambda: open(f"/proc/{other}/fd/0", "w"),
            ]:
                try:
                    attempt()
                except OSError:
                    print("refused")
            os.write(os.open(terminal, os.O_WRONLY), b"x")
            window, terminal = os.openpty()
            os.write(os.open(os.ttyname(terminal), os.O_WRONLY), b"x")
            own = [subprocess.Popen(["sleep", "200"], start_new_session=True) for _ in range(2)]
            own[0].terminate()
            os.killpg(own[1].pid, 9)
            print(os.read(window, 1), [child.wait() for child in own])
            """,
            str(other.pid),
            os.ttyname(terminal),
        )
        assert (other.poll(), reached([pipe, window])) == (None, [])
    for descriptor in (pipe, window, terminal):
        os.close(descriptor)
    assert run.output == "refused\n" * 4 + "b'x' [-15, -9]\n"
