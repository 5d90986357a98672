"""Seeded chains of random views, casts and ops, each step of which is checked against NumPy."""

import math
import random

import anydevice as ad
import ml_dtypes
import numpy as np
from guarded import guarded, numpy_dtype, read

FLOATS = ["float16", "bfloat16", "float32", "float64"]
FLOAT8 = ["float8_e4m3fn", "float8_e5m2"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
ARITHMETIC = [*FLOATS, *INTEGERS]
ORDERED = [*ARITHMETIC, "bool"]
ANY = list(ad.DType)
# Around the widths of vectors, and of the blocks that kernels cut their work into.
SIZES = [1, 1, 2, 2, 3, 4, 5, 6, 7, 8, 9, 15, 16, 17, 31, 33, 64, 65, 129, 257, 385, 1025, 4099]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


UNARY = {
    "sin": np.sin,
    "cos": np.cos,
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
    return values.astype(float) if tensor.dtype in FLOATS + FLOAT8 else values


def cast(values, source, dtype):
    """What a cast gives, as `wide` reads it."""
    if dtype in ["bfloat16", *FLOAT8]:
        # In one step. ml_dtypes goes through float32, and so rounds twice.
        info = ml_dtypes.finfo(numpy_dtype(dtype))
        power = np.maximum(np.frexp(values.astype(float))[1] - 1, info.minexp) - info.nmant
        values = np.ldexp(np.round(np.ldexp(values.astype(float), -power)), power)
        values = np.clip(values, -448, 448) if dtype == "float8_e4m3fn" else values
    elif source in FLOATS + FLOAT8 and dtype in INTEGERS:
        values = np.clip(values, np.iinfo(str(dtype)).min, np.iinfo(str(dtype)).max)
    values = np.asarray(values).astype(numpy_dtype(dtype))
    return values.astype(float) if dtype in FLOATS + FLOAT8 else values


def sum_dtype(dtype):
    return dtype if dtype in FLOATS else "uint64" if dtype.startswith("u") else "int64"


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
            if x is None or not (np.abs(wide(x).astype(float)) < 500).all() or self.chance(0.1):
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
        values = np.asarray(self.values.uniform(0 if dtype[0] == "u" else -bound, bound, held))
        values = values if dtype in FLOATS + FLOAT8 else np.asarray(np.floor(values).astype(int))
        array = guarded(values.astype(numpy_dtype(dtype)), at_start=self.chance(0.3))
        tensor = ad.from_dlpack(array if held == stored else np.broadcast_to(array, stored)).to(
            self.device
        )
        tensor = tensor.permute([order.index(axis) for axis in range(len(shape))])
        return tensor[tuple(slice(None, None, step) for step in steps)]

    def partner(self, shape, dtype):
        """An operand that broadcasts to `shape`."""
        own = [1 if self.chance(0.25) else size for size in shape]
        return self.fresh(own[self.random.choice([0, 0, 1, 2]) :], dtype)

    def pair(self, x, values, number):
        """`x` and another operand in either order, and the same for NumPy."""
        shape = [self.size(values.size), *x.shape] if len(x.shape) < 5 else x.shape
        other = number if self.chance(0.2) else self.partner(shape, x.dtype)
        pairs = [(x, values), (other, other if other is number else wide(other))]
        return zip(*self.random.sample(pairs, 2), strict=True)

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
    return chain.check("astype", x.astype(dtype), cast(values, x.dtype, dtype), dtype)


@step(ANY)
def change_axes(chain, x, values):
    if len(x.shape) < 16 and chain.chance(0.4):
        axis = chain.random.randint(-x.ndim - 1, x.ndim)
        return chain.check(
            "expand_dims", ad.expand_dims(x, axis), np.expand_dims(values, axis), x.dtype
        )
    if len(x.shape) < 16 and chain.chance(0.5):
        shape = [chain.size(values.size), *x.shape]
        return chain.check(
            "broadcast_to", ad.broadcast_to(x, shape), np.broadcast_to(values, shape), x.dtype
        )
    axes = tuple(axis for axis, size in enumerate(x.shape) if size == 1 and chain.chance(0.7))
    return chain.check("squeeze", ad.squeeze(x, axes), values.squeeze(axes), x.dtype)


@step(ANY, 1)
def join(chain, x, values):
    name, axis = chain.random.choice(["concat", "stack"][: 1 + (x.ndim < 16)]), chain.axis(x)
    shape = list(x.shape)
    if name == "concat":
        shape[axis] = chain.random.randint(0, shape[axis] + 1)
    parts = chain.random.sample([x, chain.fresh(shape, x.dtype)], 2)
    expected = getattr(np, name)([wide(part) for part in parts], axis=axis)
    return chain.call(name, expected, parts, dtype=x.dtype, axis=axis)


@step(ANY)
def make(chain, x, values):
    if x.dtype in ARITHMETIC and chain.chance(0.4):
        ends = [chain.random.randint(0, 127) for _ in range(2)]
        numbers = [*ends, chain.random.choice([1, 3, -1, -7] + [0.25] * (x.dtype in FLOATS))]
        found = ad.arange(*numbers, dtype=x.dtype, device=x.device)
        return chain.check("arange", found, cast(np.arange(*numbers), "int64", x.dtype), x.dtype)
    name, arguments = chain.random.choice(
        [("zeros_like", []), ("ones_like", []), ("full_like", [3])]
    )
    return chain.check(
        name, getattr(ad, name)(x, *arguments), getattr(np, name)(values, *arguments), x.dtype
    )


@step(ANY, 1)
def assign(chain, x, values):
    target = chain.fresh(x.shape, x.dtype, repeats=False)
    target[...] = x
    size, kind = x.shape[0], chain.random.choice(["slice", "indices", "mask"])
    key = reference = slice(chain.random.randint(0, size), None, chain.random.choice([1, -2]))
    if kind == "indices":
        key = chain.fresh([chain.random.randint(0, size)], "int64", bound=size)
    elif kind == "mask":
        key = chain.fresh([size], "bool")
    reference = key if kind == "slice" else wide(key)
    value = chain.partner(
        x.shape[1:] if kind == "mask" else values[reference].shape,
        chain.random.choice([x.dtype, "float32"]),
    )
    target[key] = value
    # NumPy's own order for repeated indices depends on their strides.
    expected = np.broadcast_to(cast(wide(value), value.dtype, x.dtype), values[reference].shape)
    for row, position in enumerate(np.arange(size)[reference]):
        values[position] = expected[row]
    return chain.check("assign", target, values, x.dtype)


@step(ARITHMETIC)
def binary(chain, x, values):
    names = ["add", "subtract", "multiply", "maximum", "minimum", "floor_divide", "remainder"]
    name = chain.random.choice(names + ["divide"] * (x.dtype in FLOATS))
    arguments, references = chain.pair(x, values, chain.random.randint(1, 9))
    return chain.call(name, getattr(np, name)(*references), *arguments)


@step(ARITHMETIC)
def power(chain, x, values):
    exponent = chain.partner(x.shape, x.dtype)
    if x.dtype not in FLOATS:
        exponent = abs(exponent)
    return chain.call("pow", np.pow(values, wide(exponent)), x, exponent)


@step(ORDERED)
def compare(chain, x, values):
    names = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
    name = chain.random.choice(names + ["logical_and", "logical_or"] * 3 * (x.dtype == "bool"))
    arguments, references = chain.pair(x, values, chain.random.randint(0, 1))
    return chain.call(name, getattr(np, name)(*references), *arguments, dtype="bool")


@step(ORDERED)
def classify(chain, x, values):
    name = chain.random.choice(["isnan", "isfinite"] + ["logical_not"] * 2 * (x.dtype == "bool"))
    if x.dtype in FLOATS:
        x = ad.log(ad.floor(x))
    return chain.call(name, getattr(np, name)(wide(x)), x, dtype="bool")


@step(ANY)
def where(chain, x, values):
    arguments, references = chain.pair(x, values, True)
    condition = chain.partner(x.shape, "bool")
    return chain.call(
        "where", np.where(wide(condition), *references), condition, *arguments, dtype=x.dtype
    )


@step(ARITHMETIC)
def clip(chain, x, values):
    bounds = [
        chain.random.choice([None, number, chain.partner(x.shape, x.dtype)]) for number in (1, 3)
    ]
    references = [wide(bound) if isinstance(bound, ad.Tensor) else bound for bound in bounds]
    return chain.call("clip", np.clip(values, *references), x, *bounds)


@step(ARITHMETIC)
def exact_unary(chain, x, values):
    name = chain.random.choice(["negative", "abs", "floor", "ceil", "round"])
    return chain.call(name, getattr(np, name)(values), x)


@step(FLOATS)
def unary(chain, x, values):
    name = chain.random.choice(list(UNARY))
    return chain.call(name, UNARY[name](values), x, scale=largest(values) * (name == "gelu"))


@step(ORDERED)
def reduce(chain, x, values):
    names = ["sum", "max", "min", "argmax", "argmin", "any", "all"] + ["mean"] * (x.dtype in FLOATS)
    name = chain.random.choice(names if values.size else ["sum", "any", "all"])
    axes = tuple(axis for axis in range(len(x.shape)) if chain.chance(0.5))
    if name.startswith("arg") or chain.chance(0.2):
        axes = axes[0] if axes else None
    options = {"axis": axes, "keepdims": chain.chance(0.5)}
    scale = largest(getattr(np, name)(np.abs(values), **options)) if name in ("sum", "mean") else 0
    # Along most axes NumPy adds one by one, which is less exact than the kernels.
    precise = values.astype(np.longdouble) if x.dtype == "float64" else values
    expected = getattr(np, name)(precise, **options)
    dtypes = {
        "sum": sum_dtype(x.dtype),
        "argmax": "int64",
        "argmin": "int64",
        "any": "bool",
        "all": "bool",
    }
    return chain.call(name, expected, x, scale=4.0 * scale, dtype=dtypes.get(name), **options)


@step(ORDERED, 1)
def cumulative_sum(chain, x, values):
    options = {"axis": chain.axis(x), "include_initial": chain.chance(0.3)}
    precise = values.astype(np.longdouble) if x.dtype == "float64" else values
    scale = 4.0 * largest(np.cumulative_sum(np.abs(values), **options))
    expected = np.cumulative_sum(precise, **options)
    return chain.call(
        "cumulative_sum", expected, x, scale=scale, dtype=sum_dtype(x.dtype), **options
    )


@step(ORDERED, 1)
def sort(chain, x, values):
    options = {"axis": chain.axis(x), "descending": chain.chance(0.5)}
    keys = values.astype(float) * (-1 if options["descending"] else 1)
    order = np.argsort(keys, options["axis"], kind="stable")
    chain.call("argsort", order, x, dtype="int64", **options)
    return chain.call("sort", np.take_along_axis(values, order, options["axis"]), x, **options)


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
    dtype = chain.random.choice([d for d in INTEGERS if size <= np.iinfo(d).max])
    indices = chain.fresh(shape, dtype, bound=size)
    return chain.call(
        "take", np.take(values, wide(indices).astype(int), axis), x, indices, axis=axis
    )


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
