"""Helpers that several test files share."""

import contextlib
import functools
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
import zipfile
from pathlib import Path

import anydevice as ad
import pytest

HELPERS = Path(__file__).resolve().parent
TESTS = HELPERS.parent
ROOT = TESTS.parents[1]
# The tests of results that run on the device which CHAINS_DEVICE names.
ON_ANY_DEVICE = [
    "ops/test_numerics.py",
    "ops/test_edges.py",
    "ops/test_model_ops.py",
    "ops/test_along_axis.py",
    "ops/test_attention_options.py",
    "ops/test_experts.py",
    "ops/test_images.py",
    "ops/test_random.py",
    "ops/test_standard.py",
    "ops/test_habits.py",
    "ops/test_record.py",
    "ops/test_profile.py",
    "tensors/test_indexing.py",
    "tensors/test_pickles.py",
    "tensors/test_saving.py",
]
# Options of `doctor` that keep one dtype of each kind, for the checks that take longest.
SOME_DTYPES = [f"--dtype={name}" for name in ("float32", "bfloat16", "int64", "uint8", "bool")]
CXX = shlex.split(os.environ.get("CXX", "c++"))
# The start of a program for `python`, which measures or caps its own memory on Linux.
MEMORY = """
        import mmap, resource, numpy as np, anydevice as ad
        def memory(field):
            with open("/proc/self/statm") as figures:
                return int(figures.read().split()[field]) * mmap.PAGESIZE
        def resident():
            return memory(1)
        def cap(room):
            resource.setrlimit(resource.RLIMIT_AS, (memory(0) + room, resource.RLIM_INFINITY))
"""


def run(*command, env=None, status=0, timeout=1800, **options):
    """Runs a command and checks its exit status. A variable set to None is removed."""
    merged = {**os.environ, **(env or {})}
    result = subprocess.run(
        [str(part) for part in command],
        env={name: str(value) for name, value in merged.items() if value is not None},
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )
    assert status is None or result.returncode == status, result.stdout + result.stderr
    return result


def python(code, *arguments, env=None, timeout=120):
    """What the code prints in a new interpreter."""
    command = [sys.executable, "-c", textwrap.dedent(code), *arguments]
    return run(*command, env=env, timeout=timeout, cwd=HELPERS).stdout.strip()


def run_tests(*arguments, env=None):
    """Runs some of tests/python in a new process, and gives pytest's report."""
    command = [sys.executable, "-m", "pytest", "-q", "--capture=sys", *arguments]
    return run(*command, cwd=TESTS, env=env).stdout


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {' and '.join(missing)}")


def conda_environment(platform, *packages):
    """The folder of these packages of conda-forge, which is kept for later runs."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "anydevice")
    folder = cache / "environments" / re.sub(r"[^\w.]", "-", "-".join([platform, *packages]))
    if not list(folder.glob("conda-meta/*.json")):
        options = ["--yes", "--prefix", folder, "--platform", platform, "--channel=conda-forge"]
        run("micromamba", "create", *options, *packages, env={"CONDA_OVERRIDE_GLIBC": "2.28"})
    return folder


def cases_passed(result):
    """How many cases a run of `anydevice doctor` passed."""
    return int(re.search(r"(\d+) passed, 0 failed", result.stdout)[1])


def some_passed(report):
    """Whether pytest's or Cargo's report has a test that passed. A filter may have matched none."""
    return re.search(r"\b[1-9]\d* passed", report) is not None


def cargo_messages(*arguments, env=None):
    command = ["cargo", *arguments, "--locked", "--features=cli", "--message-format=json"]
    return [json.loads(line) for line in run(*command, cwd=ROOT, env=env).stdout.splitlines()]


@functools.cache
def workspace_build(**env):
    """Cargo's messages for what scripts/test builds. Any other options would build it all again."""
    options = ["--workspace", "--exclude=anydevice-build", "--features=ndarray", "--no-run"]
    return cargo_messages("test", *options, env=env)


def program(name, kind, **env):
    """An example or a test program of that build."""
    [path] = [
        message["executable"]
        for message in workspace_build(**env)
        if message.get("executable")
        and (message["target"]["name"], message["target"]["kind"]) == (name, [kind])
    ]
    return path


def build_command(*options, env=None):
    """Builds the `anydevice` command, and gives Cargo's messages."""
    return cargo_messages("build", "--release", *options, env=env)


def rust_binary(*options, env=None):
    messages = build_command(*options, env=env)
    return Path(next(filter(None, (message.get("executable") for message in messages))))


def unpack_wheel(project, folder, *options, env=None):
    """Builds a project's wheel, and makes `folder` one that it can be imported from."""
    run("maturin", "build", *options, "--out", folder, cwd=project, env=env)
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(folder)
    return folder


def instruction_sets():
    """Those of ours that this CPU has."""
    widest = ad.select("cpu").info.architecture.split()[-1]
    return ["baseline", *{"avx2": ["avx2"], "avx512": ["avx2", "avx512"]}.get(widest, [])]


def extensions():
    """Those of ours that this CPU has, with the best last."""
    info = Path("/proc/cpuinfo")
    flags = set(info.read_text().split() if info.exists() else [])
    needs = {
        "dotprod": {"asimddp"},
        "i8mm": {"asimddp", "i8mm"},
        "avxvnni": {"avx_vnni"},
        "avx512vnni": {"avx512_vnni"},
        "avx512bf16": {"avx512_bf16", "AuthenticAMD"},
    }
    return [name for name, needed in needs.items() if needed <= flags]


def blocks_of_code(markdown, language):
    return re.findall(rf"^```{language}\n(.*?)^```", markdown, re.M | re.S)


def examples(page, language):
    """The blocks of code in one language on a page of the manual."""
    return blocks_of_code((ROOT / page).read_text(), language)


def rust_example(name, *arguments, **options):
    return run(program(name, "example"), *arguments, cwd=ROOT, **options)


def python_example(name, *arguments, **options):
    return run(sys.executable, ROOT / "examples" / name / "main.py", *arguments, **options)


@contextlib.contextmanager
def refused(builtin, text):
    """Expects an error that is ours, is the built-in class, and has this text."""
    with pytest.raises(builtin, match=re.escape(text)) as caught:
        yield
    assert isinstance(caught.value, ad.Error)
    # It is in a cycle with this frame, which would keep the test's tensors within later budgets.
    del caught


def command(*arguments, **options):
    """Runs the `anydevice` script that the wheel installs."""
    return run(Path(sys.executable).with_name("anydevice"), *arguments, **options)


def working_files():
    """The files of the working tree that git does not ignore, relative to its root."""
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    return [name for name in listed.stdout.split("\0") if name and (ROOT / name).exists()]


def copy_working_tree(folder):
    for name in working_files():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(ROOT / name, folder / name)


def snapshot_repository(folder):
    """Makes `folder` a git repository whose one commit is the working tree."""
    copy_working_tree(folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "--all"], ["commit", "--no-gpg-sign", "--message", "Snapshot"]):
        run(*git, *step)
    return folder
