"""The manual's examples and links, the stubs and the docstrings. The README's Rust is a doctest."""

import inspect
import re
import sys

import anydevice as ad
import pytest
from support import ROOT, examples, run

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_readmes_python_and_config_run(tmp_path):
    [config] = examples("README.md", "toml")
    (tmp_path / "devices.toml").write_text(config)
    code = "".join(examples("README.md", "python"))
    lines = run(sys.executable, "-c", code, cwd=tmp_path).stdout.splitlines()
    assert lines[0].startswith(f"chose {lines[-1]} (")
    # The first row of the product is (7, 10), and 1 / (1 + e^3) is 0.047425.
    assert lines[-3].startswith("Tensor([[0.047425")


def test_the_indexing_example_runs():
    [code] = examples("docs/tensors.md", "python")
    assert run(sys.executable, "-c", code).stdout == "[4.0, 6.0]\n"


def test_the_quantizing_example_runs():
    [code] = examples("docs/models.md", "python")
    assert run(sys.executable, "-c", code).stdout == "q4_0 144 (4,)\n"


def test_the_recording_example_runs():
    [code] = examples("docs/recording.md", "python")
    assert run(sys.executable, "-c", code).stdout == "[[[[2.0, 2.0, 2.0, 2.0]]]]\n"


def test_the_config_pages_example_has_every_key(tmp_path):
    (tmp_path / "devices.toml").write_text(examples("docs/configs.md", "toml")[0])
    assert len(ad.DeviceConfig.from_file(tmp_path / "devices.toml").to_dict()) == 9


@pytest.mark.peers
def test_torch_and_onnx_runtime_take_the_chosen_device():
    blocks = examples("docs/frameworks.md", "python")
    torch, onnx = (run(sys.executable, "-c", code).stdout for code in blocks)
    assert (torch, onnx.endswith("ExecutionProvider\n")) == ("torch.Size([2])\n", True)


@pytest.mark.peers
def test_the_transformers_example_runs():
    [code] = examples("docs/placement.md", "python")
    assert run(sys.executable, "-c", code + "print(model.name_or_path)").stdout.endswith("gpt2\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_paths_lead_somewhere(page):
    text = page.read_text()
    named = [page.parent / link for link in re.findall(r"\]\(([^)#:]+)\)", text)]
    folders = r"\.ci|\.github|benches|cpp|examples|fuzz|include|python|scripts|src|tests"
    named += [ROOT / path for path in re.findall(rf"`((?:{folders})/[\w./-]*)[` ]", text)]
    assert [path for path in named if not path.exists()] == []
    assert page.name in PAGES[0].read_text() or page == PAGES[0]


def test_the_stubs_match_the_module(tmp_path):
    # _ops.pyi has no module of its own. Its functions are checked as those of _native.
    # `__all__` is computed, so no stub repeats it. Each name in it must still have a stub.
    allowed = ["anydevice._ops", "anydevice.__all__", "anydevice._native.__all__"]
    (tmp_path / "allowed").write_text("\n".join(allowed))
    command = [sys.executable, "-m", "mypy.stubtest", "--allowlist", "allowed", "anydevice"]
    assert "Success" in run(*command, cwd=tmp_path).stdout


def test_everything_public_is_listed_and_has_a_docstring():
    public = {name: getattr(ad, name) for name in {*vars(ad), *dir(ad)} - {"TYPE_CHECKING"}}
    public = {name: item for name, item in public.items() if not name.startswith("_")}
    assert sorted(public) == sorted(set(dir(ad)) - {"__version__"})
    assert sorted([*ad.__all__, "bool"]) == dir(ad)
    for name, owner in list(public.items()):
        members = vars(owner).items() if inspect.isclass(owner) else []
        public |= {
            f"{name}.{key}": getattr(item, "__func__", item)
            for key, item in members
            if key[0] != "_"
        }
    assert [name for name, item in public.items() if not item.__doc__] == []
