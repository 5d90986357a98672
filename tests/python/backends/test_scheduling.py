"""The launch planning that GPU back ends share."""

from support import CXX, ROOT, run


def test_plans_keep_to_the_limits_of_gpus_with_any_subgroup_size(tmp_path):
    sources = ["tests/cpp/scheduling.cpp", "cpp/backend/gpu_common/schedule.cpp", "cpp/ops/loops.cpp"]
    run(*CXX, "-std=c++17", "-Icpp", "-Iinclude", *sources, "-o", tmp_path / "plan", cwd=ROOT)
    assert int(run(tmp_path / "plan").stdout.split()[0]) > 2000
