"""A tensor as an everyday array: its attributes, its operators, and the functions that make one."""

import collections
import fractions
import operator

import anydevice as ad
import ml_dtypes
import numpy as np
import pytest
from guarded import NOT_IN_NUMPY, numpy_dtype
from numpy.testing import assert_array_equal
from producer import Producer
from support import refused

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def test_attributes_describe_the_view():
    t = ad.from_dlpack(X)[:, ::-1, ::2]
    assert (t.ndim, t.size, t.nbytes, t.strides) == (3, 12, 48, (12, -4, 2))
    assert_array_equal(t.mT, X[:, ::-1, ::2].mT)
    assert np.shares_memory(t[0].T, X)
    assert not np.shares_memory(ad.from_dlpack(X).copy(), X)
    with refused(ValueError, "T needs two axes, but the shape is (2, 3, 2); use mT or permute"):
        _ = t.T
    with refused(ValueError, "mT needs at least two axes"):
        _ = t[0, 0].mT


def test_one_element_acts_as_a_number():
    t = ad.asarray([0.125, 2.5, 1.0])
    assert ["a", "b", "c"][ad.argmax(t)] == "b"
    assert (f"{t[0]:.2f}", f"{ad.argmax(t):03d}", f"{t[:1]}") == ("0.12", "001", repr(t[:1]))
    assert [type(x.item()) for x in (t[:1], ad.argmax(t), t[0] > 0)] == [float, int, bool]
    for wrong in (t[1], ad.asarray([1]), ad.asarray(True)):
        with refused(TypeError, "only an integer tensor with no axes is an index"):
            [0, 1][wrong]
    with refused(ValueError, "format() needs one element, but the shape is (3,)"):
        f"{t:.2f}"
    with refused(ValueError, "item() needs one element"):
        t.item()


def test_numpy_takes_a_tensor_as_an_index():
    assert_array_equal(X[0, 0][ad.asarray([3, 1])], [3, 1])
    assert_array_equal(X[ad.from_dlpack(X) > 21], [22, 23])


def test_the_operators_are_numpys():
    def formula(x):
        y = x**2 // 3 % 5 + 2**x + 7 // (x + 1) + 7 % (x + 1)
        y **= 2
        y //= 2
        y %= 11
        mask = ~(x < 3) & (x <= 9) | (y == 1) & True | (x != y) & (10 > x) & (x >= 9)  # noqa: SIM300
        mask &= y > 0
        mask |= x == 0
        return y, False | mask

    x = np.arange(12)
    for ours, theirs in zip(formula(ad.asarray(x)), formula(x), strict=True):
        assert_array_equal(ours, theirs, strict=True)


ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"]
LOGICAL = ["and", "or", "xor"]


def operands_for(name):
    if name in LOGICAL:
        return np.array([True, True, False, False]), np.array([True, False, True, False])
    return np.array([[5.0, -7], [2, 0.5]]), np.array([[2.0, 2], [-1, 4]])


@pytest.mark.parametrize("name", [*ARITHMETIC, *LOGICAL, "lt", "le", "gt", "ge", "eq", "ne"])
def test_with_a_numpy_array_on_the_right_an_operator_is_still_ours(name):
    apply, (a, b) = getattr(operator, f"__{name}__"), operands_for(name)
    result = apply(ad.asarray(a), b)
    assert type(result) is ad.Tensor
    assert_array_equal(result.numpy(), apply(a, b), strict=True)


@pytest.mark.parametrize("name", ARITHMETIC + LOGICAL)
@pytest.mark.parametrize("wrap", [np.asarray, ad.asarray])
def test_each_augmented_assignment_writes_in_place(name, wrap):
    apply, (a, b) = getattr(operator, f"__i{name}__"), operands_for(name)
    memory = a.copy()
    t = ad.asarray(memory)
    assert apply(t, wrap(b)) is t
    assert_array_equal(memory, apply(a, b))


