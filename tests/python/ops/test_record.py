"""Recorded functions against their eager ops, and the mistakes that they must refuse.

CHAINS_DEVICE sets the device.
"""

import collections
import gc
import os
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import anydevice as ad
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from programs import Program
from support import refused

DEVICE = os.environ.get("CHAINS_DEVICE", "cpu")
PROGRAMS = 400 if DEVICE == "cpu" else 40


def place(values, dtype="float32"):
    return ad.asarray(values, dtype, DEVICE)


def host(tensor):
    return tensor.astype("float32").to("cpu").numpy()


def ready(function, *arguments):
    """The function, recorded and called until it replays."""
    recorded = ad.record(function)
    for _ in range(3):
        recorded(*arguments)
    return recorded


def ops_of(function, *arguments):
    with ad.profile() as profile:
        function(*arguments)
    counts = collections.Counter()
    for row in profile.rows:
        counts[row.op] += row.calls
    return counts


def test_seeded_programs_give_the_same_results_recorded_as_eagerly():
    fused = collections.Counter()
    for seed in range(PROGRAMS):
        eager, twin = Program(seed, DEVICE), Program(seed, DEVICE)
        recorded, kept = ad.record(twin), []
        for call in range(5):
            given, same = eager.arguments(call), twin.arguments(call)
            expected = [host(tensor).copy() for tensor in (*eager(*given), given[0])]
            kept.append((expected, [*recorded(*same), same[0]]))
        kept.append(([host(eager.state), host(eager.cache)], [twin.state, twin.cache]))
        # The results are read only now, so a later call must not have changed them.
        for expected, found in kept:
            for a, b in zip(expected, map(host, found), strict=True):
                if DEVICE == "cpu":
                    assert_array_equal(b, a, f"seed {seed}")
                else:
                    assert_allclose(b, a, rtol=3e-3, atol=3e-3, err_msg=f"seed {seed}")
        fused += ops_of(recorded, *twin.arguments(0))
    patterns = ["fused_linear", "fused_chain"] + ["fused_cache_write"] * (DEVICE != "cpu")
    assert min(fused[name] for name in patterns) > PROGRAMS // 8


def test_a_llama_layer_replays_as_few_kernels():
    rng = np.random.default_rng(0)
    q, k, v, o, gate, up, down = (
        ad.quantize(place(rng.normal(size=(64, 64)) / 8), "q4_0") for _ in range(7)
    )
    norm, frequencies = place([1] * 64), place([0.5] * 8)
    cache = [ad.zeros((1, 4, 9, 16), "float16", DEVICE) for _ in "kv"]

    def layer(x, position):
        h, here = ad.rms_norm(x, norm), position.to(DEVICE)
        parts = [ad.linear(h, w).reshape(1, 1, 4, 16).permute(0, 2, 1, 3) for w in (q, k, v)]
        parts[:2] = (ad.rope(part, here, frequencies) for part in parts[:2])
        for stored, new in zip(cache, parts[1:], strict=True):
            ad.put_along_axis(stored, position.reshape(1, 1, 1, 1), new, axis=2)
        mixed = ad.attention(parts[0], *cache, lengths=position + 1)
        x = x + ad.linear(mixed.reshape(1, 64), o)
        h = ad.rms_norm(x, norm)
        return x + ad.linear(ad.linear(h, gate, activation="silu") * ad.linear(h, up), down)

    arguments = place(rng.normal(size=(1, 64))), ad.asarray([3])
    recorded = ready(layer, *arguments)
    assert_allclose(host(recorded(*arguments)), host(layer(*arguments)), rtol=1e-4, atol=1e-4)
    counts = ops_of(recorded, *arguments)
    assert (counts["fused_linear"], counts["linear"], counts["multiply"]) == (4, 0, 0)
    if DEVICE != "cpu":
        assert (counts["fused_cache_write"], counts["rms_norm"], counts["to"]) == (2, 0, 2)


def test_later_calls_run_none_of_the_function_and_each_shape_has_a_recording():
    runs = []

    @ad.record
    def double(x):
        """Twice."""
        runs.append(x.shape)
        return x * 2

    for number in range(5):
        assert double(place([number])).tolist() == [2 * number]
        assert double(place([1, number], "int32")).tolist() == [2, 2 * number]
    assert runs == [(1,), (2,)] * 2
    assert (double.__name__, double.__doc__) == ("double", "Twice.")


def test_only_the_latest_recordings_are_kept():
    runs = collections.Counter()
    recorded = ad.record(lambda x: runs.update([x.size]))
    for size in range(1, 20):
        for x in [place([0] * size), place([])] * 3:
            recorded(x)
    recorded(place([0]))
    # Shapes that come once push out no recording that is ready.
    for size in [*range(20, 40), 19]:
        recorded(place([0] * size))
    assert (runs[0], runs[1], runs[19]) == (2, 3, 2)


