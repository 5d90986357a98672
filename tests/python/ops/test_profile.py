"""`profile` and `memory_stats`. CHAINS_DEVICE sets the device."""

import gc
import json
import os
import threading

import anydevice as ad
import pytest
from support import refused

DEVICE = os.environ.get("CHAINS_DEVICE", "cpu")


@pytest.mark.parametrize("replays", [False, True])
def test_each_op_is_counted_by_its_shapes_and_saved_in_order(replays, tmp_path):
    x, row = ad.ones((40, 40), device=DEVICE), ad.ones(40, device=DEVICE)

    def work():
        return ad.softmax((x @ x) @ x + row)

    function = ad.record(work) if replays else work
    for _ in range(3):
        function()
    with ad.profile() as profile:
        function()
    rows = {
        (row.op, row.shapes.removesuffix(" -> (40, 40)")): row
        for row in profile.rows
        if row.op != "astype"
    }
    calls = {key: row.calls for key, row in rows.items()}
    product = "matmul", "(40, 40) (40, 40)"
    assert calls == {product: 2, ("add", "(40, 40) (40,)"): 1, ("softmax", "(40, 40)"): 1}
    assert 0 < rows[product].seconds < profile.elapsed
    assert rows[product].device == x.device
    assert "matmul   (40, 40) (40, 40) -> (40, 40)\n" in str(profile)

    profile.save(tmp_path / "trace.json")
    track, *spans = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert track["args"] == {"name": str(x.device)}
    assert [span["name"] for span in spans[:4]] == ["matmul", "matmul", "add", "softmax"]
    assert [span["ts"] for span in spans] == sorted(span["ts"] for span in spans)


def test_thousands_of_ops_are_all_timed_and_other_threads_are_not():
    x = ad.zeros(1, device=DEVICE)
    with ad.profile() as profile:
        other = threading.Thread(target=ad.exp, args=[x])
        other.start(), other.join()
        for _ in range(2100):
            x += 1
    assert [(row.op, row.calls) for row in profile.rows] == [("add", 2100)]
    assert x.item() == 2100


def test_misuse_is_an_error_and_an_exception_ends_the_profile(tmp_path):
    with pytest.raises(KeyError), ad.profile() as profile:
        with refused(ValueError, "making a profile already"), ad.profile():
            pass
        with refused(ValueError, "only after its with block"):
            profile.save(tmp_path / "early.json")
        raise KeyError
    with refused(ValueError, "it has been used"), profile:
        pass
    with pytest.raises(FileNotFoundError):
        profile.save(tmp_path / "absent/trace.json")
    ad.profile().__enter__()
    with ad.profile() as another, refused(ValueError, "has not entered it"):
        profile.__exit__()
    assert another.rows == []


def test_memory_stats_follow_a_tensor():
    gc.collect()
    ad.empty_cache(DEVICE)
    before, size = ad.memory_stats(DEVICE), 300_000
    x = ad.zeros(size, "uint8", DEVICE)
    during = ad.memory_stats(DEVICE)
    del x
    after = ad.memory_stats(DEVICE)
    assert (during.in_use, after.in_use) == (before.in_use + size, before.in_use)
    assert after.peak == max(before.peak, during.in_use)
    assert after.cached >= size
    ad.empty_cache(DEVICE)
    assert ad.memory_stats(DEVICE).cached <= after.cached - size
    assert repr(after).endswith(f"cached={after.cached}, budget=None)")
