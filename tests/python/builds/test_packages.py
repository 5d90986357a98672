"""The README's examples, from each kind of package and outside the checkout."""

import re
import shutil
import sys
import tarfile

import models
import pytest
import standin
from releases import released_rust
from support import ROOT, examples, run, run_tests, snapshot_repository, unpack_wheel

# A build's dependencies are the same wherever its package came from.
CACHED = {"CARGO_TARGET_DIR": standin.BUILDS.parent / "packages", "PYTHONPATH": None}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return snapshot_repository(tmp_path_factory.mktemp("repository"))


def run_rust(folder, source, dependencies, **env):
    """What a new program prints."""
    (folder / "src").mkdir(parents=True)
    (folder / "src/main.rs").write_text(source)
    manifest = f'[package]\nname = "user"\nedition = "2024"\n[dependencies]\n{dependencies}'
    (folder / "Cargo.toml").write_text(manifest)
    return run("cargo", "run", "--quiet", cwd=folder, env=CACHED | env).stdout


@pytest.mark.slow
@pytest.mark.parametrize("source", ["cargo package", "git"])
def test_a_rust_program_runs(repository, tmp_path, source):
    dependency = f'git = "{repository.as_uri()}"'
    if source == "cargo package":
        run("cargo", "package", "--no-verify", "--target-dir", tmp_path, cwd=repository)
        [crate] = tmp_path.glob("package/*.crate")
        assert crate.stat().st_size < 10_000_000, "over the limit of crates.io"
        with tarfile.open(crate) as archive:
            archive.extractall(tmp_path, filter="data")
        dependency = f'path = "../{crate.stem}"'
        # Its own examples, too, have every file that they need.
        run("cargo", "check", "--examples", cwd=tmp_path / crate.stem, env=CACHED)
    [example] = examples("README.md", "rust")
    printed = run_rust(tmp_path / "user", example, f"anydevice = {{ {dependency} }}")
    assert printed.startswith("Tensor([[0.0, 2.0],")


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_a_python_program_runs_with_no_other_package_and_chat_with_its_own(
    repository, tmp_path, source
):
    package = f"git+{repository.as_uri()}"
    if source != "git":
        command = ["sdist"] if source == "sdist" else ["build", "--release"]
        run("maturin", *command, "--out", tmp_path / "dist", cwd=repository, env=CACHED)
        [package] = (tmp_path / "dist").iterdir()
    programs = tmp_path / "venv/bin"
    run(sys.executable, "-m", "venv", programs.parent)
    run(programs / "pip", "install", "--no-cache-dir", package, env=CACHED)
    assert len(run(programs / "pip", "freeze", env=CACHED).stdout.splitlines()) == 1
    assert list(programs.parent.glob("lib/*/site-packages/anydevice/_native.pyi"))

    (tmp_path / "devices.toml").write_text(examples("README.md", "toml")[0])
    code = "".join(examples("README.md", "python"))
    assert "[[0.047425" in run(programs / "python", "-c", code, cwd=tmp_path, env=CACHED).stdout
    assert " 0 failed" in run(programs / "anydevice", "doctor", "--quick", env=CACHED).stdout

    run(programs / "pip", "install", "-r", ROOT / "scripts/requirements/chat.txt", env=CACHED)
    example = shutil.copytree(ROOT / "examples/chat", tmp_path / "chat")
    model, prompt = models.SmallLlama(tmp_path), "w19 w78 w39 w55 w36"
    chat = [programs / "python", example / "main.py", prompt, "--model", model.path, "--tokens=6"]
    assert run(*chat, cwd=tmp_path, env=CACHED).stdout.split() == model.answer(prompt, 6)[0]


@pytest.mark.parametrize(
    "features", [[], pytest.param(["config", "python"], marks=pytest.mark.slow)]
)
def test_without_the_runtime_no_c_or_cpp_compiler_is_needed(tmp_path, features):
    source = 'fn main() { println!("{}", "cuda:1".parse::<anydevice::Device>().unwrap()) }'
    options = f'path = "{ROOT}", default-features = false, features = {features}'
    printed = run_rust(tmp_path, source, f"anydevice = {{ {options} }}", CC="false", CXX="false")
    assert printed == "cuda:1\n"


def test_a_project_that_has_moved_is_told_where_the_headers_are_now(repository, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    shutil.copytree(repository, old / "vendor")
    passes_on = 'println!("cargo::rustc-env=FOUND={}", var("DEP_ANYDEVICE_INCLUDE").unwrap())'
    (old / "build.rs").write_text(f"use std::env::var; fn main() {{ {passes_on} }}")
    source = 'fn main() { print!(env!("FOUND")) }'
    dependency = 'anydevice = { path = "vendor", default-features = false }'
    assert run_rust(old, source, dependency) == str(old / "vendor/include")
    old.rename(new)
    assert run("cargo", "run", "--quiet", cwd=new, env=CACHED).stdout == str(new / "vendor/include")


@pytest.mark.slow
def test_candle_takes_the_chosen_device(tmp_path):
    ours = f'anydevice = {{ path = "{ROOT}", default-features = false, features = ["discover"] }}'
    [example] = examples("docs/devices.md", "rust")
    for number, code in enumerate({example, *released_rust(with_candle=True)}):
        assert "[1., 1.]" in run_rust(tmp_path / str(number), code, f'{ours}\ncandle-core = "0.11"')


@pytest.mark.slow
def test_the_oldest_pyo3_and_cxx_that_we_allow_work(repository, tmp_path):
    project = shutil.copytree(repository, tmp_path / "project")
    # The example crates ask for versions of their own.
    manifest = re.sub(r"members = .*", "", (project / "Cargo.toml").read_text())
    (project / "Cargo.toml").write_text(manifest)
    for name, version in [("pyo3", "0.28.2"), ("cxx", "1.0.190"), ("cxx-build", "1.0.190")]:
        assert version in manifest
        run("cargo", "update", name, "--precise", version, cwd=project)
    env = {"PYTHONPATH": unpack_wheel(project, tmp_path / "wheel", "--locked", env=CACHED)}
    files = ["devices/test_config.py", "devices/test_devices.py", "ops/test_ops.py", "tensors"]
    assert " passed" in run_tests(*files, env=env)


@standin.linux_only
def test_the_wheel_links_no_cuda_library(tmp_path):
    unpack_wheel(ROOT, tmp_path, "--release", "--locked")
    assert list(tmp_path.glob("anydevice-*-cp311-abi3-*.whl"))
    dynamic = run("readelf", "--dynamic", tmp_path / "anydevice/_native.abi3.so").stdout
    needed = re.findall(r"NEEDED.*\[(.*)\]", dynamic)
    assert "libc.so.6" in needed
    assert not [name for name in needed if name.startswith(("libcu", "libnv", "libvulkan"))]