def test_results_keep_their_form_and_keywords_their_names():
    x, y = place([5]), place([3])
    assert ready(lambda x: None, x)(x) is None
    assert [t.tolist() for t in ready(lambda x: [x, -x], x)(x)] == [[5], [-5]]
    assert type(ready(lambda x: (x,), x)(x)) is tuple
    subtract = ad.record(lambda a, b: a - b)
    for _ in range(4):
        assert [subtract(a=x, b=y).item(), subtract(b=x, a=y).item()] == [2, -2]


def test_a_result_is_never_the_argument_or_a_held_tensor():
    held, x = place([1]), place([2])
    both = ad.record(lambda x: (x, held))
    for _ in range(4):
        for result in both(x):
            result += 10
    assert (held.item(), x.item()) == (1, 2)


def test_a_recorded_function_inside_another_becomes_part_of_it():
    inner = ready(lambda x: x + 1, place([0]))
    assert ready(lambda x: inner(inner(x)), place([0]))(place([5])).item() == 7


def test_two_imports_of_one_array_are_known_to_be_the_same_memory():
    array = np.zeros(4, np.float32)

    def step():
        before = ad.tanh(array[1:])
        ad.add(array, 1, out=array)
        return before * 2, ad.tanh(array[1:])

    recorded = ad.record(step)
    for call in range(5):
        assert_allclose([t[0].item() for t in recorded()], np.tanh([call, call + 1]) * [2, 1], 1e-6)


CHANGES = {
    "number": (lambda x, n: x + n, "op 1 of the function, add, has another number"),
    "arange": (lambda x, n: ad.arange(n, n + 1, device=DEVICE), "arange, has another number"),
    "position": (lambda x, n: x[n] * 2, "multiply, has another part of a tensor"),
    "length": (lambda x, n: ad.sum(x[: n + 1]), "(3,) where the first call had float32 (2,)"),
    "list": (lambda x, n: ad.take(x, [n]), "take, is given other values"),
    "option": (lambda x, n: ad.rms_norm(x, eps=n), "rms_norm, has other options"),
    "branch": (lambda x, n: ad.exp(x) if n > 1 else -x, "exp, was negative on"),
    "loop": (
        lambda x, n: [-x for _ in range(n)].pop(),
        "1 ops in its first call and 2 in its second",
    ),
    "result": (lambda x, n: x[n], "result 1 of the function has another part"),
    "results": (lambda x, n: (x,) * n, "returned another number of tensors"),
    "array": (lambda x, n: ad.exp(np.ones(2, "f4")), "exp, has another tensor"),
}


@pytest.mark.parametrize(("function", "cause"), CHANGES.values(), ids=CHANGES)
def test_a_second_call_that_differs_is_an_error_and_so_is_each_later_one(function, cause):
    counter, x = iter(range(1, 9)), place([1, 2, 3, 4, 5])
    recorded = ad.record(lambda x: function(x, next(counter)))
    recorded(x)
    with refused(ValueError, cause):
        recorded(x)
    if "was negative" not in cause:
        with refused(ValueError, "record: "):
            recorded(x)


def test_state_that_is_replaced_rather_than_written_is_an_error():
    state = {"total": place([0])}
    add = ad.record(lambda x: state.update(total=state["total"] + x))
    add(place([1]))
    with refused(ValueError, "add, has another tensor than in the first call"):
        add(place([1]))


@pytest.mark.parametrize(
    ("keep", "named"), [(ad.exp, "the float32 (1,) that exp made"), (lambda x: x, "argument 1")]
)
def test_storing_a_tensor_that_replays_would_leave_stale_is_an_error(keep, named):
    stored = {}
    recorded = ad.record(lambda x: stored.update(latest=keep(x)))
    recorded(place([1]))
    with refused(ValueError, f"the function stores {named}"):
        recorded(place([1]))


def test_a_counter_in_an_array_may_change_between_calls_but_not_during_one():
    counter = np.zeros(1, np.float32)
    outside = ad.record(lambda: ad.add(counter, 1))
    for number in range(5):
        counter[0] = number
        assert outside().item() == number + 1
    inside = ad.record(lambda: ad.add(np.add(counter, 1, out=counter), 1))
    inside()
    with refused(ValueError, "an array that add reads was changed during the call"):
        inside()


def test_as_a_method_it_says_what_to_write_instead():
    class Model:
        @ad.record
        def step(self, x):
            return x

    with refused(TypeError, "write self.step = record(self.forward)"):
        Model().step(place([1]))


def test_garbage_in_a_cycle_is_not_taken_for_a_stored_tensor():
    def litter(x):
        cycle = [x + 1]
        cycle.append(cycle)
        return x

    assert ready(litter, place([1]))(place([2])).item() == 2


READS = [float, bool, ad.Tensor.tolist, ad.Tensor.item, pickle.dumps]
READS += [lambda x: x.to("cpu").numpy(), lambda x: np.from_dlpack(x.to("cpu"))]


@pytest.mark.parametrize("read", READS)
def test_reading_a_value_is_an_error_that_says_what_to_do(read):
    with refused(ValueError, "return the tensor and read it outside, or choose between values"):
        ad.record(read)(place([1]))
    assert place([1]).item() == 1


