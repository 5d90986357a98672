"""Writing to another library's array keeps that library's promises."""

import gc
import pickle
import weakref

import anydevice as ad
import numpy as np
import pytest
from support import python, refused

WRITES = {
    "out": lambda data: ad.multiply(data, 10, out=data),
    "out of a view": lambda data: ad.softmax(np.float32([1]), out=data[1:]),
    "in place": lambda data: ad.from_dlpack(data).__imul__(10),
    "in place on a view": lambda data: ad.asarray(data)[::-1][:1].__iadd__(1),
    "the result of out": lambda data: ad.abs(data, out=data).__imul__(10),
    "a long op": lambda data: ad.sum(np.ones((2, 10**5), np.float32), axis=1, out=data),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_autograd_notices_a_write_to_a_tensor_that_it_saved(torch, write):
    weight, data = torch.ones(2, requires_grad=True), torch.tensor([1.0, 2.0])
    loss = (weight * data).sum()
    write(data)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_each_write_counts_and_reads_and_refusals_do_not(torch):
    data = torch.ones(2)
    view = ad.from_dlpack(data)
    ad.exp(data), ad.exp(view)
    with refused(ValueError, "out has shape"):
        ad.exp(torch.ones(3), out=data)
    assert data._version == 0
    view += 1
    view += 1
    assert data._version == 2


def test_a_parameter_is_plain_data_only_while_no_gradients_are_recorded(torch):
    layer, x = torch.nn.Linear(4, 2), torch.ones(1, 4)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            out = torch.zeros(1, 2)
            ad.linear(x, layer.weight, ad.from_dlpack(layer.bias), out=out)
            torch.testing.assert_close(out, layer(x))
    for call in (ad.exp, ad.from_dlpack, lambda bias: ad.exp(x[0, :2], out=bias)):
        with refused(BufferError, "requires gradients, and anydevice computes none"):
            call(layer.bias)


@pytest.mark.peers
def test_both_hold_for_a_torch_without_the_exchange_table():
    code = """
        import torch, anydevice as ad
        torch.Tensor.__dlpack_c_exchange_api__ = None
        weight = torch.nn.Parameter(torch.ones(2))
        with torch.no_grad():
            ad.negative(weight, out=weight)
        try:
            ad.negative(weight)
        except BufferError:
            print(weight.tolist(), weight._version)
    """
    assert python(code) == "[-1.0, -1.0] 1"


def test_a_tensor_with_a_tangent_is_refused(torch):
    forward_ad, x = torch.autograd.forward_ad, torch.zeros(1)
    with forward_ad.dual_level():
        assert ad.exp(x).tolist() == [1]
        with refused(BufferError, "has a tangent"):
            ad.exp(forward_ad.make_dual(x, x + 1))


MOVES = {
    "resize_": lambda x: x.resize_(1 << 22),
    "share_memory_": lambda x: x.share_memory_(),
    "freeing": lambda x: x.untyped_storage().resize_(0),
}
VIEWS = {
    "asarray": ad.asarray,
    "a slice": lambda x: ad.from_dlpack(x)[::2],
    "a function's view": lambda x: ad.expand_dims(x, 0),
    "the result of out": lambda x: ad.abs(x, out=x),
}


@pytest.mark.parametrize("move", MOVES.values(), ids=MOVES)
@pytest.mark.parametrize("make_view", VIEWS.values(), ids=VIEWS)
def test_a_view_is_refused_once_torch_has_moved_its_memory(torch, move, make_view):
    x = torch.ones(1 << 20)
    view = make_view(x)
    assert ad.min(view).item() == 1
    move(x)
    uses = [ad.sum, ad.Tensor.tolist, ad.Tensor.numpy, pickle.dumps, lambda t: t.__iadd__(1)]
    for use in [*uses, lambda t: t[..., [0]], lambda t: t.__setitem__(..., 0)]:
        with refused(BufferError, "torch has moved the memory that this tensor views"):
            use(view)
    assert "torch has moved" in repr(view)


def test_a_moved_view_is_refused_while_python_ends(torch):
    code = """
        import os, torch, anydevice as ad
        class Late:
            def __del__(self, total=ad.sum, write=os.write):
                try:
                    total(self.view)
                except RuntimeError:
                    write(1, b"refused")
        late, x = Late(), torch.ones(1 << 24)
        late.view = ad.asarray(x)
        x.share_memory_()
    """
    assert python(code) == "refused"


def test_a_view_outlives_a_change_that_leaves_the_memory_where_it_is(torch):
    x = torch.ones(8)
    view = ad.asarray(x)
    x.resize_(2)
    assert ad.sum(view).item() == 8


def test_a_torch_tensor_that_holds_our_view_of_it_is_still_collected(torch):
    x = torch.ones(2)
    x.view_of_ours, reference = ad.from_dlpack(x), weakref.ref(x)
    del x
    gc.collect()
    assert reference() is None


@pytest.mark.peers
def test_a_jax_array_is_never_written_and_still_goes_back_to_jax():
    # In a process of its own, since JAX's threads make later forks unsafe.
    code = """
        import anydevice as ad, jax.numpy as jnp, numpy as np
        source = jnp.arange(3.0)
        view = ad.asarray(source)
        writes = [
            lambda: view.__iadd__(1),
            lambda: view[1:].__imul__(2),
            lambda: ad.exp(source, out=source),
            lambda: ad.exp(source, out=view.numpy()),
            lambda: view.numpy().fill(9),
        ]
        for write in writes:
            try:
                write()
            except ValueError as error:
                assert "read-only" in str(error)
        print(source.tolist(), jnp.from_dlpack(view).tolist(), (view + 1).tolist())
    """
    printed = python(code, env={"JAX_PLATFORMS": "cpu"})
    assert printed == "[0.0, 1.0, 2.0] [0.0, 1.0, 2.0] [1.0, 2.0, 3.0]"


@pytest.mark.parametrize(("module", "writable"), [("jaxlib._jax", False), ("jaxtyping", True)])
def test_a_legacy_capsule_is_writable_unless_its_library_is_immutable(module, writable):
    array = np.ones(2)
    base = type("Array", (), {"__module__": module, "__dlpack__": lambda _: array.__dlpack__()})
    view = ad.from_dlpack(type("Subclass", (base,), {})())
    assert view.numpy().flags.writeable == writable
    assert ad.from_dlpack(view.__dlpack__()).tolist() == [1, 1]
