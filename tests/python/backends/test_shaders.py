"""Every shader, compiled for GPUs that we lack; see src/backend/wgpu/shader_tests.rs."""

import re

import pytest
import standin
import vulkan
from support import ROOT, program, run, some_passed

pytestmark = standin.linux_only


def unit_test(name, env=None):
    tests = program("anydevice", "lib")
    report = run(tests, "--ignored", "--nocapture", name, cwd=ROOT, env=env).stdout
    assert some_passed(report)
    assert set(re.findall(r"shader ([a-z_]+)_[A-Z]", report)) == vulkan.declared_shaders()


def test_they_translate_to_metal():
    unit_test("translates_to_metal")


@pytest.mark.slow
@pytest.mark.parametrize("family", ["polaris10", "navi21"])
def test_amds_compiler_spills_no_registers(family):
    unit_test("amds_compiler", vulkan.machine("radv", RADV_FORCE_FAMILY=family))