def test_arguments_and_results_must_be_tensors():
    with refused(TypeError, "since a replay would not see it change"):
        ad.record(lambda position: None)(3)
    with refused(TypeError, "record: a result"):
        ad.record(lambda x: (x, 3))(place([1]))
    with refused(TypeError, "callable"):
        ad.record(3)


def test_going_on_after_a_failed_check_is_an_error():
    def cautious(x, indices):
        try:
            return ad.take(x, indices)
        except IndexError:
            return x

    with refused(IndexError, "the function went on after an op failed"):
        ad.record(cautious)(place([1]), place([7], "int64"))


@pytest.mark.parametrize("calls", [0, 3])
def test_an_argument_that_overlaps_what_is_written_is_refused_and_nothing_changes(calls):
    held, x = place([0, 0]), place([1, 2])
    into_first = ad.record(lambda a, b: ad.add(a, b, out=a))
    into_held = ad.record(lambda x: ad.add(x * 0, held, out=held))
    for _ in range(calls):
        into_first(place([0, 0]), x), into_held(x)
    with refused(ValueError, "arguments 1 and 2 overlap"):
        into_first(x, x)
    with refused(ValueError, "argument 1 overlaps a tensor that the function also uses"):
        into_held(held)
    with refused(ValueError, "argument 1 overlaps itself"):
        into_first(ad.broadcast_to(x[0], (2,)), place([1, 1]))
    with refused(ValueError, "argument 1 is not contiguous, and the function writes it"):
        into_first(x[::-1], place([1, 1]))
    assert (x.tolist(), held.tolist()) == ([1, 2], [0, 0])


@pytest.mark.parametrize("where", ["cpu", DEVICE])
@pytest.mark.parametrize("bad", [4, -5, 2**62, -(2**63)])
def test_a_bad_index_or_length_in_a_replay_is_an_error_that_writes_nothing(where, bad):
    table, cache = place(np.ones((4, 32))), place(np.ones((1, 1, 4, 2)))
    quantized, nines = ad.quantize(table, "q8_0"), place(np.full((1, 1, 1, 2), 9))
    half = cache.astype("float16")
    uses = {
        "take: index": lambda at: ad.take(table, at),
        "index": lambda at: ad.take(quantized, at),
        "put_along_axis": lambda at: ad.put_along_axis(half, at.reshape(1, 1, 1, 1), nines, axis=2),
        "out of range": lambda at: table.__setitem__((at, at), 9),
        "attention: length": lambda at: ad.attention(cache, cache, cache, lengths=at + 1),
    }
    for cause, use in uses.items():
        good = ad.asarray([1], device=where)
        recorded = ready(use, good)
        before = table.tolist(), half.tolist()
        with refused(IndexError, cause):
            recorded(ad.asarray([bad], device=where))
        assert (table.tolist(), half.tolist()) == before
        recorded(good)


def test_threads_call_one_function_at_once():
    weight = place(np.eye(64) * 2)
    recorded = ad.record(lambda x: ad.sum(ad.linear(x + 1, weight)))

    def work(number):
        return {recorded(place([number] * 64)).item() for _ in range(20)}

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, range(8))) == [{128 * (n + 1)} for n in range(8)]


def test_temporaries_share_memory_and_dropping_the_function_frees_it():
    def in_use():
        gc.collect()
        ad.synchronize(DEVICE)
        return ad.memory_stats(DEVICE).in_use

    class Model:
        def __init__(self):
            self.weight, self.step = place([1] * 5000), ad.record(self.forward)

        def forward(self, x):
            for _ in range(30):
                x = ad.cumulative_sum(x[::-1] * 0) + self.weight
            return x

    x = place([1] * 5000)
    before, model = in_use(), Model()
    for _ in range(3):
        model.step(x)
    assert 2 * x.nbytes < in_use() - before < 5 * x.nbytes
    watch = weakref.ref(model)
    del model
    assert (in_use(), watch()) == (before, None)


def test_a_full_budget_is_an_error_after_which_the_function_works():
    x = place([1] * 100_000)
    recorded = ad.record(lambda x: ad.max(x * 2))
    recorded(x), recorded(x)
    gc.collect()
    limit = ad.memory_stats(DEVICE).in_use + 1000
    ad.DeviceConfig(max_memory={DEVICE: limit}).apply()
    assert ad.memory_stats(DEVICE).budget == limit
    with refused(MemoryError, "record: uint8 (400000,): out of memory"):
        recorded(x)
    ad.DeviceConfig().apply()
    assert recorded(x).item() == 2


def test_an_interrupted_call_leaves_nothing_half_recorded():
    failures = [KeyboardInterrupt]

    @ad.record
    def step(x):
        y = x + 1
        if failures:
            raise failures.pop()
        return y

    with pytest.raises(KeyboardInterrupt):
        step(place([0]))
    assert [step(place([n])).item() for n in range(4)] == [1, 2, 3, 4]
