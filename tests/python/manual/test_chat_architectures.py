"""Each architecture of examples/chat against transformers and llama.cpp, with random weights."""

import json
import re

import architectures
import numpy as np
import pytest
import standin
import vulkan
from architectures import CONFIGS, TOKENS
from model_folders import write_files
from support import ROOT, python, python_example, rust_example

# The steps end after these numbers of tokens. A window is shorter than the first.
ENDS = [7, 8, 9, 10, 11, 17, 18, 19, 20]
LOGITS = """
    import json, pathlib, sys
    sys.path.insert(0, sys.argv[1])
    import anydevice as ad, checkpoint, families
    tokens, ends = json.loads(sys.argv[3])
    for path in sys.argv[4:]:
        model = checkpoint.load(pathlib.Path(path), ad.DeviceConfig(device=sys.argv[2]))
        decoder = families.DECODERS[model.settings.architecture](model, len(tokens))
        print([decoder.logits(tokens[decoder.lengths[0] : end]).tolist() for end in ends])
"""


def ours(paths, device="cpu"):
    env = {"cpu": dict, "vulkan:0": vulkan.machine, "cuda:0": standin.running_machine}[device]()
    given = [ROOT / "examples/chat", device, json.dumps([TOKENS, ENDS]), *paths]
    return [np.array(json.loads(line)) for line in python(LOGITS, *given, env=env).splitlines()]


def theirs(model):
    import torch

    return model(torch.tensor([TOKENS])).logits[0, np.array(ENDS) - 1].numpy()


@pytest.fixture(scope="module")
def made(torch, tmp_path_factory):
    """Each architecture's folder, which has a GGUF file too, and its model in transformers."""
    found = {}
    for kind in CONFIGS:
        folder = tmp_path_factory.mktemp(kind)
        found[kind] = folder, architectures.write(folder, kind)
        architectures.write_gguf(folder / "model.gguf", found[kind][1])
    return found


@pytest.mark.parametrize("device", ["cpu", pytest.param("vulkan:0", marks=standin.linux_only)])
def test_float32_gives_the_logits_of_transformers(made, device):
    found = ours([folder for folder, _ in made.values()], device)
    for (kind, (_, model)), logits in zip(made.items(), found, strict=True):
        np.testing.assert_allclose(logits, theirs(model), rtol=0, atol=1e-4, err_msg=kind)


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        *((kind, {}) for kind in CONFIGS),
        ("qwen3_moe", {"norm_topk_prob": False}),
        ("qwen3_5_text", {"full_attention_interval": 2, "partial_rotary_factor": 0.5}),
        ("qwen3_5_text", {"linear_value_head_dim": 8, "linear_conv_kernel_dim": 1}),
        ("gemma2", {"attn_logit_softcapping": None, "query_pre_attn_scalar": 9}),
        ("gemma2", {"layer_types": ["full_attention", "sliding_attention"]}),
        ("gemma3_text", {"sliding_window_pattern": 2, "final_logit_softcapping": 2.0}),
    ],
)
def test_a_config_gives_those_logits_as_transformers_rewrites_it(torch, kind, changes, tmp_path):
    expected = theirs(architectures.write(tmp_path, kind, **changes))
    (tmp_path / "rewritten.json").replace(tmp_path / "config.json")
    np.testing.assert_allclose(ours([tmp_path])[0], expected, rtol=0, atol=1e-4)


@standin.linux_only
def test_on_tensor_cores_a_prompt_of_halves_gives_those_logits_but_for_its_roundings(
    torch, tmp_path
):
    expected = {}
    for kind in ["qwen2", "qwen3_moe", "qwen3_5_text", "gemma2"]:
        (folder := tmp_path / kind).mkdir()
        model = architectures.write(folder, kind).to(
            torch.bfloat16 if "gemma" in kind else torch.half
        )
        model.save_pretrained(folder)
        expected[folder] = theirs(
            type(model)
            .from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
            .requires_grad_(False)
        )
    for (folder, wanted), found in zip(expected.items(), ours(expected, "cuda:0"), strict=True):
        error = np.linalg.norm(found - wanted) / np.linalg.norm(wanted)
        assert 1e-4 < error < (0.05 if "gemma" in folder.name else 0.01), (folder.name, error)
    arguments = [text(TOKENS), "--model", tmp_path / "qwen2", "--tokens=2", "--device"]
    on_gpu = rust_example("chat", *arguments, "cuda", env=standin.running_machine())
    assert on_gpu.stdout == rust_example("chat", *arguments, "cpu").stdout


