"""The wgpu back end's results, on software Vulkan drivers."""

import re

import pytest
import standin
import vulkan
from support import (
    ON_ANY_DEVICE,
    SOME_DTYPES,
    cases_passed,
    command,
    python,
    run_tests,
    some_passed,
)

pytestmark = standin.linux_only
slow = pytest.mark.slow


def doctor(env, *arguments, **options):
    result = command("doctor", "--device", "vulkan", *arguments, env=env, **options)
    assert "Validation" not in result.stdout + result.stderr
    return result


def ops(*names):
    return [f"--op={name}" for name in names]


# At least one op for each shader that exchanges values or divides its work in a way of its own.
DIVIDED = ops(
    "add",
    "sum",
    "argmax",
    "softmax",
    "layer_norm",
    "take",
    "top_k",
    "linear",
    "matmul",
    "attention",
    "rope",
    "linear_quantized",
    "take_quantized",
)
# At least one op for each shader whose threads exchange values through their subgroup.
IN_TEAMS = ops(
    "sum",
    "argmax",
    "cumulative_sum",
    "softmax",
    "layer_norm",
    "linear",
    "matmul",
    "attention",
    "linear_quantized",
    "linear_experts",
    "fused_linear",
)


def test_the_op_table_passes_under_the_validation_layer_and_uses_every_shader(pytestconfig):
    dtypes = [] if pytestconfig.getoption("slow") else SOME_DTYPES
    result = doctor(vulkan.validated(), "--kernels", *dtypes)
    assert "not supported" not in result.stdout
    assert cases_passed(result)
    launched = re.findall(r"kernel ([a-z_]+)_[A-Z]\w+ launched", result.stdout)
    assert set(launched) == vulkan.declared_shaders() - {"quantized_tiles"}


def test_quantized_weights_pass_without_8_bit_dots_or_float16():
    env = vulkan.machine(ANYDEVICE_GPU_LIMITS="no-dots,no-float16")
    result = doctor(env, "--kernels", "--quick", "--dtype=float32", "--op=linear_quantized")
    assert "kernel quantized_tiles_" in result.stdout and "byte_tiles" not in result.stdout
    assert cases_passed(result)


def test_the_validation_layer_reports_a_planted_fault():
    # A buffer of no bytes, made through the same loader, driver and layer.
    code = """
        import ctypes as c
        vk = c.CDLL("libvulkan.so.1")
        instance, card, device, buffer = (c.c_void_p() for _ in range(4))
        def struct(*words): return (c.c_uint64 * 16)(*words)
        vk.vkCreateInstance(struct(1), None, c.byref(instance))
        vk.vkEnumeratePhysicalDevices(instance, c.byref(c.c_uint32(1)), c.byref(card))
        priority = c.c_float(1)
        queue = struct(2, 0, 0, 1, c.addressof(priority))
        vk.vkCreateDevice(card, struct(3, 0, 1 << 32, c.addressof(queue)), None, c.byref(device))
        vk.vkCreateBuffer(device, struct(12, 0, 0, 0, 1), None, c.byref(buffer))
        import anydevice as ad
        ad.zeros(1, device="vulkan").tolist()
        print("libVkLayer_khronos_validation" in open("/proc/self/maps").read())
    """
    output = python(code, env=vulkan.validated())
    assert "Validation Error: [ VUID-VkBufferCreateInfo-size-00912 ]" in output
    assert output.endswith("True")


def test_ops_that_are_divided_among_small_bindings_pass_without_subgroups(pytestconfig):
    chosen = [*ops("softmax", "top_k", "attention", "linear_quantized"), "--dtype=float32"]
    if pytestconfig.getoption("slow"):
        chosen = [*DIVIDED, *SOME_DTYPES]
    env = vulkan.validated(ANYDEVICE_GPU_LIMITS="small,no-subgroups,no-float64")
    result = doctor(env, "--no-huge", *chosen)
    assert re.search("no subgroups, no float64, .* bindings of 256 KiB", result.stdout)
    assert cases_passed(result)


@slow
@pytest.mark.parametrize(
    ("driver", "described", "dtypes"),
    # Compiling takes most of the time, so the two drivers share out the other dtypes.
    [
        pytest.param("old lavapipe", ", float64", ["int64", "uint8"], id="old lavapipe"),
        pytest.param("swiftshader", "no float64", ["float16", "int32", "bool"], id="swiftshader"),
    ],
)
def test_the_op_table_passes_on_other_drivers(driver, described, dtypes):
    only = [f"--dtype={name}" for name in ("float32", "float64", *dtypes)]
    result = doctor(vulkan.machine(driver, GALLIVM_PERF=None), "--no-huge", *only, timeout=3600)
    assert described in result.stdout.splitlines()[0]
    assert "cases  not supported" not in result.stdout
    assert ("not supported" in result.stdout) == (driver == "swiftshader")


@slow
@pytest.mark.parametrize("size", [4, 16])
def test_teams_pass_with_other_sizes_of_subgroup(size):
    env = vulkan.machine(GALLIVM_PERF=None, LP_NATIVE_VECTOR_WIDTH=32 * size)
    result = doctor(env, "--no-huge", *IN_TEAMS, "--dtype=float32", "--dtype=int64")
    assert f"subgroups of {size}," in result.stdout.splitlines()[0]
    assert cases_passed(result)


@slow
def test_with_small_bindings_the_op_table_fails_only_where_a_sort_is_past_the_limit():
    env = vulkan.machine(GALLIVM_PERF=None, ANYDEVICE_GPU_LIMITS="small,no-subgroups")
    printed = command("doctor", "--device=vulkan", *SOME_DTYPES, env=env, status=1).stdout
    assert "no subgroups, float64" in printed and "not supported" not in printed
    # `put` sorts its indices, so that the last of several alike counts.
    assert re.findall(r"(\w+) +\d+ cases  FAILED", printed) == ["put", "sort", "argsort"]
    # Those are the last of their cases, so any other failure would be listed first.
    failures = re.findall(r"^    .*", printed, re.M)
    assert failures and all(
        re.search(r"\((16500|40001),\).*at most 16384", line) for line in failures
    )


@slow
def test_no_shader_leaves_its_bindings():
    env = vulkan.validated(VK_LAYER_GPUAV_ENABLE=1, VK_LAYER_VALIDATE_SYNC=0)
    # In this mode the layer always warns of the features that it turns on for itself.
    env |= {"VK_LAYER_VALIDATE_CORE": 0, "VK_LAYER_REPORT_FLAGS": "error"}
    assert cases_passed(doctor(env, "--quick", *DIVIDED, *SOME_DTYPES))


def test_awkward_values_and_chains_give_the_right_results():
    env = vulkan.machine(CHAINS_DEVICE="vulkan", CHAINS=60)
    assert " passed" in run_tests(*ON_ANY_DEVICE, env=env)
    assert some_passed(run_tests("ops/test_kernels.py", "-k", "chains", env=env))


def test_tensors_memory_and_waits():
    assert " passed" in run_tests("backends/on_vulkan.py", env=vulkan.machine())
