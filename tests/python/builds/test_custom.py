"""Other crates' kernels: the example as its own project, and the tests of tests/downstream."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
import standin
import vulkan
from releases import LAST_RELEASE, git
from stresses import START, STRESSES
from support import (
    CXX,
    HELPERS,
    MEMORY,
    ROOT,
    program,
    python,
    run,
    run_tests,
    snapshot_repository,
    some_passed,
    unpack_wheel,
)

pytestmark = standin.linux_only
EXAMPLE = ROOT / "examples/custom-kernel"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A copy of the example that depends on a git repository of the working tree."""
    folder = tmp_path_factory.mktemp("outside")
    shutil.copytree(EXAMPLE, folder / "norm", ignore=shutil.ignore_patterns("target"))
    manifest = folder / "norm/Cargo.toml"
    dependency = f'git = "{snapshot_repository(folder / "anydevice").as_uri()}"'
    manifest.write_text(re.sub(r'path = "\.\./[^"]*"', dependency, manifest.read_text()))
    return folder / "norm"


def install(project, target, **env):
    # These let it reuse the dependencies that the checkout has built.
    env |= {
        "CARGO_TARGET_DIR": standin.BUILDS.parent,
        "CARGO_PROFILE_DEV_DEBUG": "line-tables-only",
    }
    return unpack_wheel(project, target, "--strip", env=env)


@pytest.fixture(scope="module")
def installed(project):
    return install(project, project.parent / "installed")


def on_standin(project=EXAMPLE):
    kernels = standin.kernel_library((project / "kernels/norm.ptx").read_text())
    return standin.running_machine(first=[kernels], NORM_DEVICE="cuda")


def example_tests(**env):
    return run(program("devices", "test"), env=env).stdout


def downstream_tests(*arguments, **env):
    return run(program("downstream", "lib"), *arguments, env=env).stdout


@pytest.mark.peers
def test_the_example_matches_torch(project, installed):
    command = [sys.executable, "-m", "pytest", "-q", "tests"]
    assert some_passed(run(*command, cwd=project, env={"PYTHONPATH": installed}).stdout)


@pytest.mark.peers
def test_each_kind_of_array_can_call_the_example(installed):
    paths = os.pathsep.join(map(str, [installed, HELPERS]))
    report = run_tests("builds/calls_to_example.py", "--peers", env={"PYTHONPATH": paths})
    assert " passed" in report
    assert "skipped" not in report


def test_the_examples_cuda_body_runs_on_the_stand_in():
    assert some_passed(example_tests(**on_standin()))


@pytest.mark.parametrize("driver", ["lavapipe", "swiftshader"])
def test_wgsl_bodies_run_on_vulkan(driver):
    machine = vulkan.machine(driver, NORM_DEVICE="vulkan:0", TEST_DEVICE="vulkan:0")
    assert some_passed(example_tests(**machine))
    assert some_passed(downstream_tests("--include-ignored", "declared", **machine))


SUMMED = """
    import anydevice as ad, fused_norm, sys
    x, residual = (ad.full((2, 3), value, device=sys.argv[1]) for value in (1.0, 2.0))
    out, scale = fused_norm.add_rms_norm(x, residual, eps=7)
    assert type(out) is ad.Tensor and out.device == x.device
    print(residual[0, 0].item(), out[1, 2].item(), scale.tolist())
"""


@pytest.fixture
def edit(project, installed):
    def replace(file, old, new):
        path = project / "kernels" / file
        path.write_text(path.read_text().replace(old, new))

    yield replace
    shutil.copytree(EXAMPLE / "kernels", project / "kernels", dirs_exist_ok=True)


def test_editing_a_kernel_rebuilds_it(project, installed, edit, tmp_path):
    assert python(SUMMED, "cpu", env={"PYTHONPATH": installed}) == "3.0 0.75 [0.25, 0.25]"
    edit("norm.cpp", "1 / std::sqrt", "2 / std::sqrt")
    # Other line endings leave the saved PTX current.
    edit("norm.h", "\n", "\r\n")
    built = install(project, tmp_path, NVCC="absent")
    assert python(SUMMED, "cpu", env={"PYTHONPATH": built}) == "3.0 1.5 [0.5, 0.5]"


