"""examples/chat runs each setting of a model, or refuses it by name."""

import json
import re
import shutil
from datetime import datetime, timedelta, timezone
from functools import partial

import numpy as np
import pytest
from model_folders import (
    STEPS,
    WIDTH,
    WORDS,
    added_token,
    answer,
    vocabulary,
    write_files,
    write_gguf,
    write_safetensors,
)
from support import ROOT, python, python_example, rust_example

PROMPT, TOKENS = "w17 w40 w5 w33", [17, 40, 5, 33]
USUAL = answer(TOKENS)
# END is a token that the usual answer has for the first time at STOP.
STOP = next(step for step in range(2, STEPS) if USUAL[step] not in USUAL[:step] + TOKENS)
END = USUAL[STOP]
TURN = "{{ messages[0].content }}"


@pytest.fixture(params=[rust_example, pytest.param(python_example, marks=pytest.mark.peers)])
def chat(request):
    def run(model, *options, prompt=PROMPT, **more):
        usual = ["--model", model, "--device=cpu", *(options or [f"--tokens={STEPS}"])]
        result = request.param("chat", prompt, *usual, **more)
        assert "Traceback" not in result.stderr and "panicked" not in result.stderr
        return result

    return run


def said(result):
    return [int(number) for number in re.findall(r"\d+", result.stdout)]


def config(values, **more):
    return partial(write_safetensors, config=values, **more)


def files(contents, **more):
    return partial(write_safetensors, files=contents, **more)


def generation(**values):
    return files({"generation_config.json": values})


def tokenizer_config(others=None, **values):
    return files({"tokenizer_config.json": values} | (others or {}))


def metadata(values, **more):
    return partial(write_gguf, metadata=values, **more)


STARTING = {
    "type": "TemplateProcessing",
    "single": [
        {"SpecialToken": {"id": "<s>", "type_id": 0}},
        {"Sequence": {"id": "A", "type_id": 0}},
    ],
    "pair": [{"Sequence": {"id": "A", "type_id": 0}}, {"Sequence": {"id": "B", "type_id": 0}}],
    "special_tokens": {"<s>": {"id": "<s>", "ids": [1], "tokens": ["<s>"]}},
}
LIMITS = {
    "truncation": {"direction": "Right", "max_length": 2, "strategy": "LongestFirst", "stride": 0},
    "padding": {
        "strategy": {"Fixed": 9},
        "direction": "Right",
        "pad_to_multiple_of": None,
        "pad_id": 0,
        "pad_type_id": 0,
        "pad_token": "<unk>",
    },
}
TIED = {"tie_word_embeddings": True}

