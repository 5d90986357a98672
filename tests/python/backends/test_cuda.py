"""The CUDA back end, on the stand-in driver. scripts/gpu-check is for a real one."""

import re
import shutil
import sys
from pathlib import Path

import anydevice as ad
import pytest
import standin
from standin import machine, running_machine
from support import (
    CXX,
    HELPERS,
    ON_ANY_DEVICE,
    ROOT,
    SOME_DTYPES,
    cases_passed,
    command,
    python,
    python_example,
    run,
    run_tests,
    rust_example,
    some_passed,
)

pytestmark = standin.linux_only
WITH_TILES = ["--op=matmul", "--op=linear", "--op=attention"]


def doctor(env, *arguments, **options):
    return command("doctor", "--device", "cuda", *arguments, env=env, **options)


def test_the_op_table_passes_and_launches_every_kernel_that_does_not_serve_cublas():
    result = doctor(running_machine(), "--kernels")
    unused = re.findall(r"kernel (\w+) not launched", result.stdout)
    assert set(unused) <= {"epilogue_f64", "batch_addresses"}
    assert "kernel tensor_attention_256_bf16 launched" in result.stdout
    assert "not supported" not in result.stdout
    assert "on cuda:0: Stand-in GPU, sm_90; matmul by anydevice's own kernel" in result.stdout
    assert cases_passed(result)


def test_a_turing_card_does_without_the_newer_instructions():
    result = doctor(running_machine("Turing,16,75,1"), "--no-huge", "--kernels", *WITH_TILES)
    assert "tensor_" not in result.stdout
    assert cases_passed(result)


def test_work_is_split_among_many_processors():
    ops = [*WITH_TILES, "--op=linear_quantized", "--op=sum"]
    assert cases_passed(doctor(running_machine("H,16,90,1,wide"), "--no-huge", *ops, *SOME_DTYPES))


@pytest.mark.sanitizers
@pytest.mark.slow
@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_the_op_table_passes_under_a_sanitizer(sanitizer):
    env = running_machine(sanitizer=sanitizer, first=standin.kernels(sanitizer))
    # TSan is many times slower, and a kernel has the same barriers for each dtype of a kind.
    only = ["--no-huge", *SOME_DTYPES] if sanitizer == "thread" else []
    assert cases_passed(doctor(env, *only, timeout=3600))


@pytest.mark.sanitizers
@pytest.mark.parametrize("op", ["take", "top_k"])
def test_kernels_whose_addresses_depend_on_values_pass_under_asan(op):
    env = running_machine(sanitizer="address", first=standin.kernels("address", op))
    assert cases_passed(doctor(env, "--no-huge", f"--op={op}"))


@pytest.mark.sanitizers
@pytest.mark.peers
@pytest.mark.parametrize(
    ("sanitizer", "file", "right", "wrong", "report"),
    [
        (
            "address",
            "pack.cuh",
            "if (i < count) first[",
            "if (i <= count) first[",
            "heap-buffer-overflow",
        ),
        ("address", "team.cuh", "by_warp[kWarp];", "by_warp[1];", "global-buffer-overflow"),
        pytest.param(
            *("thread", "team.cuh", "= value;\n  __syncthreads();", "= value;", "data race"),
            marks=pytest.mark.slow,
        ),
    ],
    ids=["global write", "shared write", "missing barrier"],
)
def test_a_planted_fault_fails_the_table(sanitizer, file, right, wrong, report):
    first = standin.with_faults([(file, right, wrong)], ["rows"], sanitizer)
    result = doctor(running_machine(sanitizer=sanitizer, first=first), "--op=softmax", status=None)
    assert result.returncode != 0
    assert report in result.stderr


def test_awkward_values_give_the_right_results():
    assert " passed" in run_tests(*ON_ANY_DEVICE, env=running_machine(CHAINS_DEVICE="cuda"))


def test_a_card_without_memory_pools_works_too():
    assert cases_passed(
        doctor(running_machine("Virtual,16,86,1,poolless"), "--quick", "--op", "sum")
    )


def test_products_pass_through_cublas():
    env = running_machine(ANYDEVICE_CUBLAS=standin.blas() / "libcublas.so.13")
    result = doctor(env, "--op", "matmul", "--op", "linear")
    assert "matmul by cuBLAS 13.1" in result.stdout
    assert cases_passed(result)


def test_a_bias_and_a_batch_of_permuted_heads_each_take_one_call_of_cublas():
    code = """
        import ctypes, anydevice as ad
        x = ad.full((4, 16, 3, 8), 1, "bfloat16", "cuda")
        scores = x.permute(0, 2, 1, 3) @ x.permute(0, 2, 3, 1)
        library = ctypes.CDLL("libcublas.so.13")
        print(float(ad.min(scores)), library.standin_blas_products())
        print(float(ad.min(ad.linear(scores, scores[0, 0], scores[0, 0, 0]))))
        print(library.standin_blas_products(), library.standin_lt_products())
        print(library.standin_lt_objects())
    """
    env = running_machine(ANYDEVICE_CUBLAS=standin.blas() / "libcublas.so.13")
    assert python(code, env=env).split() == ["8.0", "1", "1032.0", "1", "1", "0"]


def test_cublas_starts_outside_a_capture_and_is_tried_again_after_a_failure():
    code = """
        import ctypes, os, anydevice as ad, framework
        library = ctypes.CDLL(os.environ["ANYDEVICE_CUBLAS"])
        x, framework.current_stream = ad.ones((8, 8), device="cuda"), framework.new_stream()
        row = framework.Array([1] * 8)
        with framework.capture(framework.current_stream) as graph:
            y = ad.add(x, row) @ x
        framework.replay(graph)
        print(float(ad.min(y)), library.standin_blas_products())
        library.standin_blas_fail_to_start(1)
        for _ in range(2):
            print(float(ad.min(x @ x)), library.standin_blas_products())
    """
    env = running_machine(ANYDEVICE_CUBLAS=standin.blas() / "libcublas.so.13", PYTHONPATH=HELPERS)
    assert python(code, env=env).splitlines() == ["16.0 0", "8.0 0", "8.0 1"]


