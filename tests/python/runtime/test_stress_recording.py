"""Recording, savers and pickles under threads, forks, Ctrl-C, exit and too little memory."""

import sys

import pytest
from stresses import START, STRESSES
from support import MEMORY, python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks, and reads /proc")

RECORDING = """
        weight = ad.quantize(ad.sin(ad.arange(2.0**18)).reshape(512, 512), "q4_0")
        def forward(x, at):
            return ad.take(ad.softmax(ad.linear(ad.rms_norm(x), weight) + x), at, axis=1)
        step, at = ad.record(forward), ad.asarray([3, 9])
        def thrice(function, rows):
            return [function(ad.ones((rows, 512)), at).tolist() for _ in range(3)]
        def profiled():
            with ad.profile() as profile:
                return thrice(step, 1)
        JOBS = [
            lambda: thrice(step, 1),
            lambda: thrice(ad.record(forward), 2),
            # There are more shapes here than recordings are kept.
            lambda: [thrice(step, rows) for rows in range(1, 11)],
            profiled,
        ]
"""
SAVING = """
        import pickle
        x = ad.cos(ad.arange(2.0**14)).reshape(64, 256)
        weights = {"dense": x.T, "packed": ad.quantize(x, "q8_0")}
        def gguf(path=sys.argv[1] + "/a.gguf"):
            ad.save_gguf(path, weights, {"general.name": "a"})
            return os.path.getsize(path)
        def safetensors(path=sys.argv[1] + "/a.safetensors"):
            ad.save_safetensors(path, {"dense": x.T})
            return os.path.getsize(path)
        def pickled():
            buffers = []
            text = pickle.dumps([x, weights["packed"]], 5, buffer_callback=buffers.append)
            dense, packed = pickle.loads(text, buffers=buffers)
            return float(dense.sum()), packed.tobytes()
        JOBS = [gguf, safetensors, pickled]
"""
each_stress = pytest.mark.parametrize("stress", STRESSES.values(), ids=STRESSES)


@each_stress
def test_recorded_functions_give_the_same_results(stress):
    assert python(START + RECORDING + stress) == "True"


@each_stress
def test_savers_leave_whole_files(stress, tmp_path):
    check = """
        folder = sys.argv[1]
        packed = ad.load_gguf(folder + "/a.gguf").tensors["packed"]
        print(packed.tobytes() == weights["packed"].tobytes())
        print(bool((ad.load_safetensors(folder + "/a.safetensors")["dense"] == x.T).all()))
    """
    python(START + SAVING + "        gguf(), safetensors()", tmp_path)
    assert python(START + SAVING + stress, tmp_path) == "True"
    assert python(START + SAVING + check, tmp_path) == "True\nTrue"


@pytest.mark.parametrize("calls_before", [0, 1, 2])
def test_a_call_that_fails_under_a_cap_can_be_made_again(calls_before):
    code = f"""
        ad.set_num_threads(1)
        step, x = ad.record(lambda x: ad.sum(ad.exp(x[:, None] + x), axis=1)), ad.zeros(6000)
        for _ in range({calls_before}):
            step(x)
        ad.empty_cache("cpu")
        cap(60 << 20)
        try:
            step(x)
        except MemoryError:
            cap(1 << 30)
            print([step(x)[0].item() for _ in range(4)])
    """
    assert python(MEMORY + code) == str([6000.0] * 4)


@pytest.mark.parametrize("save", ["save_gguf", "save_safetensors"])
def test_a_save_under_a_cap_keeps_the_old_file_or_needs_little(save, tmp_path):
    code = f"""
        import os, sys
        ad.set_num_threads(1)
        ad.{save}(sys.argv[1], {{"x": ad.ones(2)}})
        large = {{"x": ad.broadcast_to(ad.ones(4096), (8192, 4096))}}
        small = os.path.getsize(sys.argv[1])
        for room in 1 << 20, 64 << 20:
            cap(room)
            try:
                ad.{save}(sys.argv[1], large)
            except MemoryError:
                print(os.path.getsize(sys.argv[1]) == small)
        print(os.path.getsize(sys.argv[1]) >> 20)
    """
    assert python(MEMORY + code, tmp_path / "model") == "True\n128"
    assert [path.unlink() for path in tmp_path.iterdir()] == [None]