# Each folder, with the answer that it must give.
FOLDERS = {
    "usual": (write_safetensors, USUAL),
    "settings at their neutral values": (
        config({"attention_bias": False, "partial_rotary_factor": 1.0, "pretraining_tp": 2}),
        USUAL,
    ),
    "relu": (config({"hidden_act": "relu"}), answer(TOKENS, activation="relu")),
    "gelu": (config({"hidden_act": "gelu"}), answer(TOKENS, activation="gelu")),
    "eps": (config({"rms_norm_eps": 0.1}), answer(TOKENS, eps=0.1)),
    "head_dim": (config({"head_dim": 16}, head_size=16), answer(TOKENS, head_size=16)),
    "rope_theta": (config({"rope_theta": 50}), answer(TOKENS, base=50)),
    "rope_theta beside rope_parameters": (
        config({"rope_theta": 50, "rope_parameters": {"rope_type": "default"}}),
        answer(TOKENS, base=50),
    ),
    "rope_parameters": (
        config({"rope_parameters": {"rope_type": "linear", "factor": 4.0, "rope_theta": 50.0}}),
        answer(TOKENS, base=50, scale=4),
    ),
    "rope_scaling": (
        config({"rope_scaling": {"type": "linear", "factor": 4.0}, "max_position_embeddings": 4}),
        answer(TOKENS, scale=4),
    ),
    "tied without a head": (
        config(TIED, tied=True, tensors={"lm_head.weight": None}),
        answer(TOKENS, tied=True),
    ),
    "tied without an embedding": (
        config(TIED, tied=True, tensors={"model.embed_tokens.weight": None}),
        answer(TOKENS, tied=True),
    ),
    "tied with two different tensors": (config(TIED), USUAL),
    "stored frequencies": (
        config({}, tensors={"model.layers.0.self_attn.rotary_emb.inv_freq": np.ones(4, "f4")}),
        USUAL,
    ),
    "end token in config.json": (config({"eos_token_id": [2, END]}), USUAL[:STOP]),
    "end token in generation_config.json": (generation(eos_token_id=[2, END]), USUAL[:STOP]),
    "generation_config.json comes first": (
        config({"eos_token_id": END}, files={"generation_config.json": {"eos_token_id": 2}}),
        USUAL,
    ),
    "sampling": (generation(do_sample=True, temperature=5.0, top_k=9, num_beams=1), USUAL),
    "repetition_penalty": (generation(repetition_penalty=3.0), answer(TOKENS, penalty=3)),
    "truncation and padding": (files({"tokenizer.json": LIMITS}), USUAL),
    "start token of a plain text": (
        files({"tokenizer.json": {"post_processor": STARTING}}),
        answer([1, *TOKENS]),
    ),
    "start token of a template": (
        tokenizer_config(
            {"tokenizer.json": {"post_processor": STARTING}},
            bos_token="<s>",
            add_bos_token=True,
            chat_template="{{ bos_token }}" + TURN,
        ),
        answer([1, *TOKENS]),
    ),
    "special tokens as texts and objects": (
        tokenizer_config(
            eos_token="w6",
            pad_token=added_token("w9", __type="AddedToken"),
            chat_template="{{ pad_token }}" + TURN + "{{ eos_token }}",
        ),
        answer([9, *TOKENS, 6]),
    ),
    "special_tokens_map.json": (
        tokenizer_config(
            {"special_tokens_map.json": {"eos_token": added_token("w6")}},
            eos_token="</s>",
            chat_template=TURN + "{{ eos_token }}",
        ),
        answer([*TOKENS, 6]),
    ),
    "added_tokens_decoder comes first": (
        tokenizer_config(
            {"special_tokens_map.json": {"eos_token": "</s>"}},
            eos_token="w6",
            added_tokens_decoder={"9": added_token("w9")},
            chat_template="w9" + TURN + "{{ eos_token }}",
        ),
        answer([9, *TOKENS, 6]),
    ),
    "named templates": (
        tokenizer_config(
            chat_template=[
                {"name": "tool_use", "template": "w50"},
                {"name": "default", "template": TURN + " w6"},
            ]
        ),
        answer([*TOKENS, 6]),
    ),
    "chat_template.jinja comes first": (
        tokenizer_config({"chat_template.jinja": TURN + " w6\n"}, chat_template="w50"),
        answer([*TOKENS, 6]),
    ),
}

STARTS = {"tokenizer.ggml.add_bos_token": True}
GGUF_FILES = {
    "gguf": (write_gguf, USUAL),
    "gguf with neutral values": (
        metadata(
            {
                "llama.rope.dimension_count": 8,
                "llama.rope.scaling.factor": 0.0,
                "llama.expert_count": 0,
                "llama.vocab_size": WORDS,
            }
        ),
        USUAL,
    ),
    "gguf with a key length": (
        metadata({f"llama.attention.{n}_length": 16 for n in ("key", "value")}, head_size=16),
        answer(TOKENS, head_size=16),
    ),
    "gguf with scale_linear": (metadata({"llama.rope.scale_linear": 4.0}), answer(TOKENS, scale=4)),
    "gguf with a factor": (metadata({"llama.rope.scaling.factor": 4.0}), answer(TOKENS, scale=4)),
    "gguf with scaling turned off": (
        metadata({"llama.rope.scaling.type": "none", "llama.rope.scaling.factor": 4.0}),
        USUAL,
    ),
    "gguf without a head": (
        metadata({}, tied=True, tensors={"output.weight": None}),
        answer(TOKENS, tied=True),
    ),
    **{
        f"gguf ends at {name}": (metadata({f"tokenizer.ggml.{name}_token_id": END}), USUAL[:STOP])
        for name in ("eos", "eot", "eom")
    },
    "gguf ends at a known text": (metadata({}, special={END: "<|eot_id|>"}), USUAL[:STOP]),
    "gguf adds the start token": (
        metadata(STARTS | {"tokenizer.chat_template": TURN + "{{ eos_token }}"}),
        answer([1, *TOKENS, 2]),
    ),
    "gguf never doubles the start token": (
        metadata(STARTS | {"tokenizer.chat_template": "{{ bos_token }}" + TURN}),
        answer([1, *TOKENS]),
    ),
    "gguf starts a sentencepiece text": (
        metadata({"tokenizer.ggml.model": "llama"}),
        answer([1, *TOKENS]),
    ),
    "gguf starts a llama 3 text": (
        metadata({"tokenizer.ggml.pre": "llama-bpe"}),
        answer([1, *TOKENS]),
    ),
    "gguf overrules tokenizer.json's start token": (
        metadata(
            {"tokenizer.ggml.model": "llama", "tokenizer.ggml.add_bos_token": False},
            files={"tokenizer.json": {"post_processor": STARTING}},
        ),
        USUAL,
    ),
}


