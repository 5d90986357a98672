"""examples/c10, which needs torch and so is outside the workspace."""

import shutil
import sys

import pytest
import standin
from support import ROOT, examples, run, some_passed, unpack_wheel

pytestmark = [standin.linux_only, pytest.mark.peers]
EXAMPLE = ROOT / "examples/c10"
ENV = {"CARGO_TARGET_DIR": standin.BUILDS.parent / "c10", "PYO3_PYTHON": sys.executable}


def test_its_devices_cross_to_the_real_libc10():
    assert some_passed(run("cargo", "test", cwd=EXAMPLE, env=ENV).stdout)


def test_its_function_takes_and_gives_a_torch_device(tmp_path):
    env = {"PYTHONPATH": unpack_wheel(EXAMPLE, tmp_path, env=ENV)}
    assert some_passed(
        run(sys.executable, "-m", "pytest", "-q", "tests", cwd=EXAMPLE, env=env).stdout
    )


def test_it_passes_the_linters_that_need_torch():
    clippy = ["cargo", "clippy", "--all-targets", "--all-features", "--", "--deny", "warnings"]
    run(*clippy, cwd=EXAMPLE, env=ENV)
    if not shutil.which("clang-tidy"):
        pytest.skip("needs clang-tidy, which scripts/lint installs")
    import torch

    folders = [
        "-isystem",
        f"{torch.__path__[0]}/include",
        "-isystem",
        ENV["CARGO_TARGET_DIR"] / "cxxbridge",
    ]
    flags = [
        "-xc++",
        "-std=c++20",
        "-Wall",
        "-Wextra",
        "-Wno-pragma-once-outside-header",
        "-Iinclude",
    ]
    run("clang-tidy", "--quiet", EXAMPLE / "src/devices.h", "--", *flags, *folders, cwd=ROOT)


def test_the_manual_shows_its_code():
    source = "".join(path.read_text() for path in [EXAMPLE / "Cargo.toml", *EXAMPLE.glob("src/*")])
    blocks = [
        block
        for language in ("toml", "rust,ignore", "cpp")
        for block in examples("docs/bridge.md", language)
    ]
    lines = [line.strip() for block in blocks for line in block.splitlines()]
    assert len(lines) > 10
    assert [line for line in lines if line not in source] == []