def test_gguf_gives_those_logits_but_for_its_float16_cache(made):
    found = ours([folder / "model.gguf" for folder, _ in made.values()])
    for (kind, (_, model)), logits in zip(made.items(), found, strict=True):
        np.testing.assert_allclose(logits, theirs(model), rtol=0, atol=0.02, err_msg=kind)


def test_qwen35_runs_from_a_gguf_file_with_joined_weights(made, tmp_path):
    model = made["qwen3_5_text"][1]
    path = architectures.write_gguf(tmp_path / "model.gguf", model, joined=True)
    np.testing.assert_allclose(ours([path])[0], theirs(model), rtol=0, atol=0.02)


@pytest.mark.parametrize("tied", [False, True])
def test_qwen35_runs_from_a_folder_that_has_a_model_of_images_too(made, tied, tmp_path):
    from transformers import Qwen3_5Config, Qwen3_5ForConditionalGeneration

    text = made["qwen3_5_text"][1]
    images = {"depth": 1, "hidden_size": 8, "intermediate_size": 8, "num_heads": 2}
    config = Qwen3_5Config(
        text_config=text.config.to_dict(), vision_config=images, tie_word_embeddings=tied
    )
    model = Qwen3_5ForConditionalGeneration(config).eval().requires_grad_(False)
    model.model.language_model.load_state_dict(text.model.state_dict())
    model.save_pretrained(tmp_path)
    np.testing.assert_allclose(ours([tmp_path])[0], theirs(model), rtol=0, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("kind", CONFIGS)
def test_gguf_gives_the_logits_of_llama_cpp(made, kind):
    llama_cpp, path = pytest.importorskip("llama_cpp"), made[kind][0] / "model.gguf"
    peer = llama_cpp.Llama(str(path), n_ctx=64, logits_all=True, verbose=False)
    peer.eval(TOKENS)
    np.testing.assert_allclose(ours([path])[0], peer.scores[np.array(ENDS) - 1], rtol=0, atol=0.03)


def text(tokens):
    return " ".join(f"w{token}" for token in tokens)


def said(line):
    return [int(number) for number in re.findall(r"w(\d+)", line)]


def answer(model, tokens, count=6):
    import torch

    found = model.generate(torch.tensor([tokens]), max_new_tokens=count, do_sample=False)
    return [token for token in found[0, len(tokens) :].tolist() if token > 2]


@pytest.mark.parametrize("kind", ["llama", "qwen2", "qwen3"])
@pytest.mark.parametrize("file", ["model.safetensors", "model.gguf"])
def test_rust_gives_the_tokens_of_transformers(made, kind, file):
    folder, model = made[kind]
    result = rust_example("chat", text(TOKENS), "--model", folder / file, "--tokens=6")
    assert said(result.stdout) == answer(model, TOKENS)


def test_rust_refuses_gemma_by_name(made):
    assert "gemma2" in rust_example("chat", "w9", "--model", made["gemma2"][0], status=1).stderr


@pytest.mark.parametrize("device", ["cpu", pytest.param("vulkan:0", marks=standin.linux_only)])
@pytest.mark.parametrize("kind", ["qwen2", "qwen3_5_text", "gemma2"])
def test_a_batch_gives_each_prompt_its_own_answer(torch, kind, device, tmp_path):
    model = architectures.write(tmp_path, kind, tie_word_embeddings=False)
    prompts = [TOKENS[1:14], TOKENS[14:15], TOKENS[14:]]
    # The first answer ends early, and the others go on.
    end = answer(model, prompts[0])[2]
    model.generation_config.eos_token_id = [2, end]
    write_files(tmp_path, {"generation_config.json": {"eos_token_id": [2, end]}})
    expected = [[token for token in answer(model, given) if token != end] for given in prompts]
    assert len(expected[0]) < max(map(len, expected))
    options = ["--model", tmp_path, "--device", device, "--tokens=6"]
    env = vulkan.machine() if device != "cpu" else None
    result = python_example("chat", *map(text, prompts), *options, env=env)
    assert [said(line) for line in result.stdout.splitlines()] == expected


@pytest.mark.parametrize("keeps_answers", [True, False])
@pytest.mark.parametrize("kind", ["qwen3", "qwen3_5_text"])
def test_a_further_turn_answers_the_whole_conversation(torch, kind, keeps_answers, tmp_path):
    model = architectures.write(tmp_path, kind)
    condition = "" if keeps_answers else "if m.role == 'user'"
    template = "{% for m in messages " + condition + " %}{{ m.content }} {% endfor %}"
    write_files(tmp_path, {"chat_template.jinja": template})
    turns, tokens, expected = [TOKENS[:9], TOKENS[9:12], TOKENS[12:]], [], []
    for turn in turns:
        expected.append(answer(model, tokens + turn))
        tokens += turn + (expected[-1] if keeps_answers else [])
    options = ["--model", tmp_path, "--device=cpu", "--tokens=6", "--turns"]
    typed = f"{text(turns[1])}\r\n\n{text(turns[2])}"
    result = python_example("chat", text(turns[0]), *options, input=typed)
    assert [said(line) for line in result.stdout.splitlines()] == expected


def test_a_further_turn_computes_only_its_new_tokens(made):
    code = """
        import pathlib, sys
        sys.path.insert(0, sys.argv[1])
        import anydevice as ad, answers, checkpoint, chooser, llama
        model = checkpoint.load(pathlib.Path(sys.argv[2]), ad.DeviceConfig(device="cpu"))
        class Counting(llama.Llama):
            def logits(self, tokens):
                print(len(tokens))
                return super().logits(tokens)
        conversation = answers.Conversation(Counting(model, 50), chooser.Chooser(set()))
        first = [5, 6, 7, 8, 9]
        first += conversation.answer(first, 2)
        list(conversation.answer([*first, 10, 11], 1))
    """
    assert python(code, ROOT / "examples/chat", made["llama"][0]).split() == ["5", "1", "3"]


@pytest.mark.parametrize("device", ["cpu", pytest.param("vulkan:0", marks=standin.linux_only)])
def test_a_seed_repeats_a_sampled_answer(made, device):
    folder, model = made["qwen3"]
    usual = [text(TOKENS), "--model", folder, "--device", device, "--tokens=6", "--temperature=2"]
    env = vulkan.machine() if device != "cpu" else None
    first, again, other, narrow = (
        said(python_example("chat", *usual, option, env=env).stdout)
        for option in ("--seed=1", "--seed=1", "--seed=2", "--top-k=1")
    )
    assert first == again != other and narrow == answer(model, TOKENS)


def test_the_sampler_draws_each_token_as_often_as_it_should():
    code = """
        import math, sys
        sys.path.insert(0, sys.argv[1])
        import anydevice as ad, sampler
        logits = ad.asarray([2 * math.log(share) for share in (0.1, 0.5, 0.05, 0.35)], "float32")
        own = sampler.Sampler(ad.Generator(0), temperature=2, top_k=3, top_p=0.8)
        print([own.draw(logits).item() for _ in range(4000)])
    """
    counts = np.bincount(json.loads(python(code, ROOT / "examples/chat")))
    assert counts / 4000 == pytest.approx([0, 0.5 / 0.85, 0, 0.35 / 0.85], abs=0.03)
    assert counts[0] == counts[2] == 0
