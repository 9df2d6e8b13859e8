"""The card's library by itself, called as a C program would. These need no PyTorch."""

from textwrap import dedent

import pytest

from card.on_card import environment

CALLS = """
import ctypes, os, resource, signal
from ctypes import byref, c_float, c_int, c_size_t, c_uint64, c_void_p

cuda = ctypes.CDLL("libcuda.so.1")
cuda.cudaGetErrorString.restype = ctypes.c_char_p
MIB = 1 << 20
OUT_OF_MEMORY = 2

def out(function, *arguments, kind=c_void_p):
    result = kind()
    assert function(byref(result), *arguments) == 0
    return result

def malloc(size):
    return out(cuda.cudaMalloc, c_size_t(size))

def free_bytes():
    return out(cuda.cudaMemGetInfo, byref(c_size_t()), kind=c_size_t).value
"""


@pytest.fixture
def run_calls(workspace):
    def run(spec, calls, **variables):
        workspace.env.pop("CUDA_VISIBLE_DEVICES", None)
        workspace.env |= environment(workspace.folder, spec) | variables
        done = workspace.python("-c", CALLS + dedent(calls))
        assert done.status == 0
        return done

    return run


def test_a_card_fills_to_the_byte_and_costs_the_host_nothing(run_calls):
    run_calls(
        "h100",
        """
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        room = free_bytes() // (2 * MIB) * (2 * MIB)
        assert 300 * MIB < 81007 * MIB - room < 1000 * MIB, "the context takes its part"
        block = malloc(room)
        assert cuda.cudaMalloc(byref(c_void_p()), c_size_t(2 * MIB)) == OUT_OF_MEMORY
        assert [cuda.cudaGetLastError(), cuda.cudaGetLastError()] == [OUT_OF_MEMORY, 0]
        half = c_size_t(room // 2)
        assert cuda.cudaMemset(block, 1, half) == cuda.cudaMemcpy(c_void_p(block.value + half.value), block, half) == 0
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 10_000

        text = ctypes.create_string_buffer(6)
        assert cuda.cudaMemcpy(block, b"hello", c_size_t(6)) == cuda.cudaMemcpy(text, block, c_size_t(6)) == 0
        assert text.value == b"hello"

        assert cuda.cudaFree(c_void_p(block.value + 512)) != 0
        assert cuda.cudaFree(block) == 0 and cuda.cudaFree(block) != 0
        assert malloc(room).value == block.value, "addresses must not depend on chance"
        assert cuda.cudaMalloc(byref(c_void_p()), c_size_t(2**64 - 1)) == OUT_OF_MEMORY
        """,
    )


def test_an_unlimited_card_gives_its_size_and_refuses_nothing(run_calls):
    calls = """
        assert out(cuda.cuDeviceTotalMem_v2, 0, kind=c_size_t).value == 1024 * MIB
        malloc(500_000 * MIB)
        assert free_bytes() == 0
        """
    run_calls("cc=8.6,mib=1024,sms=4", calls, CAULK_CARD_UNLIMITED="1")


def test_processes_share_a_card_and_a_killed_one_frees_its_part(run_calls):
    run_calls(
        "rtx-4090",
        """
        alone = free_bytes()
        listening, telling = os.pipe()
        if (child := os.fork()) == 0:
            malloc(1000 * MIB)
            os.write(telling, b".")
            signal.pause()
        os.close(telling)
        os.read(listening, 1)
        assert free_bytes() == alone - 1000 * MIB

        nvml, card = ctypes.CDLL("libnvidia-ml.so.1"), c_void_p()
        assert nvml.nvmlInit_v2() == nvml.nvmlDeviceGetHandleByPciBusId_v2(b"00000000:01:00.0", byref(card)) == 0
        count, rows = c_int(4), (c_uint64 * 3 * 4)()
        assert nvml.nvmlDeviceGetComputeRunningProcesses_v3(card, byref(count), rows) == 0
        held = {row[0] & 0xFFFFFFFF: row[1] for row in rows[: count.value]}
        assert held == {os.getpid(): 24115 * MIB - alone, child: 1000 * MIB}

        os.kill(child, signal.SIGKILL)
        os.wait()
        assert free_bytes() == alone
        """,
    )


@pytest.mark.parametrize(
    ("visible", "buses"), [("2,0", [3, 1]), ("1,7,0", [2]), ("GPU-ca000002", [3]), ("", []), ("-1", [])]
)
def test_only_the_visible_cards_are_numbered(run_calls, visible, buses):
    calls = """
        count = c_int()
        cuda.cudaGetDeviceCount(byref(count))
        assert cuda.cudaSetDevice(count) != 0
        print([out(cuda.cudaDeviceGetAttribute, 33, device, kind=c_int).value for device in range(count.value)])
        """
    assert run_calls("t4,count=3", calls, CUDA_VISIBLE_DEVICES=visible).stdout == f"{buses}\n"


