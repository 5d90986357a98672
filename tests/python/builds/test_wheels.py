"""The wheel of each platform, installed on the nearest thing to it that Linux can run."""

import re
import sys
import zipfile

import pytest
import standin
import vulkan
import wine
from support import (
    ROOT,
    SOME_DTYPES,
    TESTS,
    cases_passed,
    conda_environment,
    needs,
    run,
    workspace_build,
)

pytestmark = [standin.linux_only, pytest.mark.slow, needs("micromamba")]
WINDOWS = "x86_64-pc-windows-gnu"


def build_wheel(target, tag, folder):
    run(ROOT / "scripts/wheel", target, folder, timeout=3600)
    [wheel] = folder.glob(f"anydevice-*-cp311-abi3-{tag}.whl")
    archive = zipfile.ZipFile(wheel)
    notices = archive.read("anydevice/notices/crates.txt").decode()
    options = ["--features=python-module", "--edges=normal,no-proc-macro", "--prefix=none"]
    tree = run("cargo", "tree", "--locked", "--target", target, *options, cwd=ROOT).stdout
    linked = {" ".join(crate) for crate in re.findall(r"^(\S+) v(\S+)", tree, re.M)}
    assert [crate.split()[0] for crate in linked - set(notices.splitlines())] == ["anydevice"]
    assert archive.read("anydevice/notices/rust.html")
    return wheel


def on_old_linux(machine, folder):
    """The command, from its wheel, as the arguments of a loader that has only glibc 2.28."""
    tag = f"manylinux_2_28_{machine}"
    wheel = build_wheel(f"{machine}-unknown-linux-gnu", tag, folder)
    install = [sys.executable, "-m", "pip", "install", "--only-binary=:all:", f"--platform={tag}"]
    run(*install, "--target", folder, wheel)
    needed = run("readelf", "--dynamic", folder / "anydevice/_native.abi3.so").stdout
    assert "libc.so.6" in needed and "libstdc++" not in needed

    platform = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}[machine]
    system = conda_environment(platform, "python=3.11", f"sysroot_{platform}=2.28")
    [libraries] = system.glob("*-conda-linux-gnu/sysroot/lib64")
    return [libraries / "ld-2.28.so", "--library-path", libraries, system / "bin/python"]


def test_the_x86_wheel_passes_the_op_table_on_glibc_2_28(tmp_path):
    python = on_old_linux("x86_64", tmp_path)
    version = "import os; print(os.confstr('CS_GNU_LIBC_VERSION'))"
    assert run(*python, "-c", version).stdout == "glibc 2.28\n"
    result = run(*python, "-m", "anydevice", "doctor", "--device=cpu", cwd=tmp_path)
    assert cases_passed(result)


@needs("qemu-aarch64")
def test_the_arm_wheel_passes_the_op_table_on_glibc_2_28(tmp_path):
    python = on_old_linux("aarch64", tmp_path)

    def command(cpu, *arguments):
        emulator = ["qemu-aarch64", "-cpu", cpu]
        return run(*emulator, *python, "-m", "anydevice", *arguments, cwd=tmp_path, timeout=3600)

    assert "aarch64 neon" in command("cortex-a53", "list").stdout
    result = command("cortex-a53", "doctor", "--device=cpu")
    assert "on cpu: baseline\n" in result.stdout and cases_passed(result)
    for cpu, extension in ("neoverse-n1", "dotprod"), ("max", "i8mm"):
        result = command(cpu, "doctor", "--device=cpu", "--op=linear_quantized")
        assert f"on cpu: {extension}\n" in result.stdout and cases_passed(result)


def cargo_for(target, *arguments, **options):
    """Runs Cargo with the compilers that scripts/wheel uses."""
    script = 'source scripts/environment; source scripts/toolchain "$1"; cargo "${@:2}"'
    command = ["bash", "-c", script, "cargo", target, arguments[0], "--locked", "--target", target]
    return run(*command, *arguments[1:], cwd=ROOT, timeout=3600, **options)


def test_all_the_cpp_compiles_and_all_the_rust_checks_for_macos(tmp_path):
    options = ["--features=python-module,pyo3/abi3-py311", "--message-format=json"]
    messages = cargo_for("aarch64-apple-darwin", "clippy", *options, "--", "--deny=warnings").stdout
    assert "static=anydevice" in messages and "objc2-metal" in messages
    # Zig does not know the flag by which build.rs asks for dot products, but Macs have them.
    zig = [sys.executable, "-m", "ziglang", "c++", "-target", "aarch64-macos", "-std=c++17"]
    zig += ["-Iinclude", "-Icpp", "-DANYDEVICE_ISA=dotprod", "-DANYDEVICE_HAS_dotprod", "-c"]
    for source in ("cpp/backend/cpu/int8_dots.cpp", "cpp/backend/cpu/host/instruction_sets.cpp"):
        run(*zig, source, "-o", tmp_path / "object.o", cwd=ROOT)


def test_the_msvc_target_is_told_what_to_install(tmp_path):
    # Cargo would need that target's standard library, so the build script is run as Cargo runs it.
    script = next(
        message["filenames"][0]
        for message in workspace_build()
        if message.get("target", {}).get("src_path") == str(ROOT / "build.rs")
    )
    env = {"CARGO_CFG_TARGET_ENV": "msvc", "CARGO_CFG_TARGET_OS": "windows", "OUT_DIR": tmp_path}
    printed = run(script, cwd=ROOT, env=env | {"CARGO_MANIFEST_DIR": ROOT}).stdout
    assert re.search(f"^cargo::error=.*{WINDOWS}", printed, re.M)


@needs(*wine.PROGRAMS)
class TestWindows:
    @pytest.fixture(scope="class")
    @classmethod
    def windows(cls, tmp_path_factory):
        folder = tmp_path_factory.mktemp("windows")
        wheel = build_wheel(WINDOWS, "win_amd64", folder)
        machine = wine.Machine(folder)
        machine.install(wheel)
        machine.add_nvidia_driver()
        yield machine
        machine.stop()

    def test_the_op_table_passes_on_the_cpu(self, windows):
        result = windows.run(windows.programs / "anydevice.exe", "doctor", "--device=cpu")
        assert cases_passed(result)

    def test_nvidia_cards_are_found_and_run_kernels(self, windows):
        command, env = windows.programs / "anydevice.exe", standin.running_machine()
        assert "Stand-in GPU" in windows.run(command, "list", env=env).stdout
        result = windows.run(command, "doctor", "--quick", *SOME_DTYPES, env=env)
        assert "on cuda:0" in result.stdout and cases_passed(result)

    def test_vulkan_devices_are_found_and_run_kernels(self, windows):
        command = [windows.programs / "anydevice.exe", "doctor", "--device=vulkan", "--quick"]
        windows.stop()
        result = windows.run(*command, "--dtype=float32", env=vulkan.machine(), screen=True)
        windows.stop()
        assert "llvmpipe" in result.stdout and cases_passed(result)

    def test_the_python_tests_of_configs_pass(self, windows):
        pytest_ = [windows.programs / "python.exe", "-m", "pytest", "-p", "no:cacheprovider"]
        assert " passed" in windows.run(*pytest_, "devices/test_config.py", cwd=TESTS).stdout

    def test_the_rust_tests_of_configs_pass(self, windows):
        env = windows.env | {"CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER": "wine"}
        tests = ["--no-default-features", "--features=config", "--test=config", "--test=stored"]
        assert cargo_for(WINDOWS, "test", *tests, env=env).stdout.count("test result: ok.") == 2