def test_divmod_and_shifts_are_ours_whatever_is_on_the_right():
    t, steps = ad.asarray([7, -7]), np.array([2, 2])
    assert [part.tolist() for part in divmod(t, steps)] == [[3, -4], [1, 1]]
    assert (type(t << steps), (t >> steps).tolist()) == (ad.Tensor, [1, -2])
    with refused(ValueError, "matmul: out has shape (2,), but the result has (3,)"):
        operator.imatmul(ad.asarray([1.0, 2]), np.ones((2, 3)))


@pytest.mark.parametrize("sequence", ["ab", b"ab"])
def test_an_integer_tensor_never_repeats_a_sequence(sequence):
    for multiply in (operator.mul, operator.imul, lambda t, other: other * t):
        with refused(TypeError, f"(see asarray), not {type(sequence).__name__}"):
            multiply(ad.asarray(2), sequence)
    assert (ad.asarray(2) * [1, 2]).tolist() == ((1, 2) * ad.asarray(2)).tolist() == [2, 4]


def test_equality_is_elementwise_even_of_a_tensor_with_itself():
    t = ad.asarray([1.0, np.nan])
    assert ((t == t).tolist(), (t != t).tolist()) == ([True, False], [False, True])
    assert [(bool(one == one), bool(one != one)) for one in t] == [(True, False), (False, True)]
    assert (t == None, t != "1", t in (None, "2")) == (False, True, False)  # noqa: E711
    assert 1 in t and {t: 1}[t] == 1
    with refused(ValueError, "bool() needs one element"):
        bool(t == t)


@pytest.mark.parametrize("dtype", ad.DType)
def test_a_dtype_equals_numpys_and_no_other(dtype):
    for other in ad.DType:
        for form in (numpy_dtype(other), numpy_dtype(other).type, str(other)):
            assert (dtype == form, dtype != form) == (dtype is other, dtype is not other)
    assert {dtype: 1}[str(dtype)] == 1
    assert dtype not in (None, 1, int)


def test_dtypes_and_devices_equal_torchs(torch):
    t = ad.zeros(1)
    assert t.dtype == torch.float32 == t.dtype != torch.float64
    assert t.device == torch.device("cpu") == t.device != torch.device("cuda")
    assert ad.Device("cuda:1") == torch.device("cuda", 1) != ad.Device("cuda")
    assert all(dtype == getattr(torch, dtype) for dtype in ad.DType)


def test_new_tensors_take_their_dtype_from_their_numbers():
    made = [ad.full(1, True), ad.full(1, 2), ad.full(1, 2.0), ad.ones(1), ad.empty(1, None, None)]
    made += [
        ad.arange(2),
        ad.arange(0, 1, 0.5),
        ad.where(made[0], 1.0, 0),
        ad.full_like(made[1], 2.5),
    ]
    dtypes = "bool int64 float32 float32 float32 int64 float32 float32 int64"
    assert [t.dtype for t in made] == dtypes.split()
    assert [made[5].tolist(), made[6].tolist(), made[8].tolist()] == [[0, 1], [0, 0.5], [2]]
    like = ad.empty_like(X, "uint16")
    assert (like.shape, like.dtype, ad.zeros_like(X).dtype) == (X.shape, "uint16", "float32")
    assert (
        ad.asarray([2**64 - 1], "uint64").tolist()
        == ad.full(1, 2**64 - 1, "uint64").tolist()
        == [2**64 - 1]
    )


def test_ops_on_integers_alone_are_exact():
    big = 2**53 + 1
    results = [ad.add(True, 2), ad.negative(big), ad.abs(-big), ad.maximum(1, big), ad.pow(2, 3)]
    assert [(t.dtype, t.item()) for t in results] == [("int64", n) for n in (3, -big, big, big, 8)]
    results = [ad.add(2**63, 1), ad.full((), 2**63 + 1), ad.asarray([1, 2**63 + 1])[1]]
    assert [(t.dtype, t.item()) for t in results] == [("uint64", 2**63 + 1)] * 3
    assert not ad.equal(2**63 + 1, 2**63 + 2) and ad.less(-1, 2**63)
    assert (ad.divide(1, 2).item(), ad.minimum(1, 0.5).item()) == (0.5, 0.5)