def test_mapped_memory_lives_until_its_handle_and_its_mapping_are_gone(run_calls):
    run_calls(
        "t4",
        """
        before, size = free_bytes(), c_size_t(20 * MIB)
        start = out(cuda.cuMemAddressReserve, c_size_t(1 << 36))
        assert free_bytes() == before
        memory = out(cuda.cuMemCreate, size, (c_int * 8)(1, 0, 1, 0))
        assert cuda.cuMemMap(start, size, None, memory) == 0 and cuda.cuMemMap(start, size, None, memory) != 0
        assert cuda.cuMemRelease(memory) == 0 and free_bytes() == before - size.value
        assert cuda.cuMemUnmap(start, size) == 0 and free_bytes() == before
        """,
    )


def test_a_capture_takes_in_waiting_streams_and_is_spoiled_by_a_synchronisation(run_calls):
    run_calls(
        "t4",
        """
        def state(stream):
            found = c_int()
            cuda.cudaStreamIsCapturing(stream, byref(found))
            return found.value

        main, side, event = out(cuda.cudaStreamCreate), out(cuda.cudaStreamCreate), out(cuda.cudaEventCreate)
        graph = c_void_p()
        assert cuda.cudaStreamBeginCapture(main, 0) == cuda.cudaEventRecord(event, main) == 0
        assert (state(main), state(side)) == (1, 0)
        assert cuda.cudaStreamWaitEvent(side, event, 0) == 0 and state(side) == 1
        assert cuda.cudaStreamEndCapture(main, byref(graph)) == 0 and graph
        assert (state(main), state(side), cuda.cudaStreamSynchronize(main)) == (0, 0, 0)

        assert cuda.cudaStreamBeginCapture(main, 0) == 0
        assert (cuda.cudaStreamSynchronize(main), state(main)) == (900, 2)
        assert cuda.cudaStreamEndCapture(main, byref(graph)) == 901 and not graph

        assert cuda.cudaEventRecord(event, main) == 0
        assert out(cuda.cudaEventElapsedTime, event, event, kind=c_float).value > 0
        """,
    )


@pytest.mark.parametrize(("spec", "blocks", "shared_kib"), [("t4", 4, 64), ("a100-40gb", 8, 163), ("rtx-4090", 6, 99)])
def test_kernels_meet_the_limits_of_their_card(run_calls, spec, blocks, shared_kib):
    run_calls(
        spec,
        f"""
        kernel, most = out(cuda.cuModuleGetFunction), {shared_kib} << 10
        def occupancy(shared):
            ask = cuda.cuOccupancyMaxActiveBlocksPerMultiprocessor
            return out(ask, kernel, 256, c_size_t(shared), kind=c_int).value

        assert (occupancy(0), occupancy(most), occupancy(2 * most)) == ({blocks}, 1, 0)
        assert cuda.cuFuncSetAttribute(kernel, 8, most) == 0 and cuda.cuFuncSetAttribute(kernel, 8, most + 1) != 0
        """,
    )


def test_a_call_that_is_not_supported_fails_and_is_named_once(run_calls):
    calls = "print(*(cuda.cudaGetErrorString(cuda.cudaIpcGetMemHandle()).decode() for _ in range(2)), sep='\\n')"
    done, words = run_calls("t4", calls), "the simulated card does not support cudaIpcGetMemHandle\n"
    assert (done.stdout, done.stderr) == (2 * words, f"caulk: {words}")


def test_without_its_record_there_is_no_card(run_calls):
    done = run_calls("t4", "assert cuda.cuInit(0) != 0", CAULK_CARD_RECORD="missing")
    assert "there is no simulated card: cannot open missing" in done.stderr


def test_the_cards_are_listed_with_their_sources(workspace):
    run = workspace.caulk("cards")
    rows = {line.split()[0]: line for line in run.stdout.split("\n\n")[0].splitlines()[1:]}
    assert run.status == 0
    assert {"t4", "l4", "a10g", "l40s", "a100-40gb", "a100-80gb", "h100", "h200", "b200", "rtx-5090"} <= rows.keys()
    assert rows["l4"].split()[:6] == ["l4", "8.9", "58", "22491", "23.6", "GB"]
    assert all("https://" in row or row.endswith("assumed") for row in rows.values())
    assert workspace.caulk("cards", "t4").status == 2
