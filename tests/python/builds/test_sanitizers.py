"""The whole C++ runtime under ASan and UBSan, in a build whose Rust checks for overflow too."""

import sys

import pytest
import standin
from support import (
    ROOT,
    SOME_DTYPES,
    cases_passed,
    extensions,
    instruction_sets,
    run,
    run_tests,
    some_passed,
    unpack_wheel,
)

pytestmark = [standin.linux_only, pytest.mark.sanitizers]
*NARROWER, WIDEST = instruction_sets()
each_instruction_set = pytest.mark.parametrize(
    "name", [WIDEST, *(pytest.param(name, marks=pytest.mark.slow) for name in NARROWER)]
)


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory, pytestconfig):
    """The environment in which Python imports that build."""
    env = {"ANYDEVICE_SANITIZE": "address,undefined,float-cast-overflow"}
    if not pytestconfig.getoption("slow"):
        env["ANYDEVICE_SANITIZE_ISAS"] = ",".join([WIDEST, *extensions()])
    folder = unpack_wheel(ROOT, tmp_path_factory.mktemp("sanitized"), "--locked", env=env)
    return {
        "PYTHONPATH": folder,
        "LD_PRELOAD": standin.preload("asan", "ubsan"),
        # CPython frees little at exit; test_stress.py looks for leaks.
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",
    }


def doctor(env, *arguments):
    return cases_passed(run(sys.executable, "-m", "anydevice", "doctor", *arguments, env=env))


def test_most_of_the_op_table_passes(sanitized):
    assert doctor(sanitized, "--device", "cpu", "--no-huge", *SOME_DTYPES)


@pytest.mark.slow
@pytest.mark.parametrize("name", instruction_sets())
def test_the_op_table_passes(sanitized, name):
    assert doctor({**sanitized, "ANYDEVICE_CPU_ISA": name}, "--device", "cpu")


@each_instruction_set
def test_chains_and_edges_pass_beside_guard_pages(sanitized, name):
    files = [
        "ops/test_kernels.py",
        "ops/test_model_ops.py",
        "ops/test_ops.py",
        "ops/test_shapes.py",
        "tensors/test_tensor.py",
        "tensors/test_dlpack.py",
    ]
    assert " passed" in run_tests(*files, env={**sanitized, "ANYDEVICE_CPU_ISA": name})


def test_the_host_side_of_cuda_passes(sanitized):
    env = standin.running_machine(**sanitized, CHAINS_DEVICE="cuda", CHAINS=80)
    assert doctor(env, "--device", "cuda", "--quick", *SOME_DTYPES)
    assert some_passed(run_tests("ops/test_kernels.py", "-k", "chains", env=env))


@pytest.mark.parametrize(
    ("job", "report"),
    [
        ("ad.sum(as_strided(ad.zeros(10**5).numpy(), [10**5 + 16]))", "400000-byte region"),
        ("ad.sum(as_strided(np.ones(1), [2], [-(2**61)]))", "runtime error: pointer index"),
    ],
)
def test_a_planted_fault_is_reported(sanitized, job, report):
    code = "import numpy as np, anydevice as ad; from numpy.lib.stride_tricks import as_strided\n"
    assert report in run(sys.executable, "-c", code + job, env=sanitized, status=1).stderr
