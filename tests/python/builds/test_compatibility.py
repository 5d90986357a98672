"""What each release wrote still opens, and what was written for it still works."""

import enum
import json
import os
import pickle
import re
import sys
import types
from xml.etree import ElementTree

import anydevice as ad
import pytest
import releases
import standin
from released_api import breaks
from releases import RELEASES, Release, checkout, workspace
from support import ROOT, run, unpack_wheel

BUILD = {"CARGO_TARGET_DIR": releases.FOLDERS.parent}
# Today's tests/op_table.rs runs the op table, which is part of the crate.
RUST_TESTS_LEFT_OUT = ["op_table.rs"]
PYTHON_TESTS = ["config", "devices", "dlpack", "ops", "select", "tensor", "weights"]
TORCH_TESTS = ["dlpack", "ops", "tensor"]


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def release(request):
    return request.param


def test_a_release_that_git_lacks_is_a_failure_that_says_what_to_do():
    with pytest.raises(pytest.fail.Exception, match=r"release 1111111 is not in .* --unshallow"):
        checkout(Release("1" * 40))


def test_its_stored_files_are_unchanged(release):
    old = checkout(release)
    names = [path.relative_to(old) for path in old.glob("tests/fixtures/**/*") if path.is_file()]
    assert names
    for name in names:
        assert (ROOT / name).read_bytes() == (old / name).read_bytes(), name


def as_stored(found, stored):
    """`found` without the keys that `stored` lacks, since later releases may add some."""
    if isinstance(stored, dict):
        return {key: as_stored(found[key], value) for key, value in stored.items()}
    if isinstance(stored, list):
        return [as_stored(*pair) for pair in zip(found, stored, strict=True)]
    return found


def test_its_configs_and_inventories_open_whole(release, tmp_path):
    # Python has no reader of the binary forms. The release's tests/stored.rs opens those.
    fixtures = checkout(release) / "tests/fixtures"
    configs = [
        p for suffix in ("json", "toml", "yaml") for p in fixtures.glob(f"*/config.{suffix}")
    ]
    inventories = [*fixtures.glob("*/inventory.json"), *fixtures.glob("inventories/*.json")]
    assert configs and inventories
    for path in configs:
        ad.DeviceConfig.from_file(path).save(tmp_path / "again.json")
        again = json.loads((tmp_path / "again.json").read_text())
        assert again == json.loads(path.with_suffix(".json").read_text()), path.name
    for path in inventories:
        stored, again = json.loads(path.read_text()), ad.Inventory.from_file(path).to_json()
        assert as_stored(json.loads(again), stored) == stored, path.name


def test_its_pickles_open_whole(release):
    folder = checkout(release) / "tests/fixtures/v1"
    stored = pickle.loads((folder / "objects.pickle").read_bytes())
    assert stored.pop("config") == ad.DeviceConfig.from_file(folder / "config.json")
    assert stored.pop("inventory") == ad.Inventory.from_file(folder / "inventory.json")
    assert stored.pop("names") == [ad.Device("cuda:1"), ad.DeviceType.MPS, ad.DType.bfloat16]
    dtypes = "bool uint8 int8 int32 int64 float16 bfloat16 float32 float64".split()  # noqa: SIM905
    tensors = [(tensor.dtype, tensor.tolist()) for tensor in stored.pop("tensors")]
    assert tensors == [(dtype, [[0, 1], [1, 0]]) for dtype in dtypes]
    assert stored == {}
    # Each error's message is its kind.
    errors = pickle.loads((folder / "errors.pickle").read_bytes())
    assert errors and all(isinstance(error, ad.Error) for error in errors)
    assert [error.kind for error in errors] == [str(error) for error in errors]


def test_its_python_names_and_arguments_remain(release):
    assert breaks(checkout(release) / "python/anydevice", ad) == []


def changed(module, changes):
    """A copy of a module, in which a name that is changed to None is removed."""
    names = {name: getattr(module, name) for name in [*vars(module), *dir(module)]} | changes
    return types.SimpleNamespace(**{name: item for name, item in names.items() if item is not None})


