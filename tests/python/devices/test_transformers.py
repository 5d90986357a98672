"""`for_transformers`, on sample inventories and with the real library."""

import anydevice as ad
import pytest
import standin
from support import ROOT, examples, python, refused

INVENTORIES = ROOT / "tests/fixtures/inventories"
NODE = ad.Inventory.from_file(INVENTORIES / "four-gpu-node.json")
GPT2, SMOLLM = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
GIB = 2**30


def keywords(model=None, inventory=NODE, **settings):
    return ad.DeviceConfig(**settings).for_transformers(model, inventory)


def test_the_whole_model_goes_to_the_selected_device_or_the_ranks(monkeypatch):
    assert keywords(device="cuda:2") == {"device_map": {"": 2}}
    assert keywords(device="cpu", max_memory={0: 1}) == {"device_map": {"": "cpu"}}
    monkeypatch.setenv("LOCAL_RANK", "3")
    assert keywords() == keywords(device_map="cuda") == {"device_map": {"": 3}}
    assert keywords(device_map={"a": "cuda", "b": "cpu"}) == {"device_map": {"a": 3, "b": "cpu"}}
    assert keywords(device_map="cuda:1") == {"device_map": {"": 1}}


def test_a_strategy_lists_every_device_that_it_may_use_and_no_other():
    given = keywords(device_map="auto", min_memory="8GiB", reserve="1GiB", max_memory={2: "50%"})
    rooms = {1: 78 * GIB, 2: 39 * GIB, 3: 39 * GIB, "cpu": 511 * GIB}
    assert given == {"device_map": "auto", "max_memory": rooms}
    laptop = ad.Inventory.from_file(INVENTORIES / "cpu-only.json")
    given = keywords(None, laptop, device_map="auto", max_memory={0: 9, "cpu": 1000, "disk": 7})
    assert given["max_memory"] == {"cpu": 900, "disk": 7}


def test_what_torch_cannot_follow_is_refused():
    workstation = ad.Inventory.from_file(INVENTORIES / "mixed-workstation.json")
    for backends in (None, "builtin", "all"):
        assert keywords(None, workstation, backends=backends) == {"device_map": {"": 0}}
    with refused(RuntimeError, "torch cannot use vulkan:0"):
        keywords(None, workstation, backends="vulkan")
    with refused(ValueError, "pass the model"):
        keywords(device_map={"h.1": "disk", "": "cpu"})
    with refused(RuntimeError, "cuda:7 is not available"):
        keywords(device_map={"h": 7})
    with refused(TypeError, "a torch module"):
        keywords("gpt2")


@standin.linux_only
def test_on_this_machine_the_back_ends_are_those_of_the_installed_torch(tmp_path):
    code = "import anydevice as ad; print(ad.DeviceConfig().for_transformers()['device_map'][''])"
    for version, device in [("cuda='13.0'", "0"), ("cuda=None, hip='7.0'", "cpu")]:
        torch = f"import types; version = types.SimpleNamespace({version})"
        (tmp_path / "torch.py").write_text(torch)
        assert python(code, env=standin.machine(PYTHONPATH=tmp_path)) == device


def skeleton(name, torch):
    from transformers import AutoConfig, AutoModelForCausalLM

    with torch.device("meta"):
        return AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(name))


def test_a_partial_map_is_completed_in_the_models_own_names(torch):
    model = skeleton(GPT2, torch)
    given = keywords(model, device="cuda:2", device_map={"h.1": "disk", "wte": 1})["device_map"]
    blocks = {f"transformer.h.{n}": "disk" if n == 1 else 2 for n in range(12)}
    others = {"transformer.wte": 1, "transformer.wpe": 2, "transformer.ln_f": 2, "lm_head": 1}
    assert given == blocks | others
    with pytest.warns(ad.AnydeviceWarning, match='"lm_head.weight" is tied to "transformer.wte'):
        assert keywords(model, device_map={"lm_head": "cpu"})["device_map"] == {"": 1}
    with refused(ValueError, 'device_map lists "blocks.1", which matches no tensor'):
        keywords(model, device_map={"blocks.1": "disk"})


@pytest.mark.parametrize("tower", ["vision_tower", "vision_tower.vision_model"])
def test_a_map_in_a_checkpoints_names_holds_for_the_renamed_model(tower, torch):
    import transformers

    sizes = dict(hidden_size=16, intermediate_size=16, num_hidden_layers=2, num_attention_heads=2)
    vision, text = transformers.CLIPVisionConfig(**sizes), transformers.LlamaConfig(**sizes)
    both = transformers.LlavaConfig(vision_config=vision, text_config=text)
    with torch.device("meta"):
        model = transformers.LlavaForConditionalGeneration(both)
    device_map = {"": 0, "language_model.model.layers.1": 1, f"{tower}.encoder.layers.0": 2}
    given = keywords(model, device_map=device_map)["device_map"]
    moved = {name: device for name, device in given.items() if device}
    assert moved == {"model.language_model.layers.1": 1, "model.vision_tower.encoder.layers.0": 2}


@pytest.mark.peers
def test_accelerates_own_max_memory_is_accepted():
    from accelerate.utils import get_max_memory as accelerates
    from transformers.integrations.accelerate import get_max_memory

    for theirs in (get_max_memory(), accelerates(), {0: 1e9 + 0.5}):
        ours = ad.DeviceConfig(max_memory=theirs).max_memory
        assert ours == {key: int(size) for key, size in theirs.items()}


@pytest.mark.parametrize(("name", "block"), [(GPT2, "h.1"), (SMOLLM, "model.layers.1")])
def test_transformers_gives_the_same_logits(name, block, torch, tmp_path):
    from transformers import AutoModelForCausalLM

    def load(**options):
        return AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, **options)

    (tmp_path / "readme.toml").write_text(examples("README.md", "toml")[0])
    budgets = {0: "20GiB", "cpu": "400MB", "disk": "1GB"}
    configs = [
        ad.DeviceConfig.from_file(tmp_path / "readme.toml"),
        ad.DeviceConfig(device="cpu", device_map={block: "disk"}),
        ad.DeviceConfig(device="cpu", device_map="auto", max_memory=budgets),
    ]
    tokens, on_disk = torch.tensor([[464, 2068, 7586]]), []
    with torch.no_grad():
        expected = load()(tokens).logits
        for config in configs:
            model = load(**config.for_transformers(skeleton(name, torch)), offload_folder=tmp_path)
            torch.testing.assert_close(model(tokens.to(model.device)).logits.cpu(), expected)
            on_disk.append([key for key, own in model.named_parameters() if own.is_meta])
    assert on_disk[0] == []
    assert on_disk[1] and all(f"{block}." in key for key in on_disk[1])
    assert len(on_disk[2]) > len(on_disk[1])