def test_joining_and_lists_of_indices():
    t = ad.from_dlpack(X)
    assert_array_equal(ad.concat((t[0].T, X), axis=None), np.concat((X[0].T, X), axis=None))
    assert_array_equal(ad.stack([ad.max(t), ad.min(t)]), [23, 0])
    assert_array_equal(ad.take(X, [[-1], [0]], axis=1), X.take([[-1], [0]], 1))
    assert ad.take(X, []).shape == (0, 3, 4)


def test_linear_takes_a_weight_of_one_axis_as_torch_does(torch):
    x, weight = torch.from_numpy(X), torch.tensor([1.0, -2, 0.5, 3])
    for arguments in [(x, weight), (x[0, 0], weight), (x, weight, torch.tensor(-20.0))]:
        expected = torch.nn.functional.linear(*arguments).relu()
        assert_array_equal(ad.linear(*arguments, activation="relu"), expected.numpy(), strict=True)


T, INTS = ad.from_dlpack(X), ad.from_dlpack(np.arange(3))
REFUSALS = [
    (lambda: collections.deque([2]) == T, TypeError, "equal: cannot compare a tensor with this"),
    (lambda: T != 1j, TypeError, "not_equal: an operand"),
    (lambda: fractions.Fraction(1, 2) == T, TypeError, "equal: an operand"),
    (lambda: ad.negative(2**63 + 5), OverflowError, "is out of range for int64"),
    (lambda: ad.asarray([-1, 2**63]), OverflowError, f"holds both -1 and {2**63}"),
    (lambda: (T > 0) - (T > 0), TypeError, "subtract: needs an integer or float dtype, not bool"),
    (lambda: pow(INTS, 2, 5), TypeError, "tensors take no modulus"),
    (lambda: ad.where(INTS, 1, 2), TypeError, "where: the condition must be bool, not int64"),
    (lambda: ad.where(INTS > 0, T, 0), ValueError, "where: cannot broadcast (3,) with (2, 3, 4)"),
    (lambda: ad.cumulative_sum(T), ValueError, "needs an axis, since shape (2, 3, 4) is no vector"),
    (lambda: ad.argmin(T[:0]), ValueError, "argmin: axis 0 of shape (0, 3, 4) is empty"),
    (lambda: ad.argsort(T, axis=3), IndexError, "argsort: axis 3 is out of range"),
    (lambda: ad.concat([]), ValueError, "concat: needs at least one tensor"),
    (lambda: ad.concat(T), TypeError, "concat: arrays must be a list or a tuple, not Tensor"),
    (lambda: ad.concat([T, T[:, 1:]]), ValueError, "(2, 3, 4) and (2, 2, 4) differ beyond axis 0"),
    (lambda: ad.concat([ad.zeros((2**62, 0), "uint8")] * 5), OverflowError, "too large"),
    (lambda: ad.stack([T, T[0]]), ValueError, "stack: shapes (2, 3, 4) and (3, 4) differ"),
    (lambda: ad.broadcast_to(T, (3, 4)), ValueError, "cannot broadcast (2, 3, 4) to (3, 4)"),
    (lambda: ad.broadcast_to(T[0, 0, 0], (2**40, 2**40)), OverflowError, "too large"),
    (lambda: ad.expand_dims(T, 4), IndexError, "shape (2, 3, 4) cannot get an axis 4"),
    (lambda: ad.squeeze(T, 0), ValueError, "axis 0 of shape (2, 3, 4) is not of size 1"),
    (lambda: ad.arange(0, 5, 0), ValueError, "arange: the step cannot be zero"),
    (lambda: ad.arange(np.inf), ValueError, "arange: needs finite numbers, not inf"),
    (lambda: ad.arange(0, 1e300, 1e-300), OverflowError, "too large"),
    (lambda: ad.arange(257, dtype="uint8"), OverflowError, "256 is out of range for uint8"),
    (lambda: ad.arange(0.5, dtype="int8"), TypeError, "arange: needs integers for int8"),
    (lambda: ad.full(1, 2**64), OverflowError, "full: an integer does not fit in 64 bits"),
    (lambda: ad.full(1, [1]), TypeError, "full: fill_value must be a number, not list"),
]