def selection(**changes):
    members = dict(vars(ad.Selection)) | changes
    return {"Selection": type("Selection", (), {k: v for k, v in members.items() if v is not None})}


def shape_error(*bases, kind="shape"):
    new = type("ShapeError", bases, {"kind": kind}) if bases else None
    return {"_errors": changed(ad._errors, {"ShapeError": new})}


def dtypes(**changes):
    members = {member.name: member.value for member in ad.DType} | changes
    return {"DType": enum.StrEnum("DType", {k: v for k, v in members.items() if v is not None})}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"top_k": None}, "top_k is gone"),
        ({"__all__": [name for name in ad.__all__ if name != "exp"]}, "exp is not in __all__"),
        ({"top_k": lambda x, count=1, *, axis=-1: 0}, "top_k: k can no longer be passed as it was"),
        ({"top_k": lambda x, *, k=1, axis=-1: 0}, "top_k: k can no longer be passed as it was"),
        ({"top_k": lambda x, /, k, *, dim=-1: 0}, "top_k: x can no longer be passed as it was"),
        ({"top_k": lambda k, x, *, axis=-1: 0}, "top_k: x can no longer be passed as it was"),
        ({"top_k": lambda x, k, *, dim=-1: 0}, "top_k: axis can no longer be passed as it was"),
        ({"top_k": lambda x, k, *, axis=0: 0}, "top_k: the default of axis is no longer -1"),
        ({"top_k": lambda x, k, *, axis: 0}, "top_k: the default of axis is no longer -1"),
        ({"top_k": lambda x, k, *, axis=-1, largest: 0}, "top_k: largest is now required"),
        (selection(explain=None), "Selection.explain is gone"),
        (selection(__eq__=None), "Selection.__eq__ is gone"),
        (selection(explain=property()), "Selection.explain can no longer be called"),
        (selection(device=lambda self: 0), "Selection.device is no longer a property"),
        (dtypes(int8=None), "DType.int8 is gone"),
        (dtypes(int8="i8"), "DType.int8 is no longer 'int8'"),
        (shape_error(), "ShapeError is gone"),
        (shape_error(ad.Error), "ShapeError is no longer a ValueError"),
        (shape_error(ad.Error, ValueError, kind="size"), "ShapeError.kind is no longer 'shape'"),
        ({"top_k": lambda x, k=1, axis=-1, largest=True: 0, "new": 1}, None),
        ({"from_dlpack": lambda renamed, copy=None: 0} | dtypes(int16="int16"), None),
    ],
)
def test_the_comparison_finds_each_break_and_allows_additions(changes, expected):
    found = breaks(checkout(RELEASES[0]) / "python/anydevice", changed(ad, changes))
    assert next(iter(found), None) == expected


def assert_passes(release, outcomes, result):
    """`outcomes` says whether each test that ran passed. Only lifted refusals may fail."""
    failed = [name for name, passed in outcomes.items() if not passed]
    broken = [name for name in failed if not {name, name.partition("[")[0]} & set(release.lifted)]
    assert not broken, f"broken: {', '.join(broken)}\n{result.stdout}{result.stderr}"
    # A crash, or a run that found no test, has no failed test to explain it.
    finished = result.returncode in (1, 101) if failed else result.returncode == 0
    assert outcomes and finished, result.stdout + result.stderr


def run_rust_tests(release, prefix, *command, **env):
    result = run(*command, cwd=workspace(release), env=BUILD | env, status=None)
    found = re.findall(r"^test (\S+).* \.\.\. (ok|FAILED)$", result.stdout, re.M)
    assert "test result: " in result.stdout, result.stdout + result.stderr
    assert_passes(release, {f"{prefix}::{name}": end == "ok" for name, end in found}, result)


def run_python_tests(release, folder, report, *arguments, **env):
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
    result = run(
        *command, f"--junitxml={report}", *arguments, cwd=folder, env=BUILD | env, status=None
    )
    assert report.exists(), result.stdout + result.stderr
    outcomes = {
        f"{case.get('classname').rpartition('.')[2]}.py::{case.get('name')}": (
            case.find("failure") is None and case.find("error") is None
        )
        for case in ElementTree.parse(report).iter("testcase")
        if case.find("skipped") is None
    }
    assert_passes(release, outcomes, result)


