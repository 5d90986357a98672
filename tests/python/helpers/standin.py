"""Builds the libraries of tests/support/standin, and keeps them until their sources change."""

import contextlib
import functools
import hashlib
import importlib.metadata
import os
import platform
import re
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ptx
import pytest
from support import CXX, ROOT, run

SOURCES = ROOT / "tests/support/standin"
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


def with_headers(code):
    """The code, and that of the stand-in's headers that it includes."""
    paths = [SOURCES / name for name in re.findall(r'#include "(.+)"', code)]
    return code + "".join(with_headers(path.read_text()) for path in paths)


def build(name, sources, flags=(), text=None, link=()):
    """The folder that holds the shared library `name`. `text` is one more source. `link` are flags
    for libraries that it finds by name at run time, so a change in those needs no new build."""
    digest = hashlib.sha256(repr((name, sources, flags, text)).replace(str(ROOT), "").encode())
    code = (text or "") + "".join((SOURCES / source).read_text() for source in sources)
    digest.update(with_headers(code).encode())
    folder = BUILDS / digest.hexdigest()[:16]
    if not (folder / name).exists():
        folder.mkdir(parents=True, exist_ok=True)
        options = ["-std=c++17", "-O1", "-g1", "-shared", "-fPIC", f"-Wl,-soname,{name}", *flags]
        sources = [*sources, *(["-xc++", "-"] if text else [])]
        with complete_or_absent(folder / name) as partial:
            run(*CXX, *options, *link, *sources, "-o", partial, cwd=SOURCES, input=text)
    return folder


def cuda_headers():
    return f"-isystem{headers('nvidia-cuda-runtime', 'cuda.h')}"


@functools.cache
def nvml():
    return build("libnvidia-ml.so.1", ["nvml.cpp"], [f"-I{headers('nvidia-nvml-dev', 'nvml.h')}"])


@functools.cache
def driver():
    names = ["devices", "graphs", "memory", "modules", "queue", "tensor_cores", "threads"]
    return build("libcuda.so.1", [f"{name}.cpp" for name in names], [cuda_headers(), "-O2"])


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
    folder = build("libcublas.so.13", ["blas.cpp", "blas_lt.cpp"], flags)
    if not (folder / partner.name).exists():
        with complete_or_absent(folder / partner.name) as partial:
            shutil.copy(partner, partial)
    return folder


def kernel_library(module, sanitizer=None):
    """The kernels of a PTX text, translated and built for the CPU."""
    flags = ["-fno-strict-aliasing", "-fwrapv", "-ffp-contract=off", "-fno-math-errno"]
    extra = {"address": ["--param=asan-stack=0"], "thread": []}
    flags += [f"-fsanitize={sanitizer}", *extra[sanitizer]] if sanitizer else []
    text = ptx.translate(module)
    return build("libkernels.so", [], flags, text, link=with_driver()) / "libkernels.so"


@functools.cache
def kernels(sanitizer=None, pattern="*"):
    """Those of the files of PTX that we ship."""
    driver()
    modules = [
        path.read_text() for path in sorted(ROOT.glob(f"cpp/backend/cuda/ptx/{pattern}.ptx"))
    ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(lambda module: kernel_library(module, sanitizer), modules))


def with_faults(faults, families, sanitizer=None):
    """Libraries of some of our .cu files, with each (file, right text, wrong text) of `faults`
    planted in the kernels' folder. This needs the compiler that scripts/ptx installs."""
    with tempfile.TemporaryDirectory() as copy:
        folder = Path(
            shutil.copytree(ROOT / "cpp/backend/cuda/kernels", Path(copy, "backend/cuda/kernels"))
        )
        for file, right, wrong in faults:
            text = (folder / file).read_text()
            assert text.count(right) == 1, f"{file} no longer has {right!r} just once"
            (folder / file).write_text(text.replace(right, wrong))
        compiler = [sys.executable, ROOT / "scripts/ptx.py", Path(sys.prefix, "cuda-tools")]
        modules = [run(*compiler, "--print", folder / f"{name}.cu").stdout for name in families]
    return [kernel_library(module, sanitizer) for module in modules]


def machine(gpus="Stand-in GPU,16,90,1", libraries=None, **variables):
    """The environment of a machine with these cards; see tests/support/standin/machine.h."""
    folders = [driver(), nvml()] if libraries is None else libraries
    path = os.pathsep.join(map(str, folders))
    own = {"LD_LIBRARY_PATH": path, "STANDIN_GPUS": gpus, "ANYDEVICE_CUBLAS": 0}
    return {**dict.fromkeys(MASKS), **own, **variables}


def preload(*runtimes):
    """LD_PRELOAD for these sanitizers, which cannot follow an exception without libstdc++."""
    paths = [run(*CXX, f"-print-file-name=lib{name}.so").stdout.strip() for name in runtimes]
    return " ".join([*paths, "libstdc++.so.6"])


def running_machine(*arguments, sanitizer=None, first=(), **variables):
    """Likewise, and it can run our kernels. Those of the libraries `first` take their place, and
    may have been built with `sanitizer`."""
    paths = os.pathsep.join(map(str, [*first, *kernels()]))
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