@pytest.mark.parametrize(("call", "builtin", "text"), REFUSALS, ids=[row[2] for row in REFUSALS])
def test_bad_input_is_named(call, builtin, text):
    with refused(builtin, text):
        call()


@pytest.mark.parametrize("function", [ad.asarray, ad.from_dlpack])
def test_copy_says_whether_memory_is_shared(function):
    shared = [
        np.shares_memory(function(X, device="cpu", copy=copy), X) for copy in (None, False, True)
    ]
    assert shared == [True, True, False]


def test_a_forbidden_copy_is_an_error():
    with refused(ValueError, "copy is False, but float32 on cpu needs one to become int8 on cpu"):
        ad.asarray(X, "int8", copy=False)
    with refused(ValueError, "only an array has memory to share"):
        ad.asarray([1], copy=False)


def test_an_array_on_a_foreign_device_is_copied_to_the_host_by_its_own_library():
    class OnRocm(Producer):
        def __dlpack__(self, **request):
            return X.__dlpack__() if request.get("dl_device") == (1, 0) else super().__dlpack__()

    theirs = OnRocm(64, X.shape, device_type=10)
    assert_array_equal(ad.from_dlpack(theirs, device="cpu"), X)
    for options in ({}, {"device": "cpu", "copy": False}):
        with refused(RuntimeError, "hip"):
            ad.from_dlpack(theirs, **options)


def test_a_copy_to_the_host_is_no_way_round_a_refusal(torch):
    class OnRocm(torch.Tensor):
        def __dlpack_device__(self):
            return 10, 0

    negated = torch.tensor([1 + 2j]).conj().imag
    with refused(BufferError, "lazily negated"):
        ad.asarray(negated.as_subclass(OnRocm), device="cpu")
    with refused(BufferError, "requires gradients"):
        ad.asarray(torch.ones(2, requires_grad=True).as_subclass(OnRocm), device="cpu")


def test_a_masked_array_is_refused_if_anything_is_masked():
    assert ad.sum(np.ma.masked_greater(X, 99)).item() == X.sum()
    for function in (ad.sum, ad.asarray, ad.from_dlpack, T.__add__):
        with refused(BufferError, "the array has masked elements"):
            function(np.ma.masked_greater(X, 9))


def test_a_numpy_scalar_is_a_number_even_if_it_has_dlpack():
    # NumPy 2.6's have, but the oldest Python that we test cannot install that.
    class Lent(np.int64):
        def __dlpack__(self, **options):
            return np.array(int(self)).__dlpack__(**options)

    t = ad.asarray([Lent(1), Lent(4)], "float32")
    assert (Lent(2) / t).tolist() == [2, 0.5]
    t[Lent(0)][...] = 7
    assert t.tolist() == [7, 4]


@pytest.mark.parametrize("dtype", NOT_IN_NUMPY)
def test_an_array_of_ml_dtypes_is_shared(dtype):
    array = np.array([1.5, -3, 0, 0.25], getattr(ml_dtypes, dtype))
    t = ad.from_dlpack(array[::-2])
    assert (t.dtype, t.tolist()) == (dtype, [0.25, -3])
    t[0] = 2
    assert array[-1] == 2
    unknown, refusal = array.astype(ml_dtypes.float8_e4m3fnuz), (TypeError, "is not supported")
    try:
        unknown.__dlpack__(max_version=(1, 0))
    except BufferError:
        # Earlier NumPys do not lend this dtype at all.
        refusal = BufferError, "cannot be shared"
    with refused(*refusal):
        ad.from_dlpack(unknown)
