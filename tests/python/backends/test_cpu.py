"""The CPU back end, on each instruction set."""

import pytest
from support import cases_passed, command, extensions, instruction_sets


@pytest.mark.parametrize("name", ["baseline", "avx2", "avx512"])
def test_the_op_table_passes(name):
    if name not in instruction_sets():
        pytest.skip(f"this CPU has no {name}")
    result = command("doctor", "--device", "cpu", env={"ANYDEVICE_CPU_ISA": name})
    assert f"on cpu: {name}\n" in result.stdout
    assert cases_passed(result)


@pytest.mark.parametrize("name", ["dotprod", "i8mm", "avxvnni", "avx512vnni", "avx512bf16"])
def test_the_products_pass_with_each_extension(name):
    if name not in extensions():
        pytest.skip(f"this CPU has no {name}")
    ops = ["--op=matmul", "--op=linear", "--op=linear_quantized"]
    result = command("doctor", "--device", "cpu", *ops, env={"ANYDEVICE_CPU_ISA": name})
    assert f"on cpu: {name}\n" in result.stdout
    assert cases_passed(result)


def test_the_best_instruction_set_is_the_default():
    order = ["baseline", "dotprod", "i8mm", "avx2", "avxvnni", "avx512", "avx512vnni", "avx512bf16"]
    best = max(instruction_sets() + extensions(), key=order.index)
    result = command("doctor", "--device", "cpu", "--op", "zeros", env={"ANYDEVICE_CPU_ISA": None})
    assert f"on cpu: {best}\n" in result.stdout
