"""What the releases stored still opens whole, and the last one's manual still runs.

tests/stored.rs opens the binary forms, which Python has no reader of.
"""

import json
import pickle
import sys
from pathlib import Path

import anydevice as ad
import pytest
from releases import LAST_RELEASE, git, released_pages, released_rust
from support import ROOT, blocks_of_code, run, workspace_build

FIXTURES = ROOT / "tests/fixtures"


def test_no_stored_file_has_changed():
    assert git("diff", "--name-only", "--diff-filter=MD", LAST_RELEASE, "--", FIXTURES) == ""


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("v*")), ids=lambda folder: folder.name)
def test_a_formats_configs_open_whole(folder):
    stored = json.loads((folder / "config.json").read_text())
    configs = [ad.DeviceConfig.from_file(folder / f"config.{s}") for s in ("json", "toml", "yaml")]
    configs.append(pickle.loads((folder / "objects.pickle").read_bytes())["config"])
    for config in configs:
        assert config.to_dict() | {"version": stored["version"]} == stored


def test_the_other_pickles_of_format_1_open_whole():
    stored = pickle.loads((FIXTURES / "v1/objects.pickle").read_bytes())
    inventory = FIXTURES / "v1/inventory.json"
    assert stored["inventory"] == ad.Inventory.from_file(inventory)
    assert json.loads(stored["inventory"].to_json()) == json.loads(inventory.read_text())
    assert stored["names"] == [ad.Device("cuda:1"), ad.DeviceType.MPS, ad.DType.bfloat16]
    tensors = [(tensor.dtype, tensor.tolist()) for tensor in stored["tensors"]]
    assert tensors == [(dtype, [[0, 1], [1, 0]]) for dtype in list(ad.DType)[:9]]
    # Each error's message is its kind.
    errors = pickle.loads((FIXTURES / "v1/errors.pickle").read_bytes())
    assert errors and all(isinstance(error, ad.Error) for error in errors)
    assert [error.kind for error in errors] == [str(error) for error in errors]


def test_the_other_pickles_of_format_2_open_whole():
    stored = pickle.loads((FIXTURES / "v2/objects.pickle").read_bytes())
    assert stored["plan"].to_json() == (FIXTURES / "v2/plan.json").read_text().strip()
    assert stored["selection"].device == ad.Device("cuda:1")
    assert stored["selection"].candidates[1].reasons.keys() == {"outranked"}


def test_the_other_pickles_of_format_3_open_whole():
    stored = pickle.loads((FIXTURES / "v3/objects.pickle").read_bytes())
    tensors = [(tensor.dtype, tensor.tolist()) for tensor in stored["tensors"]]
    assert tensors == [(dtype, [[0, 1], [1, 0]]) for dtype in list(ad.DType)[:15]]
    assert stored["quantized"].dequantize().tolist() == [list(range(96, 128))]
    assert [plan.modules for plan in stored["plans"]] == [["layers.0"], ["layers.1"]]


def test_a_saved_gguf_file_opens_whole():
    file = ad.load_gguf(FIXTURES / "v3/model.gguf")
    assert (file.metadata["sizes"], file.tensors["dense"].tolist()) == ([1, 2], [0, 1, 2])
    for name in "q2_k", "q3_k", "iq4_nl", "iq4_xs", "mxfp4":
        weight = file.tensors[name]
        assert (weight.format, weight.tobytes()) == (name, bytes(range(weight.nbytes)))


@pytest.mark.peers
def test_the_python_of_the_last_releases_manual_runs(tmp_path):
    ran = []
    for page, text in released_pages().items():
        for config in blocks_of_code(text, "toml"):
            (tmp_path / "devices.toml").write_text(config)
        code = "".join(blocks_of_code(text, "python"))
        # A page without an import has only fragments, which may ask for any hardware.
        if "import " in code:
            run(sys.executable, "-c", code, cwd=tmp_path)
            ran.append(page)
    assert ran


def test_the_rust_of_the_last_releases_manual_runs(tmp_path):
    [library] = {
        Path(name)
        for message in workspace_build()
        if message.get("target", {}).get("name") == "anydevice"
        for name in message.get("filenames", [])
        if name.endswith(".rlib")
    }
    options = [f"--extern=anydevice={library}", "-L", library.parent, "-o", tmp_path / "example"]
    programs = released_rust(with_candle=False)
    assert programs
    for code in programs:
        run("rustc", "--edition=2024", *options, "-", input=code)
        run(tmp_path / "example")
