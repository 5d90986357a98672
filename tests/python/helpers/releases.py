"""The releases that today's code must stay compatible with, as git history has them."""

import functools
import io
import os
import re
import shutil
import subprocess
import tarfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from support import ROOT

# Cargo reuses a build only if its sources stay at one path.
FOLDERS = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).absolute() / "releases"


@dataclass(frozen=True)
class Release:
    commit: str
    # The release's tests that may now fail, each with the refusal that was lifted on purpose.
    # A Rust test is named `FILE.rs::test` or `downstream::tests::test`. A Python test is named
    # `FILE.py::test`, or `FILE.py::test[id]` for just one of its cases.
    lifted: dict[str, str] = field(default_factory=dict, compare=False)

    @property
    def name(self):
        return self.commit[:7]


RELEASES = [
    Release(
        "e55b30e02a8d9289c9beaf73035cebc0698a0d6b",
        lifted={
            "tensor.rs::every_device_type_without_a_back_end_is_refused_by_name": (
                "Vulkan and MPS have a back end."
            ),
            "test_config.py::test_a_load_that_cannot_finish_does_not_start"
            "[settings4-False-RuntimeError-no back end for mps]": "MPS has a back end.",
            "test_config.py::test_a_wrong_index_is_refused[two.safetensors-does not hold it]": (
                "An index that lists a tensor which no shard holds gives a warning."
            ),
            "test_dlpack.py::test_misaligned_elements_can_be_read_but_not_written": (
                "A misaligned output on the CPU is written."
            ),
            "test_ops.py::test_attention_refuses_what_does_not_fit"
            "[change1-ValueError-2 queries and 3 keys]": "Causal attention takes cached keys.",
            "test_tensor.py::test_a_bad_index_is_refused[key4-TypeError-see take]": (
                "A list is an index."
            ),
            "test_tensor.py::test_a_bad_index_is_refused[key6-TypeError-not ndarray]": (
                "An array is an index."
            ),
            "test_dlpack.py::test_an_index_is_no_torch_tensor": (
                "A mask is still refused, but the message now points to where."
            ),
            "test_tensor.py::"
            "test_augmented_assignment_writes_in_place_whichever_library_is_on_the_left": (
                "Tensors have item assignment."
            ),
            "test_tensor.py::test_comparing_values_is_an_error_rather_than_false": (
                "Tensors have == and !=."
            ),
            'test_weights.py::test_a_bad_file_is_refused_with_its_name[--"w" is U32]': (
                "uint32 is a dtype."
            ),
            "test_config.py::test_a_load_that_cannot_finish_does_not_start"
            '[settings5-False-ValueError-"balanced" is a strategy]': "Strategies are loaded.",
            **dict.fromkeys(
                [
                    "config.rs::a_fault_gets_its_file_its_line_and_the_fix",
                    "config.rs::a_newer_version_is_named_before_the_keys_that_it_brings",
                ],
                "Configs have a format 2.",
            ),
            # The release says that the list of dtypes may grow.
            **dict.fromkeys(
                [
                    "test_weights.py::test_every_dtype_loads_and_outlives_the_file",
                    *(
                        "test_dlpack.py::test_numpy_arrays_go_both_ways_without_a_copy"
                        f"[float8_{name}-{form}]"
                        for name in ("e4m3fn", "e5m2")
                        for form in ("<lambda>", "Legacy")
                    ),
                ],
                "It expects NumPy to have every dtype but bfloat16.",
            ),
        },
    ),
]


@functools.cache
def checkout(release):
    """A folder with the release's files. They keep the commit's date, so Cargo sees no change."""
    archive = subprocess.run(["git", "archive", release.commit], cwd=ROOT, capture_output=True)
    if archive.returncode != 0:
        pytest.fail(
            f"release {release.name} is not in this checkout's git history; in a shallow clone, "
            f"run `git fetch --unshallow`. git said: {archive.stderr.decode().strip()}",
            pytrace=False,
        )
    folder = FOLDERS / release.name / "checkout"
    shutil.rmtree(folder, ignore_errors=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
    # Cargo would take a new link for a changed source.
    os.utime(path, (0, 0), follow_symlinks=False)


def cargo_name(release, file):
    """Cargo's name for one of the release's tests/*.rs, which must differ from today's."""
    return f"release_{release.name}_{file.removesuffix('.rs')}"


def crate_folder(release, crate):
    """Two levels down, as in the release, so that its `path = "../.."` is today's crate."""
    return Path(f"release-{release.name}", Path(crate).name)


@functools.cache
def workspace(release):
    """Today's Cargo workspace, with the release's tests, fixtures and crates in place of its own.

    Today's crate is at the root, as links to its files. Cargo knows a package by its path within
    the workspace, so it reuses what it built in the checkout itself.
    """
    old, folder = checkout(release), FOLDERS / release.name / "workspace"
    shutil.rmtree(folder, ignore_errors=True)
    for path in ROOT.iterdir():
        if path.name not in ("Cargo.lock", "Cargo.toml", "target", "tests", ".git"):
            link(folder / path.name, path)
    # The manifest names today's tests, so they must be there.
    for path in (ROOT / "tests").iterdir():
        link(
            folder / "tests" / path.name,
            old / "tests/fixtures" if path.name == "fixtures" else path,
        )
    for path in old.glob("tests/*.rs"):
        link(folder / f"tests/{cargo_name(release, path.name)}.rs", path)

    crates = {crate_folder(release, c): c for c in ("examples/custom-kernel", "tests/downstream")}
    for place, crate in crates.items():
        shutil.copytree(old / crate, folder / place)
    members = f"members = {[str(place) for place in crates]}"
    manifest, count = re.subn(
        r"(?ms)^members = \[.*?\]", members, (ROOT / "Cargo.toml").read_text()
    )
    assert count == 1
    (folder / "Cargo.toml").write_text(manifest)
    shutil.copy(ROOT / "Cargo.lock", folder)
    return folder
