"""Other crates' kernels: the example as its own project, and the tests of tests/downstream."""

import os
import shutil
import sys
from pathlib import Path

import pytest
import standin
from support import CXX, ROOT, python, run, snapshot_repository, unpack_wheel

pytestmark = standin.linux_only
EXAMPLE = ROOT / "examples/custom-kernel"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A copy of the example that depends on a git repository of the working tree."""
    folder = tmp_path_factory.mktemp("outside")
    shutil.copytree(EXAMPLE, folder / "rope", ignore=shutil.ignore_patterns("target"))
    manifest = folder / "rope/Cargo.toml"
    dependency = f'git = "{snapshot_repository(folder / "anydevice").as_uri()}"'
    manifest.write_text(manifest.read_text().replace('path = "../.."', dependency))
    return folder / "rope"


def install(project, target, **env):
    env["CARGO_TARGET_DIR"] = standin.BUILDS.parent
    return unpack_wheel(project, target, "--release", env=env)


@pytest.fixture(scope="module")
def installed(project):
    return install(project, project.parent / "installed")


def example_tests(project, installed, **env):
    command = [sys.executable, "-m", "pytest", "-q", "tests"]
    assert " passed" in run(*command, cwd=project, env={**env, "PYTHONPATH": installed}).stdout


def on_standin():
    kernels = standin.kernel_library((EXAMPLE / "rope.ptx").read_text())
    return standin.running_machine(first=[kernels], ROPE_DEVICE="cuda")


def test_the_example_passes_its_tests_on_the_cpu_and_the_stand_in(project, installed):
    example_tests(project, installed)
    example_tests(project, installed, **on_standin())


@pytest.mark.peers
def test_the_example_builds_its_kernel_with_a_toolkit(project, tmp_path):
    toolkit = Path(sys.prefix) / "cuda-tools/nvidia/cu13/bin"
    (project / "rope.ptx").unlink()
    built = install(project, tmp_path, PATH=f"{os.environ['PATH']}:{toolkit}")
    shutil.copy(EXAMPLE / "rope.ptx", project)
    example_tests(project, built, **on_standin())


@pytest.mark.peers
def test_tensors_pass_between_torch_and_both_wheels_without_copies(installed):
    code = """
        import anydevice as ad, rope, torch
        x, out = torch.ones(1, 1, 2), torch.zeros(1, 1, 2)
        theirs = rope.rope(x, ad.zeros((1, 1)), torch.ones(1, 1).numpy(), out=ad.from_dlpack(out))
        ours = ad.multiply(theirs, 3, out=theirs)
        assert {torch.from_dlpack(t).data_ptr() for t in (theirs, ours)} == {out.data_ptr()}
        for device in ("cpu", torch.device("cpu"), ad.Device("cpu")):
            assert theirs.to(device).device == "cpu"
        print(out.tolist(), type(theirs) is ad.Tensor)
    """
    assert python(code, env={"PYTHONPATH": installed}) == "[[[-3.0, 3.0]]] False"


@pytest.mark.peers
def test_autograd_counts_a_custom_ops_writes_even_through_our_view(installed):
    code = """
        import anydevice as ad, rope, torch
        x, angle, out = torch.ones(1, 1, 2), torch.ones(1, 1), torch.zeros(1, 1, 2)
        for target in (out, ad.from_dlpack(out)):
            result = rope.rope(x, angle, angle, out=target)
        ad.negative(result, out=result)
        print(out._version)
    """
    assert python(code, env={"PYTHONPATH": installed}) == "3"


@pytest.mark.parametrize("order", [1, -1], ids=["Xlib first", "ours first"])
def test_our_headers_compile_beside_xlibs_macros(order):
    if not Path("/usr/include/X11/Xlib.h").exists():
        pytest.skip("needs libx11-dev")
    ours = [f"anydevice/{path.name}" for path in ROOT.glob("include/anydevice/*.h")]
    first, second = [["X11/Xlib.h", "X11/Xutil.h"], ours][::order]
    source = "".join(f"#include <{name}>\n" for name in first + second)
    source += "Bool flag = True; static_assert(anydevice::kBool == anydevice::DType{0});"
    run(*CXX, "-std=c++17", "-fsyntax-only", "-I", ROOT / "include", "-xc++", "-", input=source)


def downstream(*arguments, **env):
    command = ["cargo", "test", "--locked", "--package", "downstream", "--lib", "--", *arguments]
    return run(*command, cwd=ROOT, env=env).stdout


def test_a_misbehaving_op_gives_errors_that_name_it():
    assert "4 passed" in downstream("--include-ignored", "--skip", "c10", **standin.machine())


def test_our_device_type_reaches_code_compiled_against_torch(torch):
    include = Path(torch.__file__).parent / "include"
    assert "1 passed" in downstream("--ignored", "c10", TORCH_INCLUDE=include)
