"""A third back end needs one folder and one table row. tests/toy_backend.rs has its tests."""

import re
import shutil

import standin
from support import ROOT, copy_working_tree, run, some_passed

# Cargo reuses a build only if its sources stay at one path.
FOLDER = standin.BUILDS.absolute().parent / "toy"

# Cargo would take a copy that is built as its own workspace for the checkout itself, and mix up
# their builds. So it is the dependency of a package beside it, whose profile is the checkout's.
MANIFEST = """
[workspace]
[package]
name = "toy-user"
edition = "2024"
[dependencies]
anydevice = { path = "../anydevice", features = ["cli"] }
[[test]]
name = "toy_user"
path = "../anydevice/tests/toy_backend.rs"
[profile.dev]
debug = "line-tables-only"
"""


@standin.linux_only
def test_a_back_end_of_one_folder_and_one_row_runs_beside_cuda():
    shutil.rmtree(FOLDER, ignore_errors=True)
    copy_working_tree(FOLDER / "anydevice")
    shutil.copytree(ROOT / "tests/support/toy", FOLDER / "anydevice/cpp/backend/toy")
    with open(FOLDER / "anydevice/cpp/runtime/backends.def", "a") as table:
        table.write("ANYDEVICE_BACKEND(kPrivateUse1, toy_backend)\n")

    user = FOLDER / "user"
    user.mkdir()
    (user / "Cargo.toml").write_text(MANIFEST)
    shutil.copy(ROOT / "Cargo.lock", user)
    env = standin.running_machine(CARGO_TARGET_DIR=FOLDER.parent)
    report = run("cargo", "test", "--", "--ignored", "--test-threads=1", cwd=user, env=env).stdout
    assert some_passed(report)
    assert "on privateuseone:0: a toy\n" in report
    assert re.search(r"add +[1-9]\d* cases  ok, but some dtypes are not supported", report)
    assert re.search(r"exp +\d+ cases  not supported", report)