@pytest.mark.parametrize("case", FOLDERS | GGUF_FILES)
def test_a_setting_gives_numpys_answer(chat, case, tmp_path):
    write, expected = (FOLDERS | GGUF_FILES)[case]
    assert expected is USUAL or expected != USUAL, "this answer would not show the setting"
    assert said(chat(write(tmp_path))) == expected


def transformers_answer(folder, prompt=PROMPT):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    words = AutoTokenizer.from_pretrained(folder)
    if words.chat_template:
        turn = [{"role": "user", "content": prompt}]
        given = words.apply_chat_template(turn, add_generation_prompt=True, return_tensors="pt")
    else:
        given = words(prompt, return_tensors="pt")
    model, given = AutoModelForCausalLM.from_pretrained(folder), given["input_ids"]
    tokens = model.generate(given, max_new_tokens=STEPS, do_sample=False)[0, given.shape[1] :]
    ends = np.atleast_1d(model.generation_config.eos_token_id)
    return [token for token in tokens.tolist() if token not in ends]


@pytest.mark.parametrize("case", FOLDERS)
def test_transformers_gives_the_same_answer_as_numpy(torch, case, tmp_path):
    write, expected = FOLDERS[case]
    assert transformers_answer(write(tmp_path)) == expected


@pytest.mark.parametrize(
    ("options", "tokens"),
    [
        ({}, [3, 4, 2, 5]),
        ({"legacy": True}, [3, 4, 2, 3, 5]),
        ({"add_prefix_space": False}, [4, 2, 5]),
    ],
    ids=["default", "legacy", "no prefix"],
)
def test_sentencepiece_gets_the_spaces_of_transformers(chat, torch, options, tokens, tmp_path):
    special = {3: "\u2581", 4: "a", 5: "b"}
    pieces = {piece: token for token, piece in enumerate(vocabulary(special))}
    tokenizer = {
        "normalizer": {"type": "Prepend", "prepend": "\u2581"},
        "pre_tokenizer": None,
        "model": {"type": "BPE", "vocab": pieces, "merges": [], "byte_fallback": True},
    }
    settings = options | {
        "tokenizer_class": "LlamaTokenizer",
        "chat_template": TURN + "{{ eos_token }}b",
    }
    write_safetensors(
        tmp_path, {}, {"tokenizer.json": tokenizer, "tokenizer_config.json": settings}
    )
    expected = answer(tokens)
    assert transformers_answer(tmp_path, "a") == expected
    assert said(chat(tmp_path, prompt="a")) == expected


def one_key(write, key, value):
    return pytest.param(write({key: value}), key, id=key)


def tensor(write, name, value):
    return pytest.param(partial(write, tensors={name: value}), name, id=name)


def generation_key(values):
    return generation(**values)


