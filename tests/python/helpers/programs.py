"""Seeded programs of ops that share their inputs and write in place, to record and to run eagerly.

Each is made of the patterns that a replay fuses, and of what must stop it from fusing them.
"""

import random

import anydevice as ad
import numpy as np

WIDTH, SLOTS = 32, 6
UNARY = [ad.negative, ad.abs, ad.tanh, ad.sigmoid, ad.relu, ad.silu, ad.gelu, ad.sin]
BINARY = [ad.add, ad.subtract, ad.multiply, ad.maximum, ad.minimum]
STEPS = []


def step(function):
    STEPS.append(function)
    return function


class Program:
    """Two of one seed have equal tensors of their own, and make the same ops in each call."""

    def __init__(self, seed, device, length=14):
        self.seed, self.device, self.length = seed, device, length
        self.rows = random.Random(seed).choice([1, 1, 2, 4, 5])
        values = np.random.default_rng(seed)

        def normal(*shape):
            return ad.asarray(values.normal(size=shape), "float32", device)

        dense = [normal(WIDTH, WIDTH) / 8 for _ in range(3)]
        self.weights = [*dense, dense[0].astype("bfloat16")]
        # Half of the programs have quantized weights.
        if seed % 2:
            self.weights = [ad.quantize(weight, "q8_0") for weight in dense]
        self.vector, self.frequencies = normal(WIDTH), normal(WIDTH // 4)
        self.state = normal(self.rows, WIDTH)
        self.cache = normal(1, 2, SLOTS, WIDTH // 2).astype(["float32", "float16"][seed // 2 % 2])

    def arguments(self, call):
        values = np.random.default_rng([self.seed, call])
        x = ad.asarray(values.normal(size=(WIDTH, self.rows)), "float32", self.device).T
        x = x if self.seed % 5 == 0 else x.copy()
        slots = values.integers(-SLOTS, SLOTS, self.rows)
        return x, ad.asarray(slots, device=self.device if self.seed % 3 == 0 else "cpu")

    def __call__(self, x, slots):
        self.random = random.Random(self.seed)
        # An argument that is not contiguous cannot be written.
        pool = [x * 1 if self.seed % 5 == 0 else x, self.state]

        def pick():
            return pool[-1] if self.random.random() < 0.6 else self.random.choice(pool)

        for _ in range(self.length):
            pool.append(self.random.choice(STEPS)(self, pick, slots))
        return pool[-1], self.random.choice(pool)

    def weight(self):
        return self.random.choice(self.weights)


@step
def unary(program, pick, _):
    return program.random.choice(UNARY)(pick())


@step
def binary(program, pick, _):
    other = program.random.choice([pick(), pick()[0], program.vector, 0.5])
    return program.random.choice(BINARY)(*program.random.sample([ad.tanh(pick()), other], 2))


@step
def write_in_place(program, pick, _):
    target = pick()
    if program.random.random() < 0.5:
        return ad.tanh(pick() * 0.5, out=target)
    target[:, 1:] = ad.tanh(pick())[:, :-1]
    return target


@step
def copy(_program, pick, _):
    return pick().copy()


@step
def constant(program, pick, _):
    return pick() + ad.asarray([0.25] * WIDTH, "float32", program.device)


@step
def through_the_host(program, pick, _):
    return ad.tanh(pick().to("cpu")).to(program.device)


@step
def norm(program, pick, _):
    return ad.rms_norm(pick(), program.random.choice([None, program.vector]), eps=0.1)


@step
def product(program, pick, _):
    activation = program.random.choice([None, None, "silu"])
    return ad.linear(pick(), program.weight(), activation=activation)


@step
def gated_products(program, pick, slots):
    x = norm(program, pick, slots)
    gate = ad.linear(x, program.weight(), activation="silu")
    if program.random.random() < 0.3:
        x *= 0.5
    return gate * ad.tanh(ad.linear(x, program.weight()))


@step
def residual(program, pick, _):
    target, update = pick(), ad.linear(ad.tanh(pick()) * ad.tanh(pick()), program.weight())
    if program.random.random() < 0.3:
        target *= 0.5
    return ad.add(target, update, out=program.random.choice([None, target]))


@step
def attend(program, pick, slots):
    def heads(x):
        return x.reshape(1, program.rows, 2, -1).permute(0, 2, 1, 3)

    new = heads(pick())
    if program.random.random() < 0.7:
        new = ad.rope(new, slots.to(program.device), program.frequencies)
    ad.put_along_axis(program.cache, slots.reshape(1, 1, -1, 1), new, axis=2)
    lengths = ad.abs(slots[0])
    mixed = ad.attention(heads(pick()), program.cache, program.cache, lengths=lengths, causal=True)
    return mixed.permute(0, 2, 1, 3).reshape(program.rows, WIDTH)


@step
def gather(program, pick, slots):
    rows = ad.take(program.weight(), slots).astype("float32")
    return rows + pick()[ad.zeros_like(slots), slots][:, None]
