"""scripts/gpu-check: on the stand-in driver, on the CPU, and with a scripted `doctor`."""

import os
import re
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
import standin
import vulkan
from standin import running_machine
from support import HELPERS, ROOT, run

SCRIPT = [sys.executable, ROOT / "scripts/gpu-check"]
NO_GPU = "import types; cuda = types.SimpleNamespace(is_available=lambda: False)"
NO_VULKAN = {"VK_DRIVER_FILES": "none.json", "VK_ICD_FILENAMES": "none.json"}
HEALTHY = 'print("  add   9 cases  ok"); print("9 passed, 0 failed")'
HANGS = 'import os, time; print("doctor is", os.getpid()); time.sleep(600)'
SANITIZER_REPORT = """========= COMPUTE-SANITIZER
========= Error: Race reported between Write access at softmax_f32
9 passed, 0 failed
========= RACECHECK SUMMARY: 1 hazard displayed"""


@pytest.fixture(autouse=True)
def _the_log_goes_to_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def gpu_check(*arguments, env=None, status=0):
    return run(*SCRIPT, *arguments, env=env, status=status).stdout


def verdicts(output):
    report = output.partition("Report, to paste")[2]
    groups = re.findall(r"(?ms)^(passed|failed|skipped)(?: \(.*?\))?:\s+(\w+(?:,\s+\w+)*)$", report)
    return {name: verdict for verdict, names in groups for name in re.findall(r"\w+", names)}


def first_failure(output):
    return output.splitlines()[-2].removeprefix("First failure: ")


def scripted(doctor=None, torch=NO_GPU):
    """An environment in which `python -m anydevice` and `import torch` run this code."""
    folder = Path("scripted").resolve()
    folder.mkdir(exist_ok=True)
    (folder / "torch.py").write_text(torch)
    if doctor is not None:
        (folder / "anydevice.py").write_text(textwrap.dedent(doctor))
    paths = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    return {"PYTHONPATH": paths, "ANYDEVICE_CUBLAS": ""}


@standin.linux_only
@pytest.mark.peers
def test_a_fault_planted_in_add_is_the_first_failure_named():
    faults = [("binary.cuh", f"(a) {sign} Wrapping<C>(b);", f"(a) {sign} b + 1;") for sign in "+-"]
    env = scripted() | running_machine(first=standin.with_faults(faults, ["binary"]))
    output = gpu_check("--quick", "--op=negative", "--op=subtract", "--op=add", env=env, status=1)
    failures = re.findall(r"FAILED: (\w+)", output)
    assert failures[:2] == ["add", "subtract"]
    assert re.match(r"small_cases: add .* element \d+ is ", first_failure(output))
    assert re.search(r"negative +\d+ cases +ok", output)


@standin.linux_only
def test_chosen_checks_run_alone_and_all_the_output_is_in_the_log():
    chosen = ["products_without_cublas", "op_table"]
    output = gpu_check(*chosen, "--quick", "--op=add", "--op=linear", env=running_machine())
    assert verdicts(output) == dict.fromkeys(chosen, "passed")
    assert re.findall(r"(\w+) +\d+ cases +ok", output) == ["add", "linear", "linear"]
    assert Path("gpu-check.log").read_text() == output


@standin.linux_only
def test_the_chat_model_gives_the_cpus_logits_on_the_stand_in():
    output = gpu_check("chat_model", env=running_machine())
    assert verdicts(output) == {"chat_model": "passed"}
    assert output.count("the logits are within") == 4


def test_the_list_has_the_names_that_can_be_chosen():
    names = [line.split()[0] for line in gpu_check("--list").splitlines()]
    message = run(*SCRIPT, "op_tabel", status=2).stderr
    assert f"unknown check 'op_tabel'; the checks are {', '.join(names)}\n" in message
    assert "op_table" in names
    assert not Path("gpu-check.log").exists()


