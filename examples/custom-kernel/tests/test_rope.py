"""Run with ROPE_DEVICE=cuda for the GPU's body."""

import os

import anydevice as ad
import numpy as np
import pytest
from rope import rope

DEVICE = os.environ.get("ROPE_DEVICE", "cpu")


def case(batch, length, half):
    x = (
        np.random.default_rng(0)
        .standard_normal((length, batch, 2 * half), np.float32)
        .swapaxes(0, 1)
    )
    turns = np.exp(1j * np.outer(np.arange(length), 1e4 ** -np.linspace(0, 1, half))).astype(
        "complex64"
    )
    turned = (x[..., :half] + 1j * x[..., half:]) * turns
    inputs = [ad.asarray(array, device=DEVICE) for array in (x, turns.real, turns.imag)]
    return inputs, np.concatenate([turned.real, turned.imag], -1)


@pytest.mark.parametrize("sizes", [(1, 1, 1), (0, 4, 2), (3, 5, 7), (4, 300, 32)])
def test_it_is_multiplication_by_a_complex_number(sizes):
    inputs, expected = case(*sizes)
    np.testing.assert_allclose(rope(*inputs).to("cpu"), expected, atol=1e-6)


def test_out_can_be_strided_or_an_earlier_result():
    inputs, expected = case(3, 5, 7)
    for out in (ad.zeros((3, 5, 28), device=DEVICE)[..., ::-2], rope(*inputs) * 0):
        rope(*inputs, out=out)
        np.testing.assert_allclose(out.to("cpu"), expected, atol=1e-6)


def test_bad_arguments_raise_built_in_exceptions_that_name_the_op():
    (x, cos, sin), _ = case(3, 5, 7)
    with pytest.raises(ValueError, match=r"rope: needs float32 .*shape=\(4, 7\)"):
        rope(x, cos, sin[1:])
    with pytest.raises(ValueError, match="rope: out overlaps"):
        rope(x, cos, sin, out=x)
    with pytest.raises(TypeError, match="DLPack array"):
        rope([1.0], cos, sin)
