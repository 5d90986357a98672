"""The CPU back end, on each instruction set."""

import pytest
from support import cases_passed, command, instruction_sets


@pytest.mark.parametrize("name", ["baseline", "avx2", "avx512"])
def test_the_op_table_passes(name):
    if name not in instruction_sets():
        pytest.skip(f"this CPU has no {name}")
    result = command("doctor", "--device", "cpu", env={"ANYDEVICE_CPU_ISA": name})
    assert f"on cpu: {name}\n" in result.stdout
    assert cases_passed(result) > 30_000


def test_the_widest_instruction_set_is_the_default():
    result = command("doctor", "--device", "cpu", "--op", "zeros", env={"ANYDEVICE_CPU_ISA": None})
    assert f"on cpu: {instruction_sets()[-1]}\n" in result.stdout