def test_a_run_in_which_torch_sees_no_gpu_is_incomplete():
    output = gpu_check("op_table", "capture", "timings", env=scripted(HEALTHY), status=2)
    assert verdicts(output) == {"op_table": "passed", "capture": "skipped", "timings": "skipped"}
    assert "Incomplete: torch sees no CUDA device" in output
    assert "Incomplete: every check was skipped" in gpu_check("--rehearse", "capture", status=2)


@pytest.mark.parametrize(
    ("torch", "failure"),
    [
        ("import os; os.kill(os.getpid(), 9)", "was killed by signal 9"),
        ("import os; os._exit(3)", "exited with status 3"),
        ("raise RuntimeError('an illegal\\naccess')", "RuntimeError: an illegal access"),
        ("assert 1 + 1 == 3", "AssertionError: assert 1 + 1 == 3"),
    ],
)
def test_a_check_that_crashes_fails_alone(torch, failure):
    env = scripted(HEALTHY, torch)
    sanitizer = Path("scripted/compute-sanitizer").resolve()
    sanitizer.write_text('#!/bin/sh\nwhile [ "${1#--}" != "$1" ]; do shift; done\nexec "$@"\n')
    sanitizer.chmod(0o755)
    env["PATH"] = f"{sanitizer.parent}{os.pathsep}{os.environ['PATH']}"
    output = gpu_check("discovery", "memcheck", env=env, status=1)
    assert verdicts(output) == {"discovery": "failed", "memcheck": "passed"}
    assert first_failure(output).startswith(f"discovery: {failure}")


@pytest.mark.parametrize(
    ("doctor", "failure"),
    [
        ("import os; print('  exp 9 cases  ok'); os.kill(os.getpid(), 9)", "signal 9 .*: exp 9"),
        ("raise SystemExit('no driver')", "exited with status 1; its last line was: no driver"),
        (
            f"print({SANITIZER_REPORT!r}); raise SystemExit(1)",
            "says: Error: Race .* at softmax_f32",
        ),
        ("print('0 passed, 0 failed')", "did not say that any case passed"),
    ],
)
def test_a_doctor_that_does_not_end_well_fails(doctor, failure):
    assert re.search(failure, first_failure(gpu_check("op_table", env=scripted(doctor), status=1)))


def has_ended(output):
    """Whether the doctor that HANGS is gone, or only waits to be reaped."""
    pid = re.search(r"doctor is (\d+)", output)[1]
    try:
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


@standin.linux_only
def test_a_hang_is_cut_short_with_its_output_and_the_run_goes_on():
    doctor = f"""
        print("  matmul   9 cases  FAILED\\n    matmul of float32: wrong")
        {HANGS}
    """
    checks, start = ["products_without_cublas", "timings"], time.monotonic()
    output = gpu_check(*checks, "--seconds=10", env=scripted(doctor), status=1)
    assert time.monotonic() - start < 30
    assert list(verdicts(output).values()) == ["failed", "skipped"]
    assert "matmul of float32: wrong (then it timed out after 6 s)" in first_failure(output)
    assert has_ended(output)


@standin.linux_only
def test_output_comes_at_once_and_a_run_that_is_stopped_has_a_summary():
    command = [*SCRIPT, "--log=mine.log", "op_table", "timings"]
    env = {**os.environ, **scripted(HANGS)}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        early = process.stdout.readline() + process.stdout.readline()
        logged = Path("mine.log").read_text()
        process.send_signal(signal.SIGTERM)
        rest = process.stdout.read()
    assert (logged, process.returncode) == (early, 1)
    assert first_failure(rest) == "op_table: was interrupted"
    assert verdicts(rest) == {"op_table": "failed", "timings": "failed"}
    assert has_ended(early)


