"""examples/chat."""

import json

import anydevice as ad
import models
import pytest
import standin
import vulkan
from support import command, python_example, rust_example

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "w19 w78 w39 w55 w36"

both_languages = pytest.mark.parametrize(
    "example", [rust_example, pytest.param(python_example, marks=pytest.mark.peers)]
)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return models.SmallLlama(tmp_path_factory.mktemp("small"))


@both_languages
@pytest.mark.parametrize(
    "device", ["cpu", *(pytest.param(gpu, marks=standin.linux_only) for gpu in ("cuda", "vulkan"))]
)
def test_a_gguf_model_gives_numpys_words_on_every_back_end(example, device, small):
    words, lead = small.answer(PROMPT, 6)
    # Rounding x to 8 bits moves a logit by less than this.
    assert lead > 0.1 and len(set(words)) > 3
    env = {"cpu": dict, "cuda": standin.running_machine, "vulkan": vulkan.machine}[device]()
    options = ["--model", small.path, "--device", device, "--tokens=6"]
    result = example("chat", PROMPT, *options, env=env)
    assert f"running on {device}" in result.stderr
    assert result.stdout.split() == words


@both_languages
@standin.linux_only
@pytest.mark.parametrize("devices", [["cuda:0", "cuda:1"], ["vulkan:0", "cpu"]], ids="+".join)
def test_a_split_model_gives_the_same_words_within_its_budgets(example, devices, small, tmp_path):
    # Neither device could hold the model's 75 KB, and the example applies these budgets.
    budgets = dict.fromkeys(devices, 70_000)
    config = ad.DeviceConfig(device_map="auto", backends="builtin", max_memory=budgets)
    if "cpu" in devices:
        # A strategy leaves software drivers alone, so the plan is made for a saved inventory.
        env = vulkan.machine()
        listed = json.loads(command("list", "--json", env=env).stdout)
        [driver] = [info for info in listed["devices"] if info["device"] == "vulkan:0"]
        driver["target"] = "gpu"
        (tmp_path / "machine.json").write_text(json.dumps(listed))
        config = ad.DeviceConfig(**config.to_dict() | {"reserve": "30%"})
        plan = config.plan(small.path, ad.Inventory.from_file(tmp_path / "machine.json"))
        # On the CPU, the scratch memory of attention alone is larger than this model.
        config = ad.DeviceConfig(device_map=plan.device_map, max_memory=budgets | {"cpu": "1MB"})
    else:
        env = standin.running_machine("A,8,90,1;A,8,90,1")
    config.save(tmp_path / "devices.toml")
    options = ["--model", small.path, "--config", tmp_path / "devices.toml", "--tokens=6"]
    result = example("chat", PROMPT, *options, env=env)
    assert f"running on {', '.join(devices)}" in result.stderr
    assert result.stdout.split() == small.answer(PROMPT, 6)[0]


@both_languages
def test_another_family_of_model_is_refused(example, small, tmp_path):
    path = models.write(tmp_path / "other.gguf", {}, architecture="mamba")
    options = ["--model", path, "--tokenizer", small.path.with_name("tokenizer.json")]
    assert (
        '"mamba", but this example runs only' in example("chat", PROMPT, *options, status=1).stderr
    )
    path.write_bytes(small.path.read_bytes())
    assert "tokenizer.json" in example("chat", PROMPT, *options[:2], status=1).stderr


@pytest.fixture(scope="module")
def question_and_answer(torch):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    question = "Explain in detail how a refrigerator works."
    words = AutoTokenizer.from_pretrained(SMOLLM)
    given = words.apply_chat_template(
        [{"role": "user", "content": question}], add_generation_prompt=True, return_tensors="pt"
    )
    model = AutoModelForCausalLM.from_pretrained(SMOLLM, dtype=torch.float32)
    answer = model.generate(**given, max_new_tokens=64, do_sample=False)[
        0, given["input_ids"].shape[1] :
    ]
    assert len(answer) == 64
    return question, words.decode(answer)


@both_languages
def test_float32_gives_the_tokens_of_transformers(example, question_and_answer):
    question, answer = question_and_answer
    assert example("chat", question, "--tokens=64", "--device=cpu").stdout == answer + "\n"