def test_a_failing_test_is_excused_only_if_its_refusal_was_lifted(tmp_path):
    source = "import pytest\n@pytest.mark.parametrize('n', [1, 2])\ndef test_no(n): assert n == 1"
    (tmp_path / "test_old.py").write_text(source)

    def run_with(lifted):
        release = Release(RELEASES[0].commit, {lifted: "a reason"})
        run_python_tests(release, tmp_path, tmp_path / "report.xml")

    run_with("test_old.py::test_no")
    run_with("test_old.py::test_no[2]")
    with pytest.raises(AssertionError, match=re.escape("broken: test_old.py::test_no[2]")):
        run_with("test_old.py::test_no[1]")


def test_each_lifted_refusal_names_one_of_its_tests(release):
    old = checkout(release)
    unknown = []
    for name in release.lifted:
        place, *_, test = name.partition("[")[0].split("::")
        sources = [*old.glob(f"**/tests/**/{place}"), *old.glob(f"tests/{place}/src/*.rs")]
        if not any(f" {test}(" in path.read_text() for path in sources if path.is_file()):
            unknown.append(name)
    assert unknown == []


def test_its_python_tests_pass(release, tmp_path):
    files = [f"tests/python/test_{name}.py" for name in PYTHON_TESTS]
    run_python_tests(release, checkout(release), tmp_path / "report.xml", *files)


@pytest.mark.peers
def test_its_python_tests_with_torch_pass(release, tmp_path):
    files = [f"tests/python/test_{name}.py" for name in TORCH_TESTS]
    options = ["--peers", "-m", "peers"]
    run_python_tests(release, checkout(release), tmp_path / "report.xml", *options, *files)


def test_its_rust_tests_pass(release):
    files = {path.name for path in checkout(release).glob("tests/*.rs")} - {*RUST_TESTS_LEFT_OUT}
    assert files
    for file in sorted(files):
        # The features and profile are those of scripts/test, so only the test itself is compiled.
        build = ["cargo", "rustc", "--features=cli", "--profile=test"]
        build += ["--message-format=json-render-diagnostics"]
        build += [f"--test={releases.cargo_name(release, file)}", "--", "-Copt-level=0"]
        lines = run(*build, cwd=workspace(release), env=BUILD).stdout.splitlines()
        [program] = [
            message["executable"]
            for message in map(json.loads, lines)
            if message.get("target", {}).get("kind") == ["test"]
        ]
        run_rust_tests(release, file, program)


@standin.linux_only
def test_its_downstream_crate_passes(release):
    # The test that is left out needs torch's headers, and today's test_custom.py has the same one.
    command = ["cargo", "test", "--package=downstream", "--lib", "--"]
    options = ["--include-ignored", "--skip=c10"]
    run_rust_tests(release, "downstream", *command, *options, **standin.machine())


@standin.linux_only
def test_its_custom_kernel_example_passes_on_the_cpu_and_the_stand_in(release, tmp_path):
    project = workspace(release) / releases.crate_folder(release, "examples/custom-kernel")
    installed = unpack_wheel(project, tmp_path / "installed", "--strip", env=BUILD)
    paths = os.pathsep.join(filter(None, [str(installed), os.environ.get("PYTHONPATH")]))
    run_python_tests(release, project, tmp_path / "cpu.xml", "tests", PYTHONPATH=paths)

    kernels = standin.kernel_library((project / "rope.ptx").read_text())
    env = standin.running_machine(first=[kernels], ROPE_DEVICE="cuda", PYTHONPATH=paths)
    run_python_tests(release, project, tmp_path / "cuda.xml", "tests", **env)


@pytest.mark.slow
def test_cargo_semver_checks_finds_no_break(release):
    # Left to judge by the version numbers, it would allow anything between 0.1 and 0.2.
    command = ["cargo", "semver-checks", "--package=anydevice", "--release-type=minor"]
    command += ["--default-features", "--features=python", f"--baseline-root={checkout(release)}"]
    assert re.search(r" [1-9]\d* pass", run(*command, cwd=ROOT, env=BUILD).stderr)