def listing_kernels(matmul_by, with_cublas, without_cublas):
    """A doctor that launches the named kernels, and counts its runs in a file."""
    doctor = f"""
        import os, sys
        print("run", file=open("runs", "a"))
        launched = {without_cublas!r} if os.environ["ANYDEVICE_CUBLAS"] == "0" else {with_cublas!r}
        print("anydevice 0.1.0 on cuda:0: GPU, sm_90; matmul by {matmul_by}")
        for name in ["unary_f32", "tiled_f32", "epilogue_f64"] * ("--kernels" in sys.argv):
            print("  kernel", name, "launched" if name[:-4] in launched else "not launched")
        print("9 passed, 0 failed")
    """
    return scripted(doctor)


@pytest.mark.parametrize("earlier", [[], ["op_table", "products_without_cublas"]])
@pytest.mark.parametrize(
    ("matmul_by", "with_cublas", "without_cublas", "status", "text"),
    [
        ("cuBLAS", "unary epilogue", "tiled", 0, "3 of 3 kernels were launched"),
        ("cuBLAS", "epilogue", "", 1, "kernel_coverage: never launched: unary_f32, tiled_f32\n"),
        ("cuBLAS", "unary", "tiled", 1, "kernel_coverage: never launched: epilogue_f64\n"),
        ("our kernel", "unary tiled", "tiled", None, "and epilogue_f64 run only with it"),
    ],
)
def test_every_kernel_must_be_launched_with_cublas_or_without(
    earlier, matmul_by, with_cublas, without_cublas, status, text
):
    env = listing_kernels(matmul_by, with_cublas, without_cublas)
    output = gpu_check(*earlier, "kernel_coverage", env=env, status=status)
    assert text in output
    assert (
        verdicts(output)["kernel_coverage"] == {0: "passed", 1: "failed", None: "skipped"}[status]
    )
    assert Path("runs").read_text() == "run\nrun\n"


def test_a_doctor_that_lists_no_kernels_covers_none():
    output = gpu_check("kernel_coverage", env=scripted(HEALTHY), status=1)
    assert "op_table ended before it listed the kernels" in first_failure(output)


@standin.linux_only
def test_cublas_that_is_present_must_be_used():
    libraries = [standin.driver(), standin.nvml(), standin.blas()]
    used = running_machine(libraries=libraries, ANYDEVICE_CUBLAS=libraries[2] / "libcublas.so.13")
    assert verdicts(gpu_check("cublas_is_used", env=used)) == {"cublas_is_used": "passed"}

    from_pip = Path("scripted/nvidia/cu13/lib/libcublas.so.13").resolve()
    from_pip.parent.mkdir(parents=True)
    from_pip.touch()
    unused = scripted() | running_machine(libraries=libraries)
    failure = first_failure(gpu_check("cublas_is_used", env=unused, status=1))
    assert failure.startswith(f"cublas_is_used: cuBLAS is present ({from_pip}")
    assert "libcublas.so.13 on the loader's path" in failure
    assert "matmul by anydevice's own kernel" in failure


@pytest.mark.peers
def test_the_gpu_check_runs_as_far_as_it_can_without_a_gpu():
    found = verdicts(gpu_check("--rehearse", "--quick", env=NO_VULKAN))
    assert [name for name in found if found[name] != "skipped"] == [
        "small_cases",
        "chat_model",
        "layer_timings",
        "token_and_prompt",
        "op_table",
        "products_without_cublas",
        "edge_cases",
        "large_grids",
        "large_grids_without_cublas",
        "timings",
        "timings_without_cublas",
        "first_use",
        "whole_model",
    ]


@standin.linux_only
@pytest.mark.peers
def test_the_vulkan_checks_run_on_a_software_driver():
    checks = ["vulkan_small_cases", "vulkan_chat_model", "vulkan_op_table", "vulkan_timings"]
    output = gpu_check("--rehearse", "--quick", "--op=add", *checks, env=vulkan.machine())
    assert verdicts(output) == dict.fromkeys(checks, "passed")
    assert "on vulkan:0: llvmpipe" in output
    assert output.count("memory-bound kernels") == 2


