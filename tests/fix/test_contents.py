"""What counts as the same contents in the binary files that two trials wrote."""

import gzip
import pickle
import struct
import time

import numpy as np
import pytest
import torch

from caulk.fix.contents import parts_of

WHOLE = torch.arange(60.0).reshape(3, 4, 5)


def with_pickle(protocol):
    return lambda value, path: path.write_bytes(pickle.dumps(value, protocol))


SAVERS = {
    "torch": torch.save,
    "old torch": lambda value, path: torch.save(value, path, _use_new_zipfile_serialization=False),
    "pickle 2": with_pickle(2),
    "pickle 5": with_pickle(5),
    "gzip": lambda value, path: path.write_bytes(gzip.compress(pickle.dumps(value), mtime=time.monotonic_ns() % 9999)),
}


@pytest.fixture
def sketch(tmp_path):
    def sketch(save, value, name="file"):
        save(value, tmp_path / name)
        return {label: part.line() for label, part in parts_of(str(tmp_path / name)).items()}

    return sketch


@pytest.mark.parametrize("saver", SAVERS)
def test_a_tensor_counts_by_its_values(sketch, saver):
    def of(value):
        return sketch(SAVERS[saver], {"kept": [value], "step": 3})

    views = [WHOLE[1], WHOLE[:, 2], WHOLE[..., 3].T, WHOLE[0, 0, 1], WHOLE[0, :1].expand(2, 5), WHOLE.bfloat16()[:, 1]]
    views += [WHOLE.long()[:, ::2], WHOLE.bool()[2], WHOLE[:0], WHOLE.to(torch.complex128)[0, :, 0]]
    for view in views:
        assert of(view) == of(view.contiguous().clone())
    assert len({str(of(view)) for view in views}) == len(views)
    assert of(WHOLE.clone().requires_grad_()) == of(WHOLE)
    assert of(WHOLE[0, 0, 1]) != of(1.0)


@pytest.mark.parametrize("saver", SAVERS)
def test_each_key_is_a_part_of_its_own(sketch, saver):
    def of(history, clock):
        return sketch(SAVERS[saver], {"model": model, "history": history, "saved": clock, "array": np.ones(3)})

    model = torch.nn.Linear(2, 2)
    first, second = of([{"loss": 1.0}, {"loss": 2.0}], 1.5), of([{"loss": 1.0}, {"loss": 2.5}], 2.5)
    assert [label for label in first if first[label] != second[label]] == [".history.loss", ".saved"]
    assert of([{"loss": 2.0}], 1.5)[".history"] != first[".history"]


def save_safetensors(array, path):
    header = b'{"w": {"dtype": "F64", "shape": [%d], "data_offsets": [0, %d]}}' % (len(array), array.nbytes)
    path.write_bytes(struct.pack("<Q", len(header)) + header + array.tobytes())


def save_events(array, path):
    events = (
        b"\x09" + struct.pack("<d", time.time()) + b"\x10\1\x2a\x0d\x0a\x0b\x0a\4loss\x15" + struct.pack("<f", x)
        for x in array
    )
    path.write_bytes(b"".join(struct.pack("<Q4x", len(event)) + event + bytes(4) for event in events))


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.npy", lambda array, path: np.save(path, array)),
        ("a.npz", lambda array, path: np.savez_compressed(path, w=array)),
        ("a.pkl", with_pickle(4)),
        ("b.pkl", with_pickle(5)),
        ("a.safetensors", save_safetensors),
        ("events.out.tfevents.1", save_events),
    ],
)
def test_floats_are_told_from_the_rest(sketch, name, save):
    def of(array):
        lines = [line.split() for line in sketch(save, array, name).values()]
        return [line[0] for line in lines], sum(float.fromhex(line[2]) for line in lines)

    frames, squares = of(np.array([3.0, 4.0]))
    assert squares == 25
    assert of(np.array([3.0, 5.0])) == (frames, 34)
    assert of(np.array([3.0, 4.0, 0.0]))[0] != frames


def test_a_pickle_runs_no_code_and_a_broken_one_counts_by_its_bytes(sketch, tmp_path):
    class Writer:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    assert sketch(with_pickle(4), Writer())
    assert not (tmp_path / "made").exists()
    whole = pickle.dumps(list(range(50)))
    cut = [sketch(lambda data, path: path.write_bytes(data), whole[:-n]) for n in (3, 3, 5)]
    assert cut[0] == cut[1] != cut[2]
