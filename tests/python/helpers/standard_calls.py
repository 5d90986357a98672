"""Random calls of each function of the array API standard, with NumPy's arrays as the arguments."""

import inspect

import array_api_strict as strict
import numpy as np

DTYPES = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES += ["bool", "float32", "float64"]
SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 1e-30, -1e30, 88.5, 1 + 2**-20]


class Draw:
    def __init__(self, seed, dtypes):
        self.rng, self.dtypes = np.random.default_rng(seed), dtypes

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def integer(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def flag(self):
        return self.pick(False, True)

    def dtype(self):
        return self.pick(*self.dtypes)

    def kin(self, x):
        """A dtype that the standard lets mix with that of x."""
        kinds = "iu" if x.dtype.kind in "iu" else x.dtype.kind
        mixes = [
            d for d in self.dtypes if {np.dtype(d).kind, np.result_type(d, x).kind} <= {*kinds}
        ]
        return self.pick(x.dtype.name, *mixes)

    def shape(self, least=0, most=3):
        return tuple(self.pick(0, 1, 1, 2, 3, 3, 5, 19) for _ in range(self.integer(least, most)))

    def array(self, shape=None, dtype=None, special=True):
        shape, dtype = self.shape() if shape is None else shape, np.dtype(dtype or self.dtype())
        if dtype.kind == "f":
            values = self.rng.normal(0, self.pick(0.5, 3), shape).round(self.pick(0, 9))
            edges = SPECIAL
        else:
            values = self.rng.integers(
                -4 * (dtype.kind == "i"), 2 if dtype.kind == "b" else 9, shape
            )
            edges = [0, 1] if dtype.kind == "b" else [np.iinfo(dtype).min, np.iinfo(dtype).max, 64]
        chosen = self.rng.choice(np.array(edges, dtype), shape)
        odds = self.pick(0, 0.1, 0.6) * special
        return np.where(self.rng.random(shape) < odds, chosen, np.asarray(values).astype(dtype))

    def beside(self, x, **options):
        """An array that broadcasts with x."""
        shape = [self.pick(size, size, 1) for size in x.shape[self.integer(0, x.ndim) :]]
        return self.array(shape, self.kin(x), **options)

    def number(self, x):
        return self.array((), x.dtype).item()

    def axis(self, x, extra=0):
        return self.integer(-x.ndim - extra, x.ndim + extra - 1) if x.ndim + extra else None

    def axes(self, x, count=None):
        chosen = self.rng.permutation(x.ndim)[: self.integer(0, x.ndim) if count is None else count]
        return tuple(int(axis) - x.ndim * self.flag() for axis in chosen)

    def reduced(self, x):
        return {"axis": self.pick(None, self.axis(x), self.axes(x)), "keepdims": self.flag()}


def call(*arguments, **options):
    return arguments, options


def binary(d, x):
    other = d.pick(d.beside(x), d.beside(x), d.number(x))
    return d.pick(call(x, other), call(other, x))


def members(d, x):
    """Leaves out `invert`, which the reference ignores."""
    return call(*d.pick(binary(d, x)[0], (x, d.array(dtype=d.kin(x)).ravel())))


def tame(d, x):
    """For sums, whose special values would depend on the order of the terms."""
    x = d.array(x.shape, x.dtype, special=x.dtype.kind != "f")
    if x.dtype.kind == "f" and x.size and d.flag():
        x.flat[d.integer(0, x.size - 1)] = d.pick(np.nan, np.inf, -0.0)
    return x


def totals(d, x):
    return call(tame(d, x), dtype=d.pick(None, np.dtype(d.kin(x))), **d.reduced(x))


def spread(d, x):
    axis = d.pick(None, d.axis(x))
    count = x.size if axis is None or not x.ndim else x.shape[axis]
    return call(
        tame(d, x), axis=axis, correction=d.pick(0, 1, 0.5) * (count > 1), keepdims=d.flag()
    )


def running(d, x):
    options = {"dtype": d.pick(None, np.dtype(d.kin(x))), "include_initial": d.flag()}
    return call(tame(d, x.reshape(x.shape or 1)), axis=d.axis(x), **options)


def joined(d, x):
    axis = d.axis(x)
    sizes = [[d.integer(0, 3) if a == axis % x.ndim else n for a, n in enumerate(x.shape)]] * 2
    return call([x, *(d.array(shape, d.kin(x)) for shape in sizes)], axis=d.pick(axis, None))


def differences(d, x):
    axis = d.axis(x)
    end = d.array([2 if a == axis % x.ndim else n for a, n in enumerate(x.shape)], x.dtype)
    return call(
        x, axis=axis, n=d.integer(1, 3), prepend=d.pick(None, end), append=d.pick(None, end)
    )


def indices(d, x, shape, axis):
    size = x.shape[axis] if x.ndim else 0
    # An empty axis has no index, though NumPy takes any for an empty result.
    shape = shape if size else [0] * len(shape)
    return d.rng.integers(-size, max(size, 1), shape).astype(d.pick("int32", "int64"))


def along(d, x):
    axis = d.axis(x)
    shape = [d.integer(0, 4) if a == axis % x.ndim else n for a, n in enumerate(x.shape)]
    return call(x, indices(d, x, shape, axis), axis=axis)


def repeats(d, x):
    axis = d.pick(None, d.axis(x))
    size = x.size if axis is None or not x.ndim else x.shape[axis]
    return call(x, d.pick(d.integer(0, 6), d.rng.integers(0, 4, d.pick(1, size))), axis=axis)


def search(d, x):
    line = d.array([d.integer(0, 40)], d.kin(x))
    order = np.argsort(line, kind="stable")
    side = d.pick("left", "right")
    return d.pick(call(line[order], x, side=side), call(line, x, side=side, sorter=order))


def product(d, x):
    x = d.array(x.shape, x.dtype, special=False)
    inner = x.shape[-1] if x.ndim else 1
    shape = d.pick((inner,), (inner, d.integer(0, 4)), (*x.shape[:-2], inner, 2))
    return call(x, d.array(shape, d.kin(x), special=False))


def contraction(d, x):
    x, own = d.array(x.shape, x.dtype, special=False), d.axes(x)
    other = d.array([x.shape[axis] for axis in own] + [2] * d.flag(), d.kin(x), special=False)
    last = d.array((*x.shape[x.ndim - len(own) :], 3), d.kin(x), special=False)
    return d.pick(call(x, other, axes=(own, tuple(range(len(own))))), call(x, last, axes=len(own)))


def dots(d, x):
    x, other = (d.array(x.shape, dtype, special=False) for dtype in (x.dtype, d.kin(x)))
    return call(x, other[:1] if x.ndim > 2 else other, axis=-d.integer(1, 2))


def clipped(d, x):
    bound = d.array(x.shape[-1:], x.dtype)
    return d.pick(call(x, min=bound), call(x, max=d.number(x)), call(x), call(x, bound, bound))


def cast(d, x):
    # A float out of an integer's range has no defined cast.
    dtype = np.dtype(d.dtype())
    return call(abs(d.array(x.shape, x.dtype, special=False)) if dtype.kind in "iu" else x, dtype)


def rolled(d, x):
    axes = d.axes(x, 2)
    shifts = tuple(d.integer(-30, 30) for _ in axes)
    return d.pick(
        call(x, d.integer(-30, 30), axis=d.pick(None, d.axis(x))), call(x, shifts, axis=axes)
    )


def made(d, x):
    return {"dtype": x.dtype, "device": "here"}


def counting(d, x):
    numbers = d.integer(0, 9), d.integer(0, 9), d.pick(1, 2, -3)
    return call(*numbers, **made(d, x.astype("int8") if x.dtype == bool else x))


def each(names, function):
    return dict.fromkeys(names.split(), function)


def is_elementwise(name):
    return getattr(strict, name).__module__.endswith("elementwise_functions")


FUNCTIONS = [
    name
    for name in strict.__all__
    if inspect.isfunction(getattr(strict, name)) and "strict" not in name and name[0] != "_"
]
ELEMENTWISE = {
    name: binary
    if "x2" in inspect.signature(getattr(strict, name)).parameters
    else lambda d, x: call(x)
    for name in filter(is_elementwise, FUNCTIONS)
}
# Each takes the source of choices and an array, and gives the arguments and the keywords.
CALLS = {
    **ELEMENTWISE,
    **each("nonzero matrix_transpose ones_like zeros_like asarray", lambda d, x: call(x)),
    **each("unique_all unique_counts unique_values", lambda d, x: call(x)),
    # The reference has its NaNs in any order.
    "unique_inverse": lambda d, x: call(np.where(x == x, x, np.zeros_like(x))),
    **each("all any max min count_nonzero", lambda d, x: call(x, **d.reduced(x))),
    **each("argmax argmin", lambda d, x: call(x, axis=d.pick(None, d.axis(x)), keepdims=d.flag())),
    **each(
        "sort argsort",
        lambda d, x: call(x := np.atleast_1d(x), axis=d.axis(x), descending=d.flag()),
    ),
    **each("sum prod", totals),
    **each("var std", spread),
    **each("cumulative_sum cumulative_prod", running),
    **each("tril triu", lambda d, x: call(x, k=d.integer(-4, 4))),
    **each("zeros ones", lambda d, x: call(x.shape, **made(d, x))),
    "mean": lambda d, x: call(tame(d, x), **d.reduced(x)),
    "full": lambda d, x: call(x.shape, d.number(x), **made(d, x)),
    "full_like": lambda d, x: call(x, d.number(x)),
    "arange": counting,
    "eye": lambda d, x: call(d.integer(0, 5), d.pick(None, 0, 3), k=d.integer(-6, 6), **made(d, x)),
    "linspace": lambda d, x: call(
        d.pick(-2, 0.1),
        d.pick(7, 0.1),
        d.integer(0, 9),
        endpoint=d.flag(),
        dtype=np.dtype(d.pick("f4", "f8")),
        device="here",
    ),
    "meshgrid": lambda d, x: call(
        *(d.array([n], x.dtype) for n in x.shape), indexing=d.pick("xy", "ij")
    ),
    "astype": cast,
    "clip": clipped,
    "where": lambda d, x: call(d.array(x.shape[-1:], bool), *binary(d, x)[0]),
    "isin": members,
    "searchsorted": search,
    "take": lambda d, x: call(x, indices(d, x, [d.integer(0, 4)], a := d.axis(x)), axis=a),
    "take_along_axis": along,
    "matmul": product,
    "tensordot": contraction,
    "vecdot": dots,
    "concat": joined,
    "stack": lambda d, x: call([x, d.array(x.shape, d.kin(x))], axis=d.axis(x, 1)),
    "unstack": lambda d, x: call(x, axis=d.axis(x)),
    "diff": differences,
    "repeat": repeats,
    "roll": rolled,
    "tile": lambda d, x: call(x, tuple(d.integer(0, 3) for _ in range(d.integer(0, 4)))),
    "flip": lambda d, x: call(x, axis=d.reduced(x)["axis"]),
    "moveaxis": lambda d, x: call(x, d.axes(x, 2), d.axes(x, 2)),
    "permute_dims": lambda d, x: call(x, d.axes(x, x.ndim)),
    "expand_dims": lambda d, x: call(x, d.pick(d.axis(x, 1), (-1, d.integer(0, x.ndim)))),
    "squeeze": lambda d, x: call(x, tuple(a for a, n in enumerate(x.shape) if n == 1 and d.flag())),
    "reshape": lambda d, x: call(x, d.pick((-1,), x.shape[::-1]), copy=d.pick(None, True)),
    "broadcast_to": lambda d, x: call(d.beside(x), x.shape),
    "broadcast_arrays": lambda d, x: call(d.beside(x), x, d.beside(x)),
    "broadcast_shapes": lambda d, x: call(d.beside(x).shape, d.beside(x).shape),
}
