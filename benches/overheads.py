"""What is not a kernel: importing, selecting, reading a large config and planning."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import anydevice as ad
from timing import duration, race


def _import_seconds(module: str) -> float:
    code = f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
    return min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(15))


def _read_and_look_up(path: Path, names: list[str]) -> None:
    config = ad.DeviceConfig.from_file(path)
    for name in names:
        config.device_for(name)


def _config_growth(extension: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        jobs = {}
        for count in (10_000, 100_000):
            modules = [f"model.layers.{n}.mlp" for n in range(count)]
            path = Path(folder, f"{count}.{extension}")
            ad.DeviceConfig(device_map=dict.fromkeys(modules, 0)).save(path)
            jobs[str(count)] = partial(_read_and_look_up, path, [f"{m}.weight" for m in modules])
        small, large = race(jobs).values()
    return f"{duration(large)}, which is {large / small:.1f} times the {duration(small)} of 10,000"


def _plan_seconds(count: int) -> float:
    """Of the command, for a mixture of experts on four GPUs."""
    header = {
        f"model.layers.{n // 2000}.experts.{n % 2000}.weight": {
            "dtype": "U8",
            "shape": [16],
            "data_offsets": [16 * n, 16 * n + 16],
        }
        for n in range(count)
    }
    text = json.dumps(header).encode()
    node = Path(__file__).parents[1] / "tests/fixtures/inventories/four-gpu-node.json"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.safetensors")
        path.write_bytes(len(text).to_bytes(8, "little") + text + bytes(16 * count))
        command = [Path(sys.executable).with_name("anydevice"), "plan", path, "--inventory", node]
        return race({"plan": partial(subprocess.check_output, command)})["plan"]


def measure() -> Iterator[tuple[str, str]]:
    ours, numpys = _import_seconds("anydevice"), _import_seconds("numpy")
    yield "`import anydevice`", f"{duration(ours)}, which is {ours / numpys:.1%} of `import numpy`"
    yield '`select("auto")`', duration(race({"select": ad.select})["select"])
    for extension in ("json", "toml", "yaml"):
        yield f"Reading and looking up 100,000 modules, .{extension}", _config_growth(extension)
    yield "`anydevice plan` of 200,000 tensors", duration(_plan_seconds(200_000))