@pytest.mark.peers
def test_editing_a_cuda_kernel_needs_a_toolkit_once(project, edit, tmp_path):
    edit("norm.h", "scale[row] = factor", "scale[row] = -factor")
    # This is more shared memory than a kernel gets unless the driver is asked for it.
    edit("norm.cpp", "kThreads}", "kThreads, 64 << 10}")
    with pytest.raises(AssertionError, match=r"needs nvcc .*norm.ptx. is from other sources"):
        install(project, tmp_path, NVCC="absent")
    nvcc = Path(sys.prefix) / "cuda-tools/nvidia/cu13/bin/nvcc"
    install(project, tmp_path / "first", NVCC=nvcc, ANYDEVICE_SAVE_PTX=1)
    built = install(project, tmp_path / "second", NVCC="absent")
    env = on_standin(project) | {"PYTHONPATH": built}
    for device in ["cpu", "cuda"]:
        assert python(SUMMED, device, env=env) == "3.0 0.75 [-0.25, -0.25]"


@pytest.mark.parametrize("device", ["cpu", "cuda", "vulkan"])
def test_a_recorded_function_replays_the_extensions_op(installed, device):
    code = """
        import anydevice as ad, fused_norm, sys
        residual = ad.zeros((2, 3), device=sys.argv[1])
        step = ad.record(lambda x: fused_norm.add_rms_norm(x * 2, residual, eps=0)[1])
        scales = [step(ad.full_like(residual, value)) for value in (0.5, 0.5, 1, 2, 4)]
        print(residual[0, 0].item(), [round(1 / scale[1].item()) for scale in scales])
    """
    env = {"cpu": dict, "cuda": on_standin, "vulkan": vulkan.machine}[device]()
    assert python(code, device, env=env | {"PYTHONPATH": installed}) == "16.0 [1, 2, 4, 8, 16]"


def test_the_extension_runs_on_the_packages_vulkan_device(installed):
    env = vulkan.machine(PYTHONPATH=installed)
    assert python(SUMMED, "vulkan:0", env=env) == "3.0 0.75 [0.25, 0.25]"


@pytest.mark.parametrize("device", ["cpu", "vulkan:0"])
def test_the_extensions_results_count_against_the_packages_budget(installed, device):
    code = """
        import anydevice as ad, fused_norm, sys
        ad.DeviceConfig(max_memory={sys.argv[1]: "3.5MiB"}).apply()
        x, residual = (ad.ones((256, 1024), device=sys.argv[1]) for _ in range(2))
        first = fused_norm.add_rms_norm(x, residual)
        try:
            fused_norm.add_rms_norm(x, residual)
        except ad.Error as error:
            print(error.kind, residual[0, 0].item())
        del first
        print(fused_norm.add_rms_norm(x, residual, eps=7)[0][0, 0].item())
    """
    env = vulkan.machine(PYTHONPATH=installed)
    assert python(code, device, env=env) == "out_of_memory 2.0\n0.75"


@pytest.mark.parametrize("stress", STRESSES.values(), ids=STRESSES)
def test_the_extension_bears_threads_forks_interrupts_and_exit(installed, stress):
    code = """
        import fused_norm
        def norm(x):
            return fused_norm.add_rms_norm(x, x * 2)[0]
        x, recorded = ad.ones((512, 256)), ad.record(norm)
        JOBS = [lambda: float(norm(x).sum()), lambda: float(recorded(x).sum())] * 2
    """
    assert python(START + code + stress, env={"PYTHONPATH": installed}) == "True"


def test_the_extension_fails_under_a_cap_and_then_works(installed):
    code = """
        import fused_norm
        ad.set_num_threads(1)
        x, residual = ad.ones((1 << 14, 1024)), ad.ones((1 << 14, 1024))
        cap(30 << 20)
        try:
            fused_norm.add_rms_norm(x, residual)
        except MemoryError:
            print(fused_norm.add_rms_norm(x[:1], residual[:1], eps=12)[0][0, 0].item())
    """
    assert python(MEMORY + code, env={"PYTHONPATH": installed}) == "0.5"


