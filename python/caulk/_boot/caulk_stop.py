"""What Python must do when caulk cuts a job short, in place of the exit code that then never runs."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` imports `enum`, which would slow every start
import _thread
import io
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

STOP_SIGNAL = _signal.SIGRTMAX - 7  # as in capture/run/stop.c
SECONDS_TO_FLUSH, SECONDS_TO_SAVE, SECONDS_BETWEEN_WRITES = 3, 30, 0.2
BULK_BYTES = 1_000_000
SAVING_FUNCTIONS = ("save", "save_file", "save_pretrained", "save_checkpoint", "_savez")
# These cannot be read, nor can what earlier runs put into them, until they are closed. The outer ones come first.
ARCHIVES = {
    "tarfile": "TarFile",
    "zipfile": "ZipFile",
    "gzip": "GzipFile",
    "bz2": "BZ2File",
    "lzma": "LZMAFile",
}
# Likewise, and they do not say whose file they are.
STORES = {"shelve": "Shelf", "dbm.dumb": "_Database", "pyarrow.parquet.core": "ParquetWriter", "h5py": "File"}
# These may hold what has been logged in a queue.
QUEUED_LOGS = {
    "logging": "Handler",
    "tensorboard.summary.writer.event_file_writer": "EventFileWriter",
    "tensorboardX.event_file_writer": "EventFileWriter",
}

# What a forked child finds in their buffers is its parent's to write. A descriptor's number may be used again.
inherited_files: set[tuple[int, int]] = set()


def identity_of(descriptor: int) -> tuple[int, int]:
    return descriptor, os.fstat(descriptor).st_ino


def note_fork() -> None:
    # The listing had one of its own.
    names = (name for name in os.listdir("/proc/self/fd") if os.path.lexists(f"/proc/self/fd/{name}"))
    inherited_files.update(identity_of(int(name)) for name in names)


def is_own(stream: Any) -> bool:
    return not inherited_files or identity_of(stream.fileno()) not in inherited_files


def instances_of(*kinds: type) -> list[Any]:
    import gc

    gc.unfreeze()
    return [thing for thing in gc.get_objects() if issubclass(type(thing), kinds)]


def instances_by_kind(table: dict[str, str]) -> list[Any]:
    kinds = [getattr(sys.modules[name], kind) for name, kind in table.items() if name in sys.modules]
    found = instances_of(*kinds) if kinds else []
    return [thing for kind in kinds for thing in found if isinstance(thing, kind)]


def is_own_archive(archive: Any) -> bool:
    file = getattr(archive, "fp", None) or getattr(archive, "fileobj", None) or archive
    return file.writable() and is_own(file)


def call_each(method: str, things: list[Any], is_wanted: Callable[[Any], bool] = lambda _: True) -> None:
    for thing in things:
        try:
            if is_wanted(thing):
                getattr(thing, method)()
        except Exception:
            continue


def flush_all(done: _thread.LockType) -> None:
    try:
        files = instances_of(io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
        call_each("flush", [sys.stdout, sys.stderr])
        # The files come twice, because a queue may hang, and also writes to them.
        call_each("flush", files + instances_by_kind(QUEUED_LOGS) + files, is_own)
        call_each("close", instances_by_kind(ARCHIVES), is_own_archive)
        call_each("close", instances_by_kind(STORES), lambda _: not inherited_files)
        call_each("flush", files, is_own)
        call_each("flush", [sys.stdout, sys.stderr])
    finally:
        done.release()


def remove_sockets() -> None:
    process: Any = sys.modules.get("multiprocessing.process")
    folder = process and process.current_process()._config.get("tempdir")
    if folder:
        sys.modules["shutil"].rmtree(folder, ignore_errors=True)


def saving_frame(frame: Any) -> Any:
    """The outermost on this stack in which a library saves a file."""
    found, is_user_file = None, sys.modules["caulk._capture"].is_user_file
    while frame:
        if frame.f_code.co_name in SAVING_FUNCTIONS and not is_user_file(frame.f_code.co_filename):
            found = frame
        frame = frame.f_back
    return found


def bytes_written() -> int:
    try:
        with open("/proc/self/io") as counts:
            return int(counts.read().partition("wchar:")[2].split()[0])
    except OSError:
        return 0


def await_saving_threads() -> None:
    """A checkpoint that is cut short takes the good one before it along."""
    deadline = time.monotonic() + SECONDS_TO_SAVE
    while len(sys._current_frames()) > 1:
        before = bytes_written()
        time.sleep(SECONDS_BETWEEN_WRITES)
        others = (frame for thread, frame in sys._current_frames().items() if thread != _thread.get_ident())
        if bytes_written() < before + BULK_BYTES and not any(map(saving_frame, others)):
            return
        if time.monotonic() > deadline:
            os.write(2, b"caulk: a thread was still saving when the job was stopped; its file may be cut short\n")
            return


def tidy_up() -> None:
    """The extension calls this. It gives up in time, since the holder of a buffer's lock may never go on."""
    await_saving_threads()
    remove_sockets()
    done = _thread.allocate_lock()
    done.acquire()
    _thread.start_new_thread(flush_all, (done,))
    done.acquire(timeout=SECONDS_TO_FLUSH)


def halt() -> None:
    sys.modules["caulk._capture"].halt()


def on_stop_signal(number: int, frame: object) -> None:
    if "multiprocessing.resource_tracker" in " ".join(sys.orig_argv):
        # It outlives the others to remove their shared memory, and would blame the program for that.
        sys.modules["warnings"].simplefilter("ignore")
        _signal.signal(STOP_SIGNAL, _signal.SIG_IGN)
    elif saving := saving_frame(frame):
        sys.setprofile(lambda now, event, _: halt() if event == "return" and now is saving else None)
    else:
        halt()


def listen() -> None:
    """In a job that may be stopped, the process that reaches the last step tells all others by a signal."""
    folder = os.environ.get("CAULK_TRACE_DIR")
    if folder and os.path.exists(os.path.join(folder, "stop.request")):
        _signal.signal(STOP_SIGNAL, on_stop_signal)
        os.register_at_fork(after_in_child=note_fork)
