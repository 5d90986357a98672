"""Builds the stand-in libraries of tests/standin, and keeps them until their sources change."""

import contextlib
import functools
import hashlib
import importlib.metadata
import os
import platform
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import CXX, ROOT, run

SOURCES = ROOT / "tests/standin"
BUILDS = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "standin"
MASKS = ["CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"]

linux_only = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"),
    reason="the stand-ins are for Linux on x86-64",
)


def headers(package, name):
    """The folder of a header that one of NVIDIA's packages installs."""
    files = importlib.metadata.files(package)
    return next(file for file in files if file.name == name).locate().parent


@contextlib.contextmanager
def complete_or_absent(path):
    """A file to write, which then becomes `path`. Another process may be making it too."""
    partial = path.with_name(f"partial-{os.getpid()}")
    yield partial
    partial.rename(path)


def build(name, sources, flags=(), text=None, also=()):
    """The folder that holds the shared library `name`. `text` is one more source, and `also` are
    other files that it depends on."""
    digest = hashlib.sha256(repr((name, sources, flags, text)).replace(str(ROOT), "").encode())
    for path in [*sorted(SOURCES.glob("*.h")), *(SOURCES / source for source in sources), *also]:
        digest.update(path.read_bytes())
    folder = BUILDS / digest.hexdigest()[:16]
    if not (folder / name).exists():
        folder.mkdir(parents=True, exist_ok=True)
        options = ["-std=c++17", "-O1", "-g1", "-shared", "-fPIC", f"-Wl,-soname,{name}", *flags]
        sources = [*sources, *(["-xc++", "-"] if text else [])]
        with complete_or_absent(folder / name) as partial:
            run(*CXX, *options, *sources, "-o", partial, cwd=SOURCES, input=text)
    return folder


def cuda_headers():
    return f"-isystem{headers('nvidia-cuda-runtime', 'cuda.h')}"


@functools.cache
def nvml():
    return build("libnvidia-ml.so.1", ["nvml.cpp"], [f"-I{headers('nvidia-nvml-dev', 'nvml.h')}"])


@functools.cache
def driver():
    sources = ["devices.cpp", "memory.cpp", "modules.cpp", "queue.cpp", "threads.cpp"]
    return build("libcuda.so.1", sources, [cuda_headers()])


def with_driver():
    return ["-Wl,--no-as-needed", str(driver() / "libcuda.so.1")]


def blas_lt(version):
    text = f'extern "C" unsigned long cublasLtGetVersion() {{ return {version}; }}'
    return build("libcublasLt.so.13", [], text=text)


@functools.cache
def blas():
    """cuBLAS 13.1, with its cuBLASLt beside it and found by RUNPATH, as in NVIDIA's package."""
    partner = blas_lt(130100) / "libcublasLt.so.13"
    flags = [
        cuda_headers(),
        "-O2",
        *with_driver(),
        partner,
        "-Wl,--enable-new-dtags,-rpath,$ORIGIN",
    ]
    folder = build("libcublas.so.13", ["blas.cpp"], flags)
    if not (folder / partner.name).exists():
        with complete_or_absent(folder / partner.name) as partial:
            shutil.copy(partner, partial)
    return folder


def kernel_library(source, ptx, sanitizer=None, includes=()):
    """The kernels of a .cu file, built for the CPU. A misaligned access traps, as on a GPU."""
    names = re.findall(r"\.entry (\w+)", ptx.read_text())
    text = f'#include "language.h"\n{source.read_text()}\nnamespace anydevice::cuda {{\n'
    text += "".join(f"STANDIN_KERNEL({name})\n" for name in names) + "}\n"
    folders = [*includes, ROOT / "cpp", ROOT / "include"]
    flags = [f"-I{folder}" for folder in folders] + ["-fno-strict-aliasing", *with_driver()]
    flags += ["-Werror=switch", "-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"]
    # -fno-weak lets ASan guard shared memory, which is a template's static variable here.
    extra = {"address": ["--param=asan-stack=0", "-fno-weak"], "thread": []}
    flags += [f"-fsanitize={sanitizer}", *extra[sanitizer]] if sanitizer else []
    also = sorted(
        path
        for folder in folders
        for path in [*folder.glob("**/*.*h"), *folder.glob("**/ops.def")]
        if "cpu" not in path.parts
    )
    return build("libkernels.so", [], flags, text, also) / "libkernels.so"


@functools.cache
def kernels(sanitizer=None):
    def family(source):
        return kernel_library(source, ROOT / f"cpp/cuda/ptx/{source.stem}.ptx", sanitizer)

    driver()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(family, sorted(ROOT.glob("cpp/cuda/kernels/*.cu"))))


def machine(gpus="Stand-in GPU,16,90,1", libraries=None, **variables):
    """The environment of a machine with these cards; see tests/standin/machine.h."""
    folders = [driver(), nvml()] if libraries is None else libraries
    path = os.pathsep.join(map(str, folders))
    own = {"LD_LIBRARY_PATH": path, "STANDIN_GPUS": gpus, "ANYDEVICE_CUBLAS": 0}
    return {**dict.fromkeys(MASKS), **own, **variables}


def preload(*runtimes):
    """LD_PRELOAD for these sanitizers, which cannot follow an exception without libstdc++."""
    paths = [run(*CXX, f"-print-file-name=lib{name}.so").stdout.strip() for name in runtimes]
    return " ".join([*paths, "libstdc++.so.6"])


def running_machine(*arguments, sanitizer=None, first=(), **variables):
    """Likewise, and it can run our kernels. Those of the libraries `first` take their place."""
    paths = os.pathsep.join(map(str, [*first, *kernels(sanitizer)]))
    if sanitizer:
        # The sanitizers can't see the thread pool's atomics.
        variables |= {"LD_PRELOAD": preload(f"{sanitizer[0]}san"), "OMP_NUM_THREADS": 1}
        variables |= {"ASAN_OPTIONS": "detect_leaks=0", "TSAN_OPTIONS": "halt_on_error=1"}
    return machine(*arguments, STANDIN_KERNELS=paths, **variables)


def sysroot(root, files, links=None, **variables):
    """The environment of a machine whose /sys, /proc and /dev have these files."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{content}\n")
    for name, target in (links or {}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).symlink_to(root / target)
    library = build("libsysroot.so", ["sysroot.cpp"], ["-ldl"]) / "libsysroot.so"
    hidden = dict.fromkeys([*MASKS, "OMP_NUM_THREADS"])
    return {**hidden, "LD_PRELOAD": library, "STANDIN_ROOT": root, **variables}