def test_the_extension_uses_the_packages_threads(installed):
    code = """
        import anydevice as ad, fused_norm, pathlib
        def workers():
            return len(list(pathlib.Path("/proc/self/task").iterdir()))
        ad.set_num_threads(1)
        x, residual, before = ad.ones((4096, 256)), ad.ones((4096, 256)), workers()
        for threads in (1, 3):
            ad.set_num_threads(threads)
            fused_norm.add_rms_norm(x, residual)
            print(workers() - before)
        ad.exp(x)
        print(workers() - before)
    """
    assert python(code, env={"PYTHONPATH": installed}).split() == ["0", "2", "2"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("sys.modules['anydevice'] = None", "fused_norm needs the anydevice package"),
        ("del native._extension_table", "is version 1, but the installed .* has version 0"),
        ("native._extension_table = table(99)", "has version 99; rebuild fused_norm"),
    ],
)
def test_the_extension_is_refused_on_import_unless_the_package_fits(installed, change, message):
    code = f"""
        import ctypes, sys
        import anydevice._native as native
        name, version = b"anydevice._native._extension_table", ctypes.c_uint32()
        def table(number):
            version.value, new = number, ctypes.pythonapi.PyCapsule_New
            new.restype = ctypes.py_object
            return new(ctypes.byref(version), name, None)
        {change}
        if sys.modules["anydevice"] is None:
            del sys.modules["anydevice._native"]
        try:
            import fused_norm
        except ImportError as error:
            print(error)
    """
    assert re.search(message, python(code, env={"PYTHONPATH": installed}))


@pytest.mark.peers
def test_the_last_releases_example_still_builds_with_a_runtime_of_its_own(project, tmp_path):
    source = re.search(r'git = "[^"]*"', (project / "Cargo.toml").read_text())[0]
    for name in git("ls-tree", "-r", "--name-only", LAST_RELEASE, EXAMPLE).split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        text = git("show", f"{LAST_RELEASE}:{name}")
        (tmp_path / name).write_text(re.sub(r'path = "\.\./[^"]*"', source, text))
    env = {"PYTHONPATH": install(tmp_path / "examples/custom-kernel", tmp_path / "installed")}
    assert python(SUMMED, "cpu", env=env) == "3.0 0.75 [0.25, 0.25]"
    code = """
        import sys
        sys.modules["anydevice"] = None
        import numpy as np, torch
        from fused_norm import add_rms_norm
        class Lender:
            def __dlpack__(self, **options):
                return np.ones(2, "f4").__dlpack__(**options)
        out, _ = add_rms_norm(Lender(), np.ones(2, "f4"), eps=0)
        print(repr(out.to(torch.device("cpu")).device), torch.from_dlpack(out).tolist())
        add_rms_norm(out, out)
    """
    with pytest.raises(
        AssertionError, match=r"(?s)'cpu' \[1.0, 1.0\].*\nValueError: add_rms_norm: "
    ):
        python(code, env=env)


@pytest.mark.parametrize("order", [1, -1], ids=["Xlib first", "ours first"])
def test_our_headers_compile_beside_xlibs_macros(order):
    if not Path("/usr/include/X11/Xlib.h").exists():
        pytest.skip("needs libx11-dev")
    ours = [f"anydevice/{path.name}" for path in ROOT.glob("include/anydevice/*.h")]
    ours.remove("anydevice/c10.h")
    first, second = [["X11/Xlib.h", "X11/Xutil.h"], ours][::order]
    source = "".join(f"#include <{name}>\n" for name in first + second)
    source += "Bool flag = True; static_assert(anydevice::kBool == anydevice::DType{0});"
    run(*CXX, "-std=c++17", "-fsyntax-only", "-I", ROOT / "include", "-xc++", "-", input=source)


def test_a_misbehaving_op_gives_errors_that_name_it():
    assert some_passed(downstream_tests("--ignored", "invalid_ptx", **standin.machine()))
