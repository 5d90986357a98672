"""A matmul in Triton: `compile DTYPE ORDER` prints its PTX, and `run DTYPE ORDER` reads that and
runs it on the stand-in driver. ORDER says whether the rows or the columns of b are contiguous."""

import sys

import numpy as np

M, N, K = 64, 64, 160


def print_ptx(dtype, by_rows):
    global tl
    import triton
    import triton.language as tl
    from triton.backends.compiler import GPUTarget

    @triton.jit
    def matmul(a, b, c, k, SIDE: tl.constexpr, K: tl.constexpr, BY_ROWS: tl.constexpr):
        lines, steps = tl.arange(0, SIDE), tl.arange(0, 32)
        sums = tl.zeros((SIDE, SIDE), c.dtype.element_ty)
        for first in range(0, k, 32):
            left = tl.load(a + lines[:, None] * K + (first + steps)[None, :])
            if BY_ROWS:
                right = tl.load(b + (first + steps)[:, None] * SIDE + lines[None, :])
            else:
                right = tl.load(b + (first + steps)[:, None] + lines[None, :] * K)
            sums = tl.dot(left, right, sums, out_dtype=c.dtype.element_ty)
        tl.store(c + lines[:, None] * SIDE + lines[None, :], sums)

    constants = {"SIDE": M, "K": K, "BY_ROWS": by_rows}
    sums = "*i32" if dtype == "i8" else "*fp32"
    types = {"a": f"*{dtype}", "b": f"*{dtype}", "c": sums, "k": "i32"}
    aligned = {(number,): [["tt.divisibility", 16]] for number in range(len(types))}
    types |= dict.fromkeys(constants, "constexpr")
    source = triton.compiler.ASTSource(matmul, types, constants, aligned)
    kernel = triton.compile(source, GPUTarget("cuda", 80, 32), {"num_warps": 4, "num_stages": 3})
    print(f"// shared {kernel.metadata.shared}\n{kernel.asm['ptx']}")


def run(dtype, by_rows, module):
    from framework import launch

    # Small whole numbers, whose products and sums are exact.
    rng = np.random.default_rng(0)
    most = 128 if dtype == "i8" else 9
    a, b = (rng.integers(-most, most, shape).astype("f4") for shape in [(M, K), (K, N)])
    stored = [np.ascontiguousarray(x) for x in (a, b if by_rows else b.T)]
    if dtype == "bf16":
        stored = [(x.view("u4") >> 16).astype("u2") for x in stored]
    else:
        stored = [x.astype({"fp16": "f2", "i8": "i1"}[dtype]) for x in stored]
    result = np.full((M, N), -1, "i4" if dtype == "i8" else "f4")
    arguments = [*(x.ctypes.data for x in [*stored, result]), K]
    launch(module, "matmul", 128, arguments, shared_bytes=int(module.split()[2]))
    np.testing.assert_array_equal(result, a @ b)
    print("equal")


if __name__ == "__main__":
    action, dtype, order = sys.argv[1:]
    if action == "compile":
        print_ptx(dtype, order == "rows")
    else:
        run(dtype, order == "rows", sys.stdin.read())
