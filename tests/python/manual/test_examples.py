import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import standin
import vulkan
from support import ROOT, python, python_example, rust_example

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


both_languages = pytest.mark.parametrize("example", [rust_example, python_example])


def test_the_quickstart_runs():
    assert rust_example("quickstart").stdout.split()[-5::2] == ["prince", "queen", "man"]


@pytest.mark.peers
@both_languages
@pytest.mark.parametrize("word", ["king", "Paris"])
def test_the_neighbours_on_real_weights_are_numpys(example, word):
    from huggingface_hub import hf_hub_download

    words = Path(hf_hub_download(MINILM, "vocab.txt")).read_text("utf-8").split("\n")
    weights = safetensors.numpy.load_file(hf_hub_download(MINILM, "model.safetensors"))
    rows = weights["embeddings.word_embeddings.weight"].astype(float)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    cosines = rows @ rows[words.index(word.lower())]
    best = np.argsort(-cosines)[1:11]

    printed = example("similar_words", word).stdout.split()
    assert printed[1::2] == [words[row] for row in best]
    assert list(map(float, printed[::2])) == pytest.approx(cosines[best], abs=1e-4)


@both_languages
def test_any_model_can_be_given_and_a_bad_device_is_explained(example, tmp_path):
    model = tmp_path / "small.safetensors"
    rows = np.float16([[1, 0], [0, 1], [3, 4]])
    safetensors.numpy.save_file({"bert.word_embeddings.weight": rows}, model)
    (tmp_path / "vocab.txt").write_bytes(b"east\r\nnorth\r\nbetween\r\n")
    arguments = ["similar_words", "east", "--model", model]
    assert example(*arguments).stdout == "0.6000  between\n0.0000  north\n"
    assert "no back end for xla" in example(*arguments, "--device", "xla", status=1).stderr


SENTENCES = ["A device, and the reason for it.", "Short.", "Kernels run wherever the arrays are."]


@pytest.mark.peers
@both_languages
@pytest.mark.parametrize(
    "device", ["cpu", *(pytest.param(gpu, marks=standin.linux_only) for gpu in ("cuda", "vulkan"))]
)
def test_embeddings_are_those_of_transformers(example, device, torch, tmp_path):
    from transformers import AutoModel, AutoTokenizer

    tokens = AutoTokenizer.from_pretrained(MINILM)(SENTENCES, padding=True, return_tensors="pt")
    hidden = AutoModel.from_pretrained(MINILM)(**tokens)[0].detach()
    expected = torch.nn.functional.normalize((hidden * tokens.attention_mask[..., None]).sum(1))

    (tmp_path / "devices.yaml").write_text(f"device: {device}")
    env = {"cpu": dict, "cuda": standin.running_machine, "vulkan": vulkan.machine}[device]()
    result = example("embed", "--config", tmp_path / "devices.yaml", *SENTENCES, env=env)
    assert f"embedding on {device}" in result.stderr
    found = [json.loads(line) for line in result.stdout.splitlines()]
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.peers
@standin.linux_only
def test_a_pass_of_the_model_on_vulkan_waits_only_to_read_its_result():
    code = f"""
        import pathlib, sys, anydevice as ad, huggingface_hub as hub
        sys.path.insert(0, sys.argv[1])
        from bert import Bert
        hub.hf_hub_download("{MINILM}", "config.json")
        weights = pathlib.Path(hub.hf_hub_download("{MINILM}", "model.safetensors"))
        bert = Bert(weights, ad.DeviceConfig(device="vulkan"))
        ad.synchronize("vulkan")
        waits = ad._native._gpu_counters("vulkan")[2]
        bert.embed(ad.asarray([[101, 2000, 102]]), ad.asarray([[1, 1, 1]], "bool")).tolist()
        print(ad._native._gpu_counters("vulkan")[2] - waits)
    """
    assert python(code, ROOT / "examples/embed", env=vulkan.machine()) == "1"


def sample_with_numpy(logits, chances, temperature, top_k, top_p, penalty):
    history = []
    for chance in chances:
        scores = logits.astype(float)
        for token in set(history):
            scores[token] *= 1 / penalty if scores[token] > 0 else penalty
        tokens = np.argsort(-scores, kind="stable")[:top_k]
        shares = np.exp((scores[tokens] - scores.max()) / temperature)
        totals = np.cumsum(shares / shares.sum())
        totals = totals[: np.searchsorted(totals, top_p) + 1]
        history.append(tokens[np.searchsorted(totals, chance * totals[-1])])
    return history


@both_languages
@pytest.mark.parametrize("device", ["cpu", pytest.param("vulkan:0", marks=standin.linux_only)])
@pytest.mark.parametrize("settings", [(0.8, 40, 0.9, 1.3), (1.5, 1000, 0.5, 1.05)])
def test_sampling_picks_numpys_tokens(example, device, settings, tmp_path):
    rng = np.random.default_rng(0)
    logits, chances = rng.normal(-8, 3, 50_257).astype(np.float32), [0, 1, *rng.random(38)]
    safetensors.numpy.save_file({"logits": logits}, tmp_path / "model.safetensors")
    names = ["temperature", "top-k", "top-p", "penalty"]
    options = [f"--{name}={value}" for name, value in zip(names, settings, strict=True)]
    options += ["--device", device, "--file", tmp_path]
    env = {} if device == "cpu" else vulkan.machine()
    printed = example("sample", *options, *map(str, chances), env=env).stdout
    expected = sample_with_numpy(logits, chances, *settings)
    assert list(map(int, printed.split())) == expected
    assert 10 < len(set(expected)) < len(expected)


@standin.linux_only
def test_sampling_on_vulkan_waits_only_to_read_the_token():
    code = """
        import sys, anydevice as ad
        sys.path.insert(0, sys.argv[1])
        from sampler import Sampler
        logits = ad.arange(5000.0, device="vulkan")
        waits = ad._native._gpu_counters("vulkan")[2]
        token = Sampler().sample(logits, [4999, 7, 4999], 0).item()
        print(token, ad._native._gpu_counters("vulkan")[2] - waits)
    """
    assert python(code, ROOT / "examples/sample", env=vulkan.machine()) == "4998 1"
