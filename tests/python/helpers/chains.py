"""Seeded chains of random views, casts and ops, each step of which is checked against NumPy."""

import math
import random

import anydevice as ad
import ml_dtypes
import numpy as np
from guarded import guarded, lend, numpy_dtype, read

FLOATS = ["float16", "bfloat16", "float32", "float64"]
ARITHMETIC = [*FLOATS, "int32", "int64"]
ANY = list(ad.DType)
# Around the widths of vectors, and of the blocks that kernels cut their work into.
SIZES = [1, 1, 2, 2, 3, 4, 5, 6, 7, 8, 9, 15, 16, 17, 31, 33, 64, 65, 129, 257, 385, 1025, 4099]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


UNARY = {
    "negative": np.negative,
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
    "sigmoid": sigmoid,
    "relu": lambda x: np.maximum(x, 0),
    "silu": lambda x: x * sigmoid(x),
    "gelu": lambda x: x * np.vectorize(math.erfc, [float])(-x / 2**0.5) / 2,
}


def log_softmax(x, axis):
    shifted = x - x.max(axis, keepdims=True, initial=-1e300)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def wide(tensor):
    values = read(tensor)
    return values.astype(float) if tensor.dtype in FLOATS else values


def round_to_bfloat16(values):
    """In one step. ml_dtypes goes through float32, and so rounds twice."""
    fraction, power = np.frexp(values)
    return np.ldexp(np.round(fraction * 256), power - 8)


def largest(values):
    return np.abs(values).max(initial=1)


STEPS = []


def step(dtypes, least_axes=0):
    def register(function):
        STEPS.append((function, dtypes, least_axes))
        return function

    return register


class Chain:
    """No operand has many more than `budget` elements."""

    def __init__(self, seed, device, budget):
        self.random, self.values = random.Random(seed), np.random.default_rng(seed)
        self.device, self.budget = device, budget

    def run(self, length):
        """Takes `length` steps, and gives their names."""
        x, taken = None, []
        while len(taken) < length:
            # Sums that meet infinities depend on their order, so the op table has those.
            if x is None or not (np.abs(wide(x)) < 500).all() or self.chance(0.1):
                x = self.fresh(self.shape(), self.random.choice(FLOATS * 2 + ANY))
            fitting = [f for f, dtypes, axes in STEPS if x.dtype in dtypes and len(x.shape) >= axes]
            function = self.random.choice(fitting)
            with np.errstate(all="ignore"):
                x = function(self, x, wide(x))
            taken.append(function.__name__)
        return taken

    def chance(self, odds):
        return self.random.random() < odds

    def size(self, beside=1):
        """A size that keeps within the budget when it multiplies `beside` elements."""
        if self.chance(0.015):
            return 0
        return self.random.choice([s for s in SIZES if s == 1 or s * max(beside, 1) <= self.budget])

    def shape(self, axes=None, beside=1):
        if axes is None and self.chance(0.03):
            return [self.random.choice([1, 1, 2]) for _ in range(16)]
        shape = []
        for _ in range(self.random.choice([0, 1, 2, 2, 2, 3, 3, 4, 5]) if axes is None else axes):
            shape.append(self.size(beside * math.prod(filter(None, shape))))
        return self.random.sample(shape, len(shape))

    def axis(self, x):
        return self.random.randrange(-len(x.shape), len(x.shape))

    def fresh(self, shape, dtype, bound=4, repeats=True):
        """Random values in a random layout, whose first or last element touches a guard page."""
        order, steps = list(range(len(shape))), [1] * len(shape)
        if self.chance(0.4):
            self.random.shuffle(order)
        if self.chance(0.4) and len(shape) < 6:
            steps = [self.random.choice([1, 1, -1, 2, -3]) for _ in shape]
        spans = [n and (n - 1) * abs(step) + 1 for n, step in zip(shape, steps, strict=True)]
        stored = [spans[axis] for axis in order]
        held = [1 if repeats and self.chance(0.1) else size for size in stored]
        values = np.asarray(self.values.uniform(-bound, bound, held))
        values = values if dtype in FLOATS else np.asarray(np.floor(values).astype(int))
        array = guarded(values.astype(numpy_dtype(dtype)), at_start=self.chance(0.3))
        tensor = lend(array if held == stored else np.broadcast_to(array, stored)).to(self.device)
        tensor = tensor.permute([order.index(axis) for axis in range(len(shape))])
        return tensor[tuple(slice(None, None, step) for step in steps)]

    def partner(self, shape, dtype):
        """An operand that broadcasts to `shape`."""
        own = [1 if self.chance(0.25) else size for size in shape]
        return self.fresh(own[self.random.choice([0, 0, 1, 2]) :], dtype)

    def call(self, name, expected, *arguments, scale=0, dtype=None, **options):
        """Checks an op. `scale` is the size of the terms whose roundings reach the result."""
        dtype = dtype or next(a.dtype for a in arguments if isinstance(a, ad.Tensor))
        if self.chance(0.4):
            options["out"] = self.fresh(np.shape(expected), dtype, repeats=False)
        results = []
        for threads in (1, self.random.choice([2, 3, 8])):
            ad.set_num_threads(threads)
            result = getattr(ad, name)(*arguments, **options)
            results.append(read(result).tobytes())
        assert results[0] == results[1], f"{name} depends on the number of threads"
        return self.check(name, result, expected, dtype, scale)

    def check(self, name, found, expected, dtype, scale=None):
        expected = np.asarray(expected)
        assert (found.shape, found.dtype) == (expected.shape, dtype), name
        if scale is None or dtype not in FLOATS:
            np.testing.assert_array_equal(wide(found), expected, name)
            return found
        stored = ml_dtypes.finfo(numpy_dtype(dtype))
        rounding = 16 * min(float(stored.eps), 2.0**-23)
        np.testing.assert_allclose(
            wide(found),
            expected.astype(numpy_dtype(dtype)).astype(float),
            rtol=float(stored.eps) + rounding,
            atol=rounding * scale + max(float(stored.tiny), 1e-35 * (dtype != "float64")),
            err_msg=name,
        )
        return found