@pytest.mark.peers
def test_wrong_results_fail_the_timings():
    env = scripted()
    Path("scripted/torch.py").unlink()
    code = """
        import anydevice as ad
        def nan_at_the_end(x, exp=ad.exp):
            y = exp(x)
            ad.multiply(y[-1, -1], float("nan"), out=y[-1, -1])
            return y
        ad.exp, ad.argmax = nan_at_the_end, lambda x, axis, f=ad.argmax: f(x, axis=axis) + 1
        ad.softmax = lambda x, softmax=ad.softmax: softmax(x) * 1.03
    """
    Path("scripted/sitecustomize.py").write_text(textwrap.dedent(code))
    output = gpu_check("--rehearse", "timings", env=env, status=1)
    assert re.findall(r"FAILED: \S+ (\w+)", output) == ["exp", "argmax", "softmax"] * 2
    assert "exp: 1 of 16384 elements differ; element 16383 is nan" in first_failure(output)


def large_grids(env):
    """Runs them all without cuBLAS, and then the products with it."""
    command = [sys.executable, HELPERS / "grids_on_standin.py"]
    library = standin.blas() / "libcublas.so.13"
    with_cublas = env | {"ANYDEVICE_CUBLAS": library, "STANDIN_BLAS_MATCHES_ANY": 1}
    return [run(*command, env=env), run(*command, "products", env=with_cublas)]


@standin.linux_only
@pytest.mark.peers
def test_the_large_grids_give_every_kind_of_kernel_its_largest_grid():
    # In place of each kernel, one that only prints its name and its number of blocks. cuBLAS
    # follows the addresses that one of them lists, so that one also runs.
    text = """
        #include <dlfcn.h>
        #include <cstdio>
        #include <cstdlib>
        #include <cstring>
        #include "threads.h"
        static void list_addresses(const char* arguments) {
          static auto* real = dlsym(dlopen(getenv("MATMUL"), RTLD_NOW), "standin_batch_addresses");
          static_cast<const standin::Kernel*>(real)->run(arguments);
        }
        #define REPORT(name, bytes) extern "C" const standin::Kernel standin_##name = { \\
          [](const char* arguments) { \\
            if (blockIdx.x + threadIdx.x == 0) fprintf(stderr, #name " %u\\n", gridDim.x); \\
            if (strcmp(#name, "batch_addresses") == 0) list_addresses(arguments); \\
          }, bytes};
    """
    ptx = "".join(path.read_text() for path in sorted(ROOT.glob("cpp/backend/cuda/ptx/*.ptx")))
    entries = re.findall(r"\.entry (\w+)\(\s*\.param .*\[(\d+)\]", ptx)
    assert len(entries) == ptx.count(".entry ")
    text += "".join(f"REPORT({name}, {size})\n" for name, size in entries)
    library = standin.build("libreport.so", [], standin.with_driver(), text) / "libreport.so"
    matmul = standin.kernel_library((ROOT / "cpp/backend/cuda/ptx/matmul.ptx").read_text())
    env = standin.machine(STANDIN_KERNELS=library, MATMUL=matmul)
    launches = "".join(result.stderr for result in large_grids(env))

    def kinds(names):
        return {re.sub(r"(_([a-z]*\d+|int|[rc]{2}|[A-Z].*))+$", "", name) for name in names}

    grids = re.findall(r"^(\w+) (\d+)$", launches, re.M)
    largest = max(int(blocks) for _, blocks in grids)
    assert (
        f"BLOCKS_PER_PROCESSOR = {largest}\n"
        in (ROOT / "tests/hardware/gpu_check/grids.py").read_text()
    )
    full = [name for name, blocks in grids if int(blocks) == largest]
    # An upload is one block, and a fused dense product has a lower limit of its own.
    assert kinds(full) == kinds(name for name, _ in entries) - {"upload", "linears"}


@standin.linux_only
@pytest.mark.peers
@pytest.mark.slow
def test_the_large_grids_match_torch_on_the_stand_in():
    for result in large_grids(running_machine()):
        lines = result.stdout.splitlines()
        assert lines and [line for line in lines if not line.endswith(": same")] == []
