"""Helpers that several test files share."""

import contextlib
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

ROOT = Path(__file__).resolve().parents[2]
CXX = shlex.split(os.environ.get("CXX", "c++"))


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
    return run(*command, env=env, timeout=timeout, cwd=Path(__file__).parent).stdout.strip()


def build_command(*options, env=None):
    """Builds the `anydevice` command, and gives Cargo's messages."""
    command = ["cargo", "build", "--locked", "--release", "--features", "cli", *options]
    lines = run(*command, "--message-format=json", cwd=ROOT, env=env).stdout.splitlines()
    return map(json.loads, lines)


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


def examples(page, language):
    """The blocks of code in one language on a page of the manual."""
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def rust_example(name, *arguments, **options):
    command = ["cargo", "run", "--quiet", "--features", "cli", "--example", name, "--"]
    return run(*command, *arguments, cwd=ROOT, **options)


@contextlib.contextmanager
def refused(builtin, text):
    """Expects an error that is ours, is the built-in class, and has this text."""
    with pytest.raises(builtin, match=re.escape(text)) as caught:
        yield
    assert isinstance(caught.value, ad.Error)


def command(*arguments, **options):
    """Runs the `anydevice` script that the wheel installs."""
    return run(Path(sys.executable).with_name("anydevice"), *arguments, **options)


def snapshot_repository(folder):
    """Makes `folder` a git repository whose one commit is the working tree."""
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(None, listed.stdout.split("\0")):
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "--all"], ["commit", "--no-gpg-sign", "--message", "Snapshot"]):
        run(*git, *step)
    return folder