@step(ANY)
def index(chain, x, values):
    def part(size):
        ends = [chain.random.choice([None, None, chain.random.randint(-size - 1, size + 1)])]
        ends.append(chain.random.choice([None, None, None, chain.random.randint(-size, size + 1)]))
        if size > 0 and chain.chance(0.15):
            return chain.random.randrange(-size, size)
        return slice(*ends, chain.random.choice([1, 1, 1, 1, -1, -1, 2, -2, 3, 2**62]))

    key = [part(size) for size in x.shape[: chain.random.randint(0, len(x.shape))]]
    if len(x.shape) < 16 and chain.chance(0.3):
        key.insert(chain.random.randint(0, len(key)), None)
    return chain.check("index", x[tuple(key)], values[(*key, ...)], x.dtype)


@step(ANY)
def permute(chain, x, values):
    axes = chain.random.sample(range(len(x.shape)), len(x.shape))
    return chain.check("permute", x.permute(axes), values.transpose(axes), x.dtype)


@step(ANY)
def reshape(chain, x, values):
    shape, left = [], values.size
    for _ in range(chain.random.randrange(4) if left else 0):
        shape.append(chain.random.choice([size for size in range(1, 70) if left % size == 0]))
        left //= shape[-1]
    shape.insert(chain.random.randint(0, len(shape)), -1)
    return chain.check("reshape", x.reshape(shape), values.reshape(shape), x.dtype)


@step(ANY)
def astype(chain, x, values):
    dtype = chain.random.choice(FLOATS + ANY)
    if dtype == "bfloat16":
        values = round_to_bfloat16(values)
    elif x.dtype in FLOATS and "int" in dtype:
        values = np.clip(values, np.iinfo(str(dtype)).min, np.iinfo(str(dtype)).max)
    expected = np.asarray(values).astype(numpy_dtype(dtype)).astype(float)
    return chain.check("astype", x.astype(dtype), expected, dtype)


@step(ARITHMETIC)
def binary(chain, x, values):
    names = ["add", "subtract", "multiply", "divide", "maximum", "minimum"]
    name = chain.random.choice(names if x.dtype in FLOATS else names[:3])
    shape = [chain.size(values.size), *x.shape] if len(x.shape) < 5 else x.shape
    other = chain.random.randint(1, 9) if chain.chance(0.2) else chain.partner(shape, x.dtype)
    pairs = [(x, values), (other, other if isinstance(other, int) else wide(other))]
    arguments, references = zip(*chain.random.sample(pairs, 2), strict=True)
    return chain.call(name, getattr(np, name)(*references), *arguments)


@step(FLOATS)
def unary(chain, x, values):
    name = chain.random.choice(list(UNARY))
    return chain.call(name, UNARY[name](values), x, scale=largest(values) * (name == "gelu"))


@step(ARITHMETIC)
def reduce(chain, x, values):
    name = chain.random.choice(["sum", "max", "min", "argmax", "mean"][: 4 + (x.dtype in FLOATS)])
    axes = tuple(axis for axis in range(len(x.shape)) if chain.chance(0.5))
    if values.size == 0:
        name = "sum"
    if name == "argmax" or chain.chance(0.2):
        axes = axes[0] if axes else None
    options = {"axis": axes, "keepdims": chain.chance(0.5)}
    widens = name == "argmax" or (name == "sum" and x.dtype not in FLOATS)
    scale = largest(getattr(np, name)(np.abs(values), **options)) * (name in ("sum", "mean"))
    # Along most axes NumPy adds one by one, which is less exact than the kernels.
    precise = values.astype(np.longdouble) if x.dtype == "float64" else values
    expected = getattr(np, name)(precise, **options)
    dtype = "int64" if widens else x.dtype
    return chain.call(name, expected, x, scale=4 * scale, dtype=dtype, **options)