def test_a_brief_report_has_the_total_and_each_formats_speed():
    lines = doctor(running_machine(), "--brief", "--no-huge", "--op=add").stdout.splitlines()
    assert re.fullmatch(r"\d+ passed, 0 failed", lines[1])
    speeds = [re.fullmatch(r"  (\w+) +1 row .* of the copy(; 8 rows .* ms)?", x) for x in lines[3:]]
    assert {"Q4_K", "Q8_0", "MXFP4"} < {found[1].upper() for found in speeds}


@pytest.fixture
def with_pips_cublas(tmp_path):
    """An environment with cuBLAS 13.1 from pip, and another version's cuBLASLt on the path."""
    shutil.copytree(standin.blas(), tmp_path / "site-packages/nvidia/cu13/lib")
    libraries = [standin.driver(), standin.nvml(), standin.blas_lt(130000)]
    return running_machine(
        libraries=libraries, ANYDEVICE_CUBLAS=None, PYTHONPATH=tmp_path / "site-packages"
    )


def test_pips_cublas_is_found_and_gets_its_own_cublaslt(with_pips_cublas):
    code = """
        import ctypes, anydevice as ad
        x = ad.asarray([[1, 2], [3, 4]], "float32", "cuda")
        product, library = (x @ x).tolist(), ctypes.CDLL("libcublas.so.13")
        print(product, library.standin_blas_products(), library.cublasLtGetVersion())
    """
    assert python(code, env=with_pips_cublas) == "[[7.0, 10.0], [15.0, 22.0]] 1 130100"


def test_cublas_is_not_used_beside_another_versions_cublaslt(with_pips_cublas):
    env = {**with_pips_cublas, "LD_PRELOAD": "libcublasLt.so.13"}
    result = doctor(env, "--quick", "--op", "matmul")
    assert re.search("own kernel, as .* is cuBLAS 13.1.0 but .* cuBLASLt 13.0.0", result.stdout)
    assert cases_passed(result)


def test_streams_lifetimes_and_errors():
    env = running_machine("A,16,90,1;A,16,90,1;A,16,90,1,full,alone")
    assert " passed" in run_tests("backends/on_standin.py", env=env)


def test_graphs():
    assert " passed" in run_tests("backends/graphs_on_standin.py", env=running_machine())


def test_replays():
    env = running_machine("A,16,90,1;A,16,90,1")
    assert " passed" in run_tests("backends/replays_on_standin.py", env=env)


@pytest.mark.slow
def test_a_tensor_of_billions_of_elements():
    arguments = ["backends/on_standin.py", "--slow", "-m", "slow"]
    assert some_passed(run_tests(*arguments, env=running_machine()))


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ({"STANDIN_FAULT": "stub"}, "libcuda.so.1 is a stub for linking"),
        ({"STANDIN_FAULT": "mismatch"}, "the two drivers differ (error 803)"),
        ({"STANDIN_VERSION": 11080}, "the driver is for CUDA 11.8"),
        ({"gpus": "V100,16,70,1"}, "V100 is sm_70"),
        ({"CUDA_VISIBLE_DEVICES": ""}, "the driver sees no GPU"),
        ({"libraries": []}, "no NVIDIA driver is installed"),
    ],
)
def test_an_unusable_driver_has_its_own_error_and_the_process_goes_on(settings, text):
    if settings.get("libraries") == [] and "cuda" not in ad.discover().notes:
        pytest.skip("this machine has a real driver")
    code = """
        import anydevice as ad
        for _ in range(2):
            try:
                print(ad.zeros(1, device="cuda"))
            except RuntimeError as error:
                print(error)
        print(ad.zeros(1).tolist())
    """
    first, second, last = python(code, env=machine(**settings)).splitlines()
    assert first.startswith("zeros: cuda:0 is not available: ")
    assert (text in first, second, last) == (True, first, "[0.0]")


def test_the_quickstart_finds_the_gpu_and_gives_the_same_words_there():
    on_cpu = rust_example("quickstart", "cpu", env=running_machine()).stdout
    on_gpu = rust_example("quickstart", env=running_machine()).stdout
    assert on_gpu == on_cpu.replace("on cpu:", "on cuda:0:") != on_cpu


@pytest.mark.peers
@pytest.mark.parametrize("example", [rust_example, python_example])
def test_similar_words_are_the_same_on_cuda(example):
    expected = python_example("similar_words", "king", "--device", "cpu").stdout.split()[1::2]
    found = example("similar_words", "king", "--device", "cuda", env=running_machine()).stdout
    assert found.split()[1::2] == expected


def check_declarations(*flags):
    folders = ["-I", ROOT / "cpp", standin.cuda_headers()]
    run(*CXX, "-std=c++17", "-fsyntax-only", *flags, *folders, ROOT / "tests/cpp/declarations.cpp")


def test_our_driver_declarations_match_cuda_h():
    check_declarations()
    check_declarations("-D__CUDA_API_VERSION_INTERNAL")


@pytest.mark.peers
def test_our_cublas_declarations_match_its_header():
    compiler = Path(sys.prefix) / "cuda-tools/nvidia/cu13/include"
    check_declarations("-DANYDEVICE_CHECK_CUBLAS", "-isystem", compiler)
