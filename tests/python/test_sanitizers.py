"""The whole C++ runtime under ASan and UBSan, in a build whose Rust checks for overflow too."""

import re
import sys

import pytest
import standin
from support import ROOT, instruction_sets, run, unpack_wheel

pytestmark = [standin.linux_only, pytest.mark.sanitizers]
each_instruction_set = pytest.mark.parametrize("name", instruction_sets())


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    """The environment in which Python imports that build."""
    env = {"ANYDEVICE_SANITIZE": "address,undefined,float-cast-overflow"}
    folder = unpack_wheel(ROOT, tmp_path_factory.mktemp("sanitized"), "--locked", env=env)
    return {
        "PYTHONPATH": folder,
        "LD_PRELOAD": standin.preload("asan", "ubsan"),
        # CPython frees little at exit; test_stress.py looks for leaks.
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",
    }


def doctor(env, *arguments):
    report = run(sys.executable, "-m", "anydevice", "doctor", *arguments, env=env).stdout
    return int(re.search(r"(\d+) passed, 0 failed", report)[1])


def run_tests(env, *files):
    command = [sys.executable, "-m", "pytest", "-q", "--capture=sys", *files]
    return run(*command, cwd=ROOT / "tests/python", env=env).stdout


@each_instruction_set
def test_the_op_table_passes(sanitized, name):
    assert doctor({**sanitized, "ANYDEVICE_CPU_ISA": name}, "--device", "cpu") > 20_000


@each_instruction_set
def test_chains_and_edges_pass_beside_guard_pages(sanitized, name):
    files = ["test_kernels.py", "test_ops.py", "test_tensor.py", "test_dlpack.py"]
    assert " passed" in run_tests({**sanitized, "ANYDEVICE_CPU_ISA": name}, *files)


def test_the_host_side_of_cuda_passes(sanitized):
    env = standin.running_machine(**sanitized, CHAINS_DEVICE="cuda", CHAINS=80)
    assert doctor(env, "--device", "cuda", "--quick") > 10_000
    assert "3 passed" in run_tests(env, "test_kernels.py", "-k", "chains")


@pytest.mark.parametrize(
    ("job", "report"),
    [
        ("ad.sum(as_strided(ad.zeros(10**5).numpy(), [10**5 + 16]))", "heap-buffer-overflow"),
        ("ad.sum(as_strided(np.ones(1), [2], [-(2**61)]))", "runtime error: pointer index"),
    ],
)
def test_a_planted_fault_is_reported(sanitized, job, report):
    code = "import numpy as np, anydevice as ad; from numpy.lib.stride_tricks import as_strided\n"
    assert report in run(sys.executable, "-c", code + job, env=sanitized, status=1).stderr