REFUSED = [
    one_key(config, "model_type", "mistral"),
    one_key(config, "architectures", ["LlamaForSequenceClassification"]),
    one_key(config, "auto_map", {"AutoModelForCausalLM": "custom.Model"}),
    one_key(config, "hidden_act", "gelu_pytorch_tanh"),
    one_key(config, "attention_bias", True),
    one_key(config, "mlp_bias", True),
    one_key(config, "sliding_window", 3),
    one_key(config, "is_causal", False),
    one_key(config, "partial_rotary_factor", 0.5),
    one_key(config, "quantization_config", {"quant_method": "fp8"}),
    one_key(config, "rope_scaling", {"rope_type": "llama3", "factor": 8.0}),
    one_key(config, "rope_scaling", {"rope_type": "yarn", "factor": 8.0}),
    one_key(config, "use_sliding_window", True),
    one_key(config, "layer_types", ["full_attention", "sliding_attention"]),
    one_key(config, "rope_parameters", {"rope_type": "default", "partial_rotary_factor": 0.5}),
    one_key(config, "rope_parameters", {"full_attention": {"rope_theta": 50}}),
    one_key(config, "num_attention_heads", 0),
    one_key(config, "hidden_size", None),
    one_key(config, "rms_norm_eps", "small"),
    one_key(config, "tie_word_embeddings", "no"),
    one_key(config, "no_repeat_ngram_size", 2),
    one_key(generation_key, "num_beams", 4),
    one_key(generation_key, "forced_bos_token_id", 0),
    one_key(generation_key, "stop_strings", ["w9"]),
    one_key(generation_key, "eos_token_id", ["</s>"]),
    one_key(metadata, "llama.rope.scaling.type", "yarn"),
    one_key(metadata, "llama.rope.scaling.attn_factor", 1.5),
    one_key(metadata, "llama.rope.freq_base", float("nan")),
    one_key(metadata, "llama.rope.dimension_count", 4),
    one_key(metadata, "llama.attention.value_length", 4),
    one_key(metadata, "llama.attention.head_count_kv", [2, 1]),
    one_key(metadata, "llama.expert_count", 8),
    one_key(metadata, "llama.a_key_of_the_future", 1),
    one_key(metadata, "general.sampling.penalty_repeat", 1.5),
    one_key(metadata, "tokenizer.ggml.add_eos_token", True),
    one_key(metadata, "tokenizer.chat_templates", ["tool_use"]),
    tensor(write_safetensors, "lm_head.weight", None),
    tensor(write_safetensors, "model.embed_tokens.weight", None),
    tensor(write_safetensors, "model.layers.0.self_attn.q_norm.weight", np.ones(8, "f4")),
    tensor(write_safetensors, "model.norm.weight", np.ones(WIDTH, "i1")),
    tensor(write_gguf, "blk.1.attn_q.bias", np.ones(WIDTH, "f4")),
    tensor(write_gguf, "blk.1.ffn_up.weight", None),
    tensor(write_gguf, "rope_freqs.weight", np.ones(1, "f4")),
    (config({"num_hidden_layers": 1}), "has a tensor model.layers.1."),
    (config({"num_hidden_layers": 4_000_000_000}), "has no tensor model.layers.2."),
    (config({"head_dim": 4}), "q_proj.weight has shape [32, 32], but the settings give [16, 32]"),
    (config({"num_key_value_heads": 3}), "4 heads cannot share 3 key heads"),
    (files({"config.json": "[]"}), "config.json"),
    (files({"generation_config.json": "{"}), "generation_config.json"),
    (files({"tokenizer.json": {"model": 1}}), "tokenizer.json"),
    (tokenizer_config(split_special_tokens=True), "split_special_tokens"),
    (tokenizer_config(chat_template=[{"name": "rag", "template": "w9"}]), "named default"),
    (tokenizer_config(chat_template="{{ 1 + 'a' }}"), "the chat template failed"),
    (tokenizer_config(chat_template="{% if %}"), "the chat template failed"),
    (tokenizer_config(chat_template="<new>", pad_token="<new>"), f"gives token {WORDS}"),
    (metadata({"tokenizer.ggml.tokens": vocabulary()[::-1]}), "belongs to another model"),
]


@pytest.mark.parametrize(("write", "name"), REFUSED)
def test_what_cannot_be_run_is_refused_by_name(chat, write, name, tmp_path):
    result = chat(write(tmp_path), status=1)
    assert name in result.stderr.replace(str(tmp_path), "") and not result.stdout


QUESTION = "  <a & 'é'>\\u003c \"😀\" "
# Each template, with the text that it must give for QUESTION.
TEMPLATES = {
    "{% for n in range(5) %}{% if n == 1 %}{% continue %}{% elif n == 3 %}{% break %}{% endif %}"
    "{{ n }}{% endfor %}": "02",
    "a {%- generation -%} b{% set x = 1 %}{% endgeneration %}\nc{{ x }}": "abc",
    "a\r\n  {% if true %}\r\nb\n  {% endif %}\nc": "a\nb\nc",
    "{{ tools is none }} {{ documents is none }} {{ add_generation_prompt }}": "True True True",
    "{% set s = messages[0].content.strip() %}{{ s.split(' ')[0].upper() }} "
    "{{ s.startswith('<') }} {{ messages[0].get('name', 'x') }}": "<A True x",
    "{% for x in [tools, absent, 1, 'a', {}, messages] %}"
    "{{ (x is iterable) | int }}{{ (x is sequence) | int }} {% endfor %}": "00 11 00 11 11 11 ",
    "{{ messages | tojson }}": json.dumps(
        [{"role": "user", "content": QUESTION}], ensure_ascii=False
    ),
    "{{ {'b': [1, none, true], 'a': {}} | tojson(indent=2) }}": json.dumps(
        {"b": [1, None, True], "a": {}}, indent=2
    ),
    "{{ messages[0] | tojson(ensure_ascii=true, sort_keys=true, separators=(',', ':')) }}": (
        json.dumps({"content": QUESTION, "role": "user"}, separators=(",", ":"))
    ),
}