@step(FLOATS, 1)
def softmax(chain, x, values):
    name, axis = chain.random.choice(["softmax", "log_softmax"]), chain.axis(x)
    expected = log_softmax(values, axis)
    return chain.call(
        name, np.exp(expected) if name == "softmax" else expected, x, scale=2, axis=axis
    )


@step(FLOATS, 1)
def normalise(chain, x, values):
    def mean(values):
        return values.sum(-1, keepdims=True) / x.shape[-1]

    name, options = chain.random.choice(["layer_norm", "rms_norm"]), {}
    centred = values - mean(values) if name == "layer_norm" else values
    expected = centred / np.sqrt(mean(centred**2) + 0.25)
    for key, apply in [("weight", np.multiply), ("bias", np.add)][: 1 + (name == "layer_norm")]:
        if chain.chance(0.6):
            options[key] = chain.fresh(x.shape[-1:], x.dtype)
            expected = apply(expected, wide(options[key]))
    return chain.call(name, expected, x, scale=8 * largest(values), eps=0.25, **options)


@step(ANY, 1)
def take(chain, x, values):
    axis = chain.axis(x)
    size = x.shape[axis]
    axes = chain.random.randrange(3 if len(x.shape) < 15 else 2)
    shape = chain.shape(axes, values.size // size) if size else [0]
    indices = chain.fresh(shape, chain.random.choice(["int32", "int64"]), bound=size)
    return chain.call("take", np.take(values, wide(indices), axis), x, indices, axis=axis)


@step(FLOATS, 1)
def top_k(chain, x, values):
    axis = chain.axis(x)
    k = chain.random.randint(0, chain.random.choice([min(x.shape[axis], 17), x.shape[axis]]))
    order = np.take(np.argsort(-values, axis, kind="stable"), np.arange(k), axis)
    best, positions = ad.top_k(x, k, axis=axis)
    chain.check("top_k", positions, order, "int64")
    return chain.check("top_k", best, np.take_along_axis(values, order, axis), x.dtype)


@step(FLOATS, 1)
def matmul(chain, x, values):
    on_left = chain.chance(0.5)
    inner = x.shape[-1 if on_left or len(x.shape) == 1 else -2]
    outer = chain.size(max(inner, math.prod(filter(None, x.shape)) // max(inner, 1)))
    batch = [1 if chain.chance(0.4) else size for size in x.shape[:-2]]
    shape = [*batch, inner, outer] if on_left else [*batch, outer, inner]
    if chain.chance(0.4) or math.prod(shape) > 4 * chain.budget:
        shape = chain.random.choice([shape[-2:], [inner]])
    other = chain.fresh(shape, x.dtype)
    a, b = (x, other) if on_left else (other, x)
    scale = largest(np.abs(wide(a)) @ np.abs(wide(b))) * (1 + inner / 64)
    return chain.call("matmul", wide(a) @ wide(b), a, b, scale=scale)


@step(FLOATS, 1)
def linear(chain, x, values):
    inner = x.shape[-1]
    outer = chain.size(max(inner, math.prod(filter(None, x.shape[:-1]))))
    weight, bias = chain.fresh([outer, inner], x.dtype), chain.fresh([outer], x.dtype)
    activation = chain.random.choice([None, "relu", "gelu", "silu"])
    expected = UNARY.get(activation, np.positive)(values @ wide(weight).T + wide(bias))
    scale = (4 + largest(np.abs(values) @ np.abs(wide(weight).T))) * (1 + inner / 64)
    return chain.call("linear", expected, x, weight, bias, scale=scale, activation=activation)


@step(FLOATS)
def attention(chain, x, _):
    v = (
        x[(None,) * (4 - len(x.shape))]
        if len(x.shape) <= 4
        else x.reshape(1, *x.shape[:2], -1 * all(x.shape))
    )
    batch, heads, keys, value_size = v.shape
    count = max(batch * heads, 1)
    causal, group = chain.chance(0.3), chain.random.choice([1, 1, 2, 3])
    queries = chain.size(count * max(keys, value_size, 1))
    size = chain.size(count * max(keys, queries, 1))
    q = chain.fresh([batch, heads * group, queries, size], x.dtype, bound=1)
    k = chain.fresh([batch, heads, keys, size], x.dtype, bound=1)
    scores, mask = wide(q) @ wide(k).repeat(group, 1).swapaxes(2, 3) / max(size, 1) ** 0.5, None
    if chain.chance(0.6):
        mask = chain.partner(scores.shape, chain.random.choice(["bool", x.dtype]))
        scores = scores + (np.log(wide(mask).astype(float)) if mask.dtype == "bool" else wide(mask))
    if causal:
        scores = np.where(np.tri(queries, keys, keys - queries, dtype=bool), scores, -np.inf)
    expected = np.nan_to_num(np.exp(log_softmax(scores, 3))) @ wide(v).repeat(group, 1)
    scale = largest(wide(v)) * (8 + size / 4 + keys / 64)
    return chain.call("attention", expected, q, k, v, mask, scale=scale, causal=causal)
