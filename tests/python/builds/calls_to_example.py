"""The Python side of a custom op. test_custom.py runs this with the example installed."""

import inspect
import subprocess
import sys

import anydevice as ad
import numpy as np
import pytest
import torch
from fused_norm import add_rms_norm

KINDS = {"numpy": np.asarray, "torch": torch.from_numpy, "anydevice": ad.asarray}


def ones(kind, *shape):
    return KINDS[kind](np.ones(shape, "f4"))


@pytest.mark.parametrize("other", KINDS)
@pytest.mark.parametrize("first", KINDS)
def test_results_are_of_the_first_arrays_kind(first, other):
    x, residual = ones(first, 2, 3), ones(other, 2, 3)
    out, scale = add_rms_norm(x, residual, weight=ones(other, 3), eps=12)
    assert type(out) is type(scale) is type(x)
    assert (residual.tolist(), out.tolist()) == ([[2] * 3] * 2, [[0.5] * 3] * 2)
    given = [ones(other, 2, 3), ones(first, 2)]
    results = add_rms_norm(x, residual, None, 7, out=given)
    assert all(result is array for result, array in zip(results, given, strict=True))
    assert (given[0].tolist(), given[1].tolist()) == ([[0.75] * 3] * 2, [0.25] * 2)


def test_a_library_without_from_dlpack_gets_a_tensor_of_the_package():
    class Lender:
        def __dlpack__(self, **options):
            return np.ones(2, "f4").__dlpack__(**options)

    out, _ = add_rms_norm(Lender(), np.ones(2, "f4"), eps=0)
    assert (type(out), out.tolist()) == (ad.Tensor, [1, 1])


def test_a_recording_holds_torchs_tensors_and_tells_autograd_of_each_write():
    x, residual = torch.ones(2, 3), torch.zeros(2, 3)
    step = ad.record(lambda: add_rms_norm(x, residual, eps=0)[1])
    for calls in range(1, 6):
        version = residual._version
        assert step().tolist() == pytest.approx([1 / calls] * 2)
        assert residual._version > version
    residual.untyped_storage().resize_(0)
    with pytest.raises(ad.Error):
        step()


def test_it_has_its_signature_and_its_text():
    assert " ".join(inspect.signature(add_rms_norm).parameters) == "x residual weight eps out"
    assert add_rms_norm.__doc__.startswith("Adds `x` to `residual` in place.")


def test_autograd_counts_each_write_and_no_refusal():
    x, residual, out, scale = torch.ones(2, 3), torch.ones(2, 3), torch.ones(2, 3), torch.ones(2)
    add_rms_norm(x, residual, out=(out, scale))
    add_rms_norm(x, ad.from_dlpack(residual))
    with pytest.raises(ValueError, match="out overlaps x"):
        add_rms_norm(x, residual, out=(x, scale))
    assert [tensor._version for tensor in (x, residual, out, scale)] == [0, 2, 1, 1]
    with torch.inference_mode():
        assert add_rms_norm(x, torch.ones(2, 3), eps=0)[1].tolist() == [0.5, 0.5]


def test_torch_tensors_that_are_not_what_they_seem_are_refused():
    x, freed = torch.ones(2, 1), torch.ones(2, 1)
    freed.untyped_storage().resize_(0)
    negated = torch.ones(2, 1, dtype=torch.complex64).conj().imag
    for tensor, text in [
        (torch.nn.Parameter(x), "requires gradients"),
        (freed, "storage does not hold|no valid address"),
        (negated, "lazily negated"),
    ]:
        with pytest.raises(BufferError, match=f"add_rms_norm: .*({text})"):
            add_rms_norm(x, tensor)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(BufferError, match="has a tangent"):
        add_rms_norm(x, torch.autograd.forward_ad.make_dual(x + 1, x))


def test_a_misaligned_input_is_copied_and_a_misaligned_output_is_refused():
    for wrap in KINDS.values():
        odd = np.zeros(9, "u1")[1:].view("f4")
        odd[:] = 2
        assert add_rms_norm(wrap(odd), np.zeros(2, "f4"), eps=0)[1] == 0.5
        with pytest.raises(ValueError, match=r"residual is at .* not aligned for float32"):
            add_rms_norm(np.zeros(2, "f4"), wrap(odd))


@pytest.mark.parametrize("kind", KINDS)
def test_what_cannot_be_written_is_refused_and_nothing_changes(kind):
    x, residual, out, scale = (ones(kind, *shape) for shape in [(2, 2)] * 3 + [(2,)])
    fixed = np.ones(2, "f4")
    fixed.flags.writeable = False
    for given, error, text in [
        (out, TypeError, "out must be a tuple of 2 arrays"),
        ((out,), ValueError, "out must have 2 arrays, not 1"),
        ((out, None), TypeError, "scale must be a Tensor"),
        ((out, fixed), ValueError, "scale is read-only"),
        ((out, out[1]), ValueError, "scale overlaps out"),
        ((residual, scale), ValueError, "out overlaps residual"),
        ((out.T, scale), ValueError, "out must be contiguous"),
        ((scale, out), ValueError, r"out has shape \(2,\)"),
    ]:
        with pytest.raises(error, match=f"add_rms_norm: {text}"):
            add_rms_norm(x, residual, out=given)
    assert residual.tolist() == out.tolist() == [[1, 1], [1, 1]]


def test_memory_outlives_a_tensor_that_lets_go_of_it_during_the_call():
    # Borrowing the second argument makes the first one drop its memory, which is large enough to be
    # unmapped. A use after that would end the process.
    code = """if True:
        import numpy as np, torch
        from fused_norm import add_rms_norm
        x = torch.ones(1 << 14, 1 << 10)
        class Residual:
            def __dlpack__(self, **options):
                x.data = torch.ones(1)
                return np.ones((1 << 14, 1 << 10), "f4").__dlpack__(**options)
        assert add_rms_norm(x, Residual(), eps=0)[1].eq(0.5).all()
    """
    subprocess.run([sys.executable, "-c", code], check=True)