def rendered(chat, template, folder, **options):
    """The template reports its own text through raise_exception."""
    source = "{% set text %}[[" + template + "]]{% endset %}{{ raise_exception(text) }}"
    write_safetensors(folder, files={"tokenizer_config.json": {"chat_template": source}})
    error = chat(folder, prompt=QUESTION, status=1, **options).stderr
    return re.search(r"\[\[(.*)\]\]", error, re.S)[1]


def test_templates_have_what_transformers_adds_to_jinja(chat, tmp_path):
    assert rendered(chat, "|".join(TEMPLATES), tmp_path).split("|") == list(TEMPLATES.values())


def test_transformers_renders_those_templates_alike(torch, tmp_path):
    from transformers import AutoTokenizer

    words = AutoTokenizer.from_pretrained(write_safetensors(tmp_path))
    options = {"add_generation_prompt": True, "tokenize": False}
    turn = [{"role": "user", "content": QUESTION}]
    for template, text in TEMPLATES.items():
        assert words.apply_chat_template(turn, chat_template=template, **options) == text


def test_strftime_now_gives_the_local_time(chat, tmp_path):
    pattern, zone = "%d %b %Y, %H h", timezone(timedelta(hours=13))
    before = datetime.now(zone).strftime(pattern)
    text = rendered(chat, "{{ strftime_now('" + pattern + "') }}", tmp_path, env={"TZ": "EAST-13"})
    assert text in (before, datetime.now(zone).strftime(pattern))


def test_an_error_from_a_template_cannot_command_the_terminal(chat, tmp_path):
    assert rendered(chat, "a\x1b[2Jb", tmp_path) == "a[2Jb"


def test_the_tokenizers_settings_are_found_beside_it_too(chat, tmp_path):
    write_files(tmp_path / "words", {"chat_template.jinja": TURN + " w6"})
    options = ["--tokenizer", tmp_path / "words/tokenizer.json", f"--tokens={STEPS}"]
    assert said(chat(write_safetensors(tmp_path / "model"), *options)) == answer([*TOKENS, 6])


@pytest.mark.parametrize(
    "write", [config({"max_position_embeddings": 6}), metadata({"llama.context_length": 6})]
)
def test_an_answer_that_outgrows_the_context_is_an_error(chat, write, tmp_path):
    result = chat(write(tmp_path), "--tokens=4000000000", status=1)
    assert said(result) == USUAL[:3]
    assert "7 tokens are more than the model's context length of 6" in result.stderr


def test_a_token_past_the_capacity_is_an_error_that_leaves_the_cache_usable(tmp_path):
    code = """
        import pathlib, sys
        sys.path.insert(0, sys.argv[1])
        import anydevice as ad, checkpoint, llama
        model = checkpoint.load(pathlib.Path(sys.argv[2]), ad.DeviceConfig(device="cpu"))
        llama = llama.Llama(model, 4)
        for tokens in [17, 40, 5], [9, 9], [33], [9]:
            try:
                print(ad.argmax(llama.logits(tokens)).item())
            except ValueError as error:
                print(error)
    """
    lines = python(code, ROOT / "examples/chat", write_safetensors(tmp_path)).splitlines()
    error = "5 tokens are more than the cache's capacity of 4"
    assert lines[1:] == [error, str(USUAL[0]), error]


@pytest.fixture
def offline(tmp_path):
    """The environment of an empty cache of the hub, with no way to fill it."""
    return {"HF_HUB_CACHE": tmp_path / "hub", "HF_HUB_OFFLINE": 1}


def test_a_hub_name_is_found_in_the_cache(chat, offline):
    cached, revision = offline["HF_HUB_CACHE"] / "models--someone--tiny-1.0", "0" * 40
    contents = {"generation_config.json": {"eos_token_id": END}, "tokenizer_config.json": {}}
    write_safetensors(cached / "snapshots" / revision, files=contents)
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(revision)
    assert said(chat("someone/tiny-1.0", env=offline)) == USUAL[:STOP]


@pytest.mark.parametrize("name", ["someone/absent", "models/absent.gguf", "./a/b", "absent"])
def test_a_name_that_is_nowhere_is_an_error(chat, name, offline):
    error = chat(name, env=offline, status=1).stderr
    assert re.search(f"there is no file or folder .{re.escape(name)}.", error)
    assert ("looks like owner/model" in error) == (name != "someone/absent")


def test_rust_says_how_to_download_a_model(offline):
    error = rust_example("chat", PROMPT, "--model=someone/absent", env=offline, status=1).stderr
    assert "hf download someone/absent --include" in error


def test_a_gguf_file_needs_no_suffix(chat, tmp_path):
    assert said(chat(shutil.move(write_gguf(tmp_path), tmp_path / "blob"))) == USUAL
