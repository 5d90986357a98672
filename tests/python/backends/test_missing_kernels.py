"""A back end that lacks the kernel of an op must fail to build."""

import re
import shutil

import pytest
import standin
from support import CXX, ROOT, run

OPS = re.findall(r"^ANYDEVICE_OP\((\w+), \w+, (\w+),", (ROOT / "cpp/ops/ops.def").read_text(), re.M)
# For each family of several ops: the file with each op's code, and a source that uses that code.
PLACES = [
    ("Unary", "backend/cpu/unary.cpp", "backend/cpu/unary.cpp"),
    ("Binary", "backend/cpu/binary.cpp", "backend/cpu/binary.cpp"),
    ("Compare Classify", "backend/cpu/compare.cpp", "backend/cpu/compare.cpp"),
    ("Compare Classify", "ops/comparison.h", "backend/cuda/ops.cpp"),
    ("Rows", "backend/cpu/rows.cpp", "backend/cpu/rows.cpp"),
    ("Reduce Scan", "ops/reduction.h", "backend/gpu_common/schedule.cpp"),
    ("Unary", "backend/cuda/kernels/unary.cuh", "backend/cuda/kernels/unary.cu rare.cu"),
    ("Binary", "backend/cuda/kernels/binary.cuh", "backend/cuda/kernels/binary.cu rare.cu"),
    ("Pool", "ops/window.h", "backend/cpu/planes.cpp"),
    ("Rows", "backend/cuda/ops.cpp", "backend/cuda/ops.cpp"),
    ("Rows", "backend/wgpu/rows.cpp", "backend/wgpu/rows.cpp"),
]

pytestmark = standin.linux_only


@pytest.fixture
def cpp(tmp_path):
    return shutil.copytree(ROOT / "cpp", tmp_path / "cpp", ignore=shutil.ignore_patterns("ptx"))


def errors(cpp, source):
    options = ["-std=c++17", "-fsyntax-only", "-DANYDEVICE_ISA=baseline", "-Werror=switch"]
    options += [f"-I{cpp}", f"-I{ROOT}/include"]
    if source.endswith(".cu"):
        options += ["-include", standin.SOURCES / "language.h"]
    first, *beside = source.split()
    sources = [cpp / first, *((cpp / first).with_name(name) for name in beside)]
    return run(*CXX, *options, "-xc++", *sources, status=1).stderr


@pytest.mark.parametrize(("family", "file", "source"), PLACES, ids=[place[1] for place in PLACES])
def test_the_compiler_names_each_op_whose_code_is_gone(cpp, family, file, source):
    # Each function is kept, but for an op that does not exist, so that all are tried in one build.
    pattern = r"\(OpTag<Op::(\w+)>(?=[,) ])"
    gone = r"(OpTag<static_cast<Op>(128 + static_cast<int>(Op::\1))>"
    (cpp / file).write_text(re.sub(pattern, gone, (cpp / file).read_text()))
    named = re.findall(
        r"error: no matching function .*OpTag<anydevice::Op::(\w+)>", errors(cpp, source)
    )
    assert set(named) == {op for op, declared in OPS if declared in family.split()}
