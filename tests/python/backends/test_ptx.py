"""The translation of PTX by which the stand-in driver runs our kernels."""

import re
import sys
from pathlib import Path

import ptx
import pytest
import standin
from ptx_instructions import UnknownPtxError
from support import HELPERS, ROOT, command, python, run

pytestmark = standin.linux_only
SHIPPED = ROOT / "cpp/backend/cuda/ptx"


@pytest.mark.parametrize(
    ("statement", "text"),
    [
        ("popc.b32 %r0, %r1;", "the instruction popc.b32 is not known"),
        ("add.sat.s32 %r0, %r1, 1;", "the instruction add.sat.s32 is not known"),
        ("add.rp.f32 %r0, %r1, %r1;", "the instruction add.rp.f32 is not known"),
        ("mov.u32 %r0, %tid.y;", "the operand %tid.y is not known"),
        ("mov.u32 %r2, 1;", "%r2 is not a register"),
        ("bar.sync 1;", "only barrier 0 is known"),
        (".const .u32 table;", "this kind of declaration is not known"),
    ],
)
def test_what_is_not_known_is_refused(statement, text):
    with pytest.raises(UnknownPtxError, match=re.escape(f"{text}, in `{statement}`")):
        ptx.translate(f".visible .entry f()\n{{\n.reg .b32 %r<2>;\n{statement}\n}}")


@pytest.mark.parametrize(
    ("file", "op", "right", "wrong"),
    [
        # The second and third register of the first product's left operand.
        ("matmul_sm80", "matmul", r"(mma\..*?\}, \{%r\d+), (%r\d+), (%r\d+)", r"\1, \3, \2"),
        ("matmul_sm80", "matmul", r"wait_group 1;", "wait_group 2;"),
        # The two registers of its right operand.
        ("attention_sm80", "attention", r"(mma\..*?), \{(%r\d+), (%r\d+)\}", r"\1, {\3, \2}"),
    ],
    ids=["swapped left fragment", "short wait", "swapped right fragment"],
)
def test_a_change_to_one_instruction_fails_the_table(file, op, right, wrong):
    shared, first_kernel, *_ = re.split(
        r"(?=\.visible \.entry)", (SHIPPED / f"{file}.ptx").read_text()
    )
    changed = re.sub(right, wrong, first_kernel, count=1)
    assert changed != first_kernel
    env = standin.running_machine(first=[standin.kernel_library(shared + changed)])
    result = command("doctor", "--device=cuda", "--quick", f"--op={op}", env=env, status=1)
    assert re.search(rf"{op} .*float16.*: element \d+ is", result.stdout)


@pytest.mark.peers
@pytest.mark.parametrize(
    ("dtype", "b_order"), [("fp16", "rows"), ("bf16", "columns"), ("i8", "columns")]
)
def test_tritons_matmul_gives_the_right_product(dtype, b_order, tmp_path):
    """Triton's use of the tensor-core instructions is independent of our reading of them."""
    script = [sys.executable, HELPERS / "triton_matmul.py"]
    module = run(*script, "compile", dtype, b_order, env={"TRITON_CACHE_DIR": tmp_path}).stdout
    for used in [
        f"mma.sync.aligned.m16n8k{32 if dtype == 'i8' else 16}",
        "ldmatrix.sync.aligned.m8n8.x4.shared",
        "cp.async.cg",
    ]:
        assert used in module
    assert ("x4.trans" in module) == (b_order == "rows")
    env = standin.machine(STANDIN_KERNELS=standin.kernel_library(module))
    assert run(*script, "run", dtype, b_order, env=env, input=module).stdout == "equal\n"


@pytest.mark.peers
def test_dp4a_computes_the_sum_that_nvidias_compiler_turns_into_it(tmp_path):
    (tmp_path / "dot.cu").write_text("""
        extern "C" __global__ void dot(int* sums, const uchar4* a, const char4* b) {
          const uchar4 x = a[threadIdx.x];
          const char4 y = b[threadIdx.x];
          sums[threadIdx.x] += x.x * y.x + x.y * y.y + x.z * y.z + x.w * y.w;
        }
    """)
    nvcc = Path(sys.prefix, "cuda-tools/nvidia/cu13/bin/nvcc")
    run(nvcc, "-arch=sm_80", "-ptx", "dot.cu", cwd=tmp_path)
    module = (tmp_path / "dot.ptx").read_text()
    assert "dp4a." in module and "mad.lo" not in module
    code = """
        import sys, framework, numpy as np
        a, b = np.random.default_rng(0).integers(0, 256, (2, 256, 4), "u1")
        a[0], b[0], sums = 255, 128, np.arange(256, dtype="i4")
        expected = sums + (a.astype(int) * b.view("i1")).sum(1)
        framework.launch(sys.argv[1], "dot", 256, [x.ctypes.data for x in (sums, a, b)])
        print((sums == expected).all())
    """
    env = standin.machine(STANDIN_KERNELS=standin.kernel_library(module), PYTHONPATH=HELPERS)
    assert python(code, module, env=env) == "True"


@pytest.mark.peers
@pytest.mark.parametrize("file", ["unary", "top_k", "matmul_sm80"])
def test_a_kernel_assembles_without_the_others_of_its_file(file, tmp_path):
    shared, *kernels = re.split(r"(?=\.visible \.entry)", (SHIPPED / f"{file}.ptx").read_text())
    (tmp_path / "one.ptx").write_text(shared + kernels[2])
    ptxas = Path(sys.prefix, "cuda-tools/nvidia/cu13/bin/ptxas")
    log = run(ptxas, "-v", "--gpu-name=sm_90", "one.ptx", cwd=tmp_path).stderr
    assert log.count("Compiling entry function") == 1
