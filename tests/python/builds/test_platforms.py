"""Older x86 CPUs, under qemu-user, and other compilers."""

import re
import shutil
import sys
from pathlib import Path

import pytest
import standin
from support import build_command, cases_passed, needs, run, rust_binary, workspace_build

pytestmark = standin.linux_only
SOME_OPS = ["--op=exp", "--op=matmul"]


def baseline_cases(*command, only=()):
    result = run(*command, "doctor", "--device", "cpu", *only)
    assert "on cpu: baseline\n" in result.stdout
    return cases_passed(result)


@needs("qemu-x86_64")
@pytest.mark.parametrize(
    ("cpu", "only"),
    [
        pytest.param("Opteron_G1", SOME_OPS, id="SSE2 alone"),
        pytest.param("SandyBridge", SOME_OPS, id="AVX without AVX2"),
        pytest.param("Haswell,-xsave", SOME_OPS, id="AVX2 that the system has not enabled"),
        # All three get the same kernels, so only the oldest needs to run every one.
        pytest.param("Opteron_G1", [], id="every op on SSE2", marks=pytest.mark.slow),
    ],
)
def test_one_build_runs_on_older_x86_cpus(cpu, only):
    command = ["qemu-x86_64", "-cpu", cpu, sys.executable, "-m", "anydevice"]
    assert baseline_cases(*command, only=["--quick", *only])


def shared_symbols(messages):
    """The functions of AVX objects that the linker could give to baseline code."""
    [folder] = [m["out_dir"] for m in messages if "static=anydevice" in m.get("linked_libs", [])]
    objects = sorted(Path(folder).glob("avx*/*.o"))
    listing = run("nm", "--demangle", "--defined-only", "--extern-only", *objects).stdout
    functions = re.findall(r"^\w+ [TW] (.*)", listing, re.M)
    assert len(functions) > 20
    return [name for name in functions if not re.search(r"::avx\w+::", name)]


def test_avx_objects_share_no_function_with_baseline_code():
    assert shared_symbols(workspace_build()) == []


@pytest.mark.slow
@needs("clang++")
def test_clang_builds_kernels_that_pass():
    env = {"CXX": "ccache clang++" if shutil.which("ccache") else "clang++"}
    env["CARGO_TARGET_DIR"] = standin.BUILDS.parent / "clang"
    assert run(rust_binary(env=env), "doctor", "--device", "cpu").stdout.endswith(" 0 failed\n")
    # The one exception ends the process, and does no arithmetic.
    assert set(shared_symbols(build_command(env=env))) <= {"__clang_call_terminate"}
