"""The op against torch. Run with NORM_DEVICE=cuda for the GPU's body."""

import os

import pytest
import torch
from fused_norm import add_rms_norm

DEVICE = os.environ.get("NORM_DEVICE", "cpu")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("shape", [(1,), (0, 4), (3, 5, 7), (2, 3, 4, 300)])
def test_sliced_tensors_and_a_parameter_give_what_torch_does(dtype, shape):
    torch.manual_seed(0)
    wide = torch.randn(2, *shape[:-1], 3 * shape[-1], dtype=dtype, device=DEVICE)
    x, residual = wide[0, ..., : shape[-1]], wide[1, ..., -shape[-1] :]
    norm = torch.nn.RMSNorm(shape[-1], eps=1e-3, dtype=dtype, device=DEVICE)
    torch.nn.init.normal_(norm.weight)
    total = x + residual
    with torch.no_grad():
        out, scale = add_rms_norm(x, residual, norm.weight, eps=1e-3)
        torch.testing.assert_close(out, norm(total))
    torch.testing.assert_close(scale, (total.float().square().mean(-1) + 1e-3).rsqrt())
    assert torch.equal(residual, total)


def test_given_outputs_are_written_and_returned():
    x, residual, out = torch.ones(3, 2, 4, device=DEVICE)
    given = out, torch.zeros(2, device=DEVICE)
    assert add_rms_norm(x, residual, out=given) is given
    torch.testing.assert_close(given, (x, x[:, 0] / 2))


def test_bad_arguments_raise_exceptions_that_name_the_op():
    x, residual = torch.ones(2, 4, 4, device=DEVICE)
    with pytest.raises(ValueError, match=r"add_rms_norm: needs .* with strides \(1, 4\)"):
        add_rms_norm(x.T, residual)
    with pytest.raises(ValueError, match="add_rms_norm: residual overlaps x"):
        add_rms_norm(x, x)
    with pytest.raises(TypeError, match="add_rms_norm: x must be"):
        add_rms_norm([1.0], residual)
