"""The manual's examples and links, the stubs and the docstrings. The README's Rust is a doctest."""

import inspect
import re
import sys

import anydevice as ad
import pytest
from support import ROOT, examples, run

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), ROOT / "examples/chat/README.md"]


def test_the_readmes_python_and_config_run(tmp_path):
    [config] = examples("README.md", "toml")
    (tmp_path / "devices.toml").write_text(config)
    code = "".join(examples("README.md", "python"))
    lines = run(sys.executable, "-c", code, cwd=tmp_path).stdout.splitlines()
    assert lines[0].startswith(f"chose {lines[-1]} (")
    # The first row of the product is (7, 10), and 1 / (1 + e^3) is 0.047425.
    assert lines[-3].startswith("Tensor([[0.047425")


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("configs", "0 {0: 21474836480, "),
        ("gpus", "Tensor([0.268941"),
        ("models", "(2, 8, 1, 64)"),
        ("ops", "Tensor("),
        ("processes", "[(1, 256), (2, 256), (3, 256)]"),
        ("recording", "[[[[2.0, 2.0, 2.0, 2.0]]]]"),
        ("tensors", "[[10. 13.]\n [ 1.  4.]\n [ 2.  5.]]\n[4.0, 6.0]"),
        ("weights", "q4_0 144 (4,)"),
        pytest.param("devices", "torch.Size([2])\nCPUExecutionProvider", marks=pytest.mark.peers),
        pytest.param("guide", "The capital of France is Paris.", marks=pytest.mark.peers),
        pytest.param("placement", "gpt2", marks=pytest.mark.peers),
    ],
    ids=lambda value: value if value.isalpha() else "",
)
def test_a_pages_python_runs(page, printed, tmp_path):
    (tmp_path / "devices.toml").write_text(examples("docs/configs.md", "toml")[0])
    code = "".join(examples(f"docs/{page}.md", "python"))
    assert code and printed in run(sys.executable, "-c", code, cwd=tmp_path).stdout


def test_the_config_pages_example_has_every_key(tmp_path):
    (tmp_path / "devices.toml").write_text(examples("docs/configs.md", "toml")[0])
    assert len(ad.DeviceConfig.from_file(tmp_path / "devices.toml").to_dict()) == 10


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_paths_lead_somewhere(page):
    text = page.read_text()
    for link, _, anchor in re.findall(r"\]\(([^)#:]*)(#([\w-]+))?\)", text):
        target = page.parent / link if link else page
        assert target.exists()
        titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M) if anchor else [""]
        assert anchor in [title.replace(" ", "-") for title in titles]
    folders = r"\.ci|\.github|benches|cpp|examples|fuzz|include|python|scripts|src|tests"
    named = [ROOT / path for path in re.findall(rf"`((?:{folders})/[\w./-]*)[` ]", text)]
    assert [path for path in named if not path.exists()] == []
    assert any(page.name in other.read_text() for other in PAGES if other != page)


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
    assert [name for name, item in public.items() if item is not None and not item.__doc__] == []
