"""Chosen experts and the gated delta rule, beyond the op table. CHAINS_DEVICE sets the device."""

import os

import anydevice as ad
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import refused

DEVICE = os.environ.get("CHAINS_DEVICE", "cpu")


def normal(*shape, seed=0):
    values = np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)
    return ad.asarray(values, device=DEVICE)


def host(tensor):
    return tensor.to("cpu").astype("float32").numpy()


@pytest.mark.parametrize("tokens", [1, 12])
@pytest.mark.parametrize("kind", ["float32", "bfloat16", "q8_0"])
def test_each_replay_chooses_its_own_experts(kind, tokens):
    router, weight = normal(6, 64), normal(6, 40, 64)
    weight = ad.quantize(weight, kind) if kind == "q8_0" else weight.astype(kind)
    values = host(weight.dequantize() if kind == "q8_0" else weight)

    @ad.record
    def layer(x):
        chosen = ad.top_k(ad.linear(x, router), 2)[1]
        return ad.linear(x[:, None], weight, experts=chosen), chosen

    for seed in range(5):
        x = normal(tokens + 1, 64, seed=seed)[1:]
        found, chosen = layer(x)
        expected = np.einsum("tk,tsnk->tsn", host(x), values[chosen.tolist()])
        assert_allclose(host(found), expected, atol=0.3 if kind == "q8_0" else 1e-4)


def test_experts_take_half_rows_host_indices_and_a_part_of_a_larger_output():
    x, weight = normal(3, 2, 8).astype("float16")[1:], normal(4, 5, 8)
    whole, chosen = ad.zeros((3, 2, 5), device=DEVICE), [[3, 0], [-1, 2]]
    ad.linear(x.astype("float32")[:], weight, experts=chosen, out=whole[1:])
    expected = np.einsum("tsk,tsnk->tsn", host(x), host(weight)[chosen])
    assert_allclose(host(whole), [np.zeros((2, 5)), *expected], atol=1e-5)
    half = ad.linear(x, weight, experts=chosen)
    assert half.dtype == "float16"
    assert_allclose(host(half), expected, atol=0.01)


def test_take_gives_whole_quantized_experts():
    weight, chosen = ad.quantize(normal(5, 12, 64), "q4_0"), [[4, -5], [2, 2]]
    np.testing.assert_array_equal(host(ad.take(weight, chosen)), host(weight.dequantize())[chosen])
    assert ad.take(weight, []).shape == (0, 12, 64)
    with refused(IndexError, "index 5 is out of range for axis 0, whose size is 5"):
        ad.take(weight, [5])


@pytest.mark.parametrize("kind", ["float32", "q8_0", "q4_0"])
def test_the_longest_rows_are_summed_whole(kind):
    def product(length):
        weight = ad.full((4, 1, length), -8.0, device=DEVICE)
        weight = weight if kind == "float32" else ad.quantize(weight, kind)
        return ad.linear(ad.ones((1, length), device=DEVICE), weight, experts=[0, 1, 2, 3])

    assert_allclose(host(product(2**15)), -(2**18), rtol=2e-3)
    if DEVICE.startswith(("vulkan", "metal")):
        with refused(ValueError, "this device takes at most 32768"):
            product(2**16)


def test_a_bad_choice_of_experts_is_named():
    x, weight = normal(1, 8), normal(4, 5, 8)
    with refused(IndexError, "index 4 is out of range for axis 0, whose size is 4"):
        ad.linear(x, weight, experts=ad.asarray([0, 4], device=DEVICE))
    with refused(ValueError, "x has shape (1, 8), weight (4, 5, 8) and experts (2, 2)"):
        ad.linear(x, weight, experts=[[0, 1], [2, 3]])
    with refused(ValueError, "bias has shape (5,), but must have (4, 5)"):
        ad.linear(x, weight, normal(5), experts=[0])


def tokens(length, seed):
    """The arguments of the delta rule but its state."""
    q, k = (normal(2, 2, length, 8, seed=seed + n) * 0.3 for n in (0, 100))
    gate = ad.sigmoid(normal(2, 4, length, seed=seed))
    return [q, k, normal(2, 4, length, 6, seed=seed), -gate, 1 - gate]


def test_the_delta_rule_replays_token_by_token_as_transformers_runs_it_whole(torch):
    from transformers.models.qwen3_next import modeling_qwen3_next as theirs

    given, state = tokens(7, 0), ad.zeros((2, 4, 6, 8), device=DEVICE).permute(0, 1, 3, 2)
    step = ad.record(lambda *token: ad.gated_delta_rule(*token, state))
    found = [host(step(*(part[:, :, n : n + 1] for part in given))) for n in range(7)]
    parts = [torch.from_numpy(host(part)).transpose(1, 2) for part in given]
    parts[:2] = (part.repeat_interleave(2, 2) for part in parts[:2])
    expected, last = theirs.torch_recurrent_gated_delta_rule(*parts, None, True)
    assert_allclose(np.concatenate(found, 2), expected.transpose(1, 2), atol=1e-5)
    assert_allclose(host(state), last, atol=1e-5)


def test_the_same_token_twice_moves_a_recorded_state_twice():
    given, states = tokens(1, 1), [ad.zeros((2, 4, 8, 6), device=DEVICE) for _ in range(2)]

    def twice(state):
        return [ad.gated_delta_rule(*given, state) for _ in range(2)][1]

    recorded = ad.record(lambda: twice(states[0]))
    for _ in range(5):
        assert_allclose(host(recorded()), host(twice(states[1])), atol=1e-6)


def test_a_bad_state_is_named():
    with refused(ValueError, "state has shape (2, 4, 6, 8), but must have (2, 4, 8, 6)"):
        ad.gated_delta_rule(*tokens(1, 0), normal(2, 4, 6, 8))
    with refused(TypeError, "state must be float32, not float16"):
        ad.gated_delta_rule(*tokens(1, 0), normal(2, 4, 8, 6).astype("float16"))
