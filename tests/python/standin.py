"""Builds the stand-in libraries of tests/standin, and keeps them until their sources change."""

import functools
import hashlib
import importlib.metadata
import os
import sys
from pathlib import Path

import pytest
from support import CXX, ROOT, run

SOURCES = ROOT / "tests/standin"
BUILDS = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "standin"
MASKS = ["CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"]

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="the stand-ins are for Linux")


def headers(package, name):
    """The folder of a header that one of NVIDIA's packages installs."""
    files = importlib.metadata.files(package)
    return next(file for file in files if file.name == name).locate().parent


def build(name, sources, flags=()):
    """The folder that holds the shared library `name`."""
    digest = hashlib.sha256(repr((name, [Path(s).name for s in sources], flags)).encode())
    for path in sorted(SOURCES.glob("*.h")) + [SOURCES / source for source in sources]:
        digest.update(path.read_bytes())
    folder = BUILDS / digest.hexdigest()[:16]
    if not (folder / name).exists():
        folder.mkdir(parents=True, exist_ok=True)
        options = ["-std=c++17", "-O1", "-shared", "-fPIC", f"-Wl,-soname,{name}", *flags]
        run(*CXX, *options, *sources, "-o", folder / "partial", cwd=SOURCES)
        (folder / "partial").rename(folder / name)
    return folder


@functools.cache
def nvml():
    return build("libnvidia-ml.so.1", ["nvml.cpp"], [f"-I{headers('nvidia-nvml-dev', 'nvml.h')}"])


def cuda_headers():
    return f"-isystem{headers('nvidia-cuda-runtime', 'cuda.h')}"


@functools.cache
def driver():
    return build("libcuda.so.1", ["devices.cpp"], [cuda_headers()])


def machine(gpus="Stand-in GPU,16,90,1", libraries=None, **variables):
    """The environment of a machine with these cards; see tests/standin/machine.h."""
    folders = [driver(), nvml()] if libraries is None else libraries
    path = os.pathsep.join(map(str, folders))
    return {**dict.fromkeys(MASKS), "LD_LIBRARY_PATH": path, "STANDIN_GPUS": gpus, **variables}


def sysroot(root, files, links=None, **variables):
    """The environment of a machine whose /sys, /proc and /dev have these files."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{content}\n")
    for name, target in (links or {}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).symlink_to(root / target)
    preload = build("libsysroot.so", ["sysroot.cpp"], ["-ldl"]) / "libsysroot.so"
    hidden = dict.fromkeys([*MASKS, "OMP_NUM_THREADS"])
    return {**hidden, "LD_PRELOAD": preload, "STANDIN_ROOT": root, **variables}
