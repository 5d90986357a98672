"""The code that back ends share, compiled alone."""

from support import CXX, ROOT, run


def output_of(folder, *sources):
    run(*CXX, "-std=c++17", "-Icpp", "-Iinclude", *sources, "-o", folder / "test", cwd=ROOT)
    return run(folder / "test").stdout


def test_schedules_keep_to_the_limits_of_gpus_with_any_subgroup_size(tmp_path):
    sources = ["cpp/backend/gpu_common/schedule.cpp", "cpp/ops/loops.cpp"]
    assert int(output_of(tmp_path, "tests/cpp/scheduling.cpp", *sources).split()[0]) > 0


def test_quantized_codes_of_each_width_read_back(tmp_path):
    assert output_of(tmp_path, "tests/cpp/codes.cpp").split() == ["2", "3", "4", "5", "6", "8"]
