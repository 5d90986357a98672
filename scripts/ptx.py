"""Generate the PTX of the CUDA kernels, or check it. Needs no GPU and no CUDA toolkit."""

import argparse
import ctypes
import re
import subprocess
import sys
import zlib
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# PTX from this compiler loads on drivers from CUDA 12.1.
OPTIONS = ["--std=c++17", "--device-as-default-execution-space"]
# Each target, with a processor's shared memory.
SHARED_KIB = {75: 64, 80: 164, 90: 228, 120: 100}
# The threads of a product's or a decoding kernel's block, and how many must be resident at once.
RESIDENT = {
    "(tiled|dots|linears)_(?!f64)": (256, 2),
    "experts_": (256, 4),
    "quantized_dots_": (256, 2),
    "quantized_tiles_|tensor_|decode_": (128, 2),
}


def oldest_target(file: Path) -> int:
    return 80 if file.stem.endswith("_sm80") else 75


def kernels_last(ptx: str) -> str:
    """Moves functions before the kernels, and drops unused constants. The back end can then
    load one kernel, as the text before the first and its own."""
    constant = r"(?m)^\.global \.align \d+ \.\w+ (\w+)(?: = \S+)?;\n"
    ptx = re.sub(constant, lambda line: line[0] if ptx.count(line[1]) > 1 else "", ptx)
    pieces = re.split(r"(?m)^(?=\.visible \.entry |\.func )", ptx)
    return "".join(sorted(pieces, key=lambda piece: piece.startswith(".visible .entry ")))


def stamp(folder: Path) -> str:
    """The line by which anydevice-build knows that a saved PTX file is current."""
    files = sorted(path for path in folder.rglob("*") if path.suffix in (".cu", ".cuh", ".h"))
    return f"// sources {zlib.crc32(''.join(path.read_text() for path in files).encode()):08x}\n"


def compile_ptx(tools: Path, source: Path) -> str:
    libraries = tools / "nvidia/cuda_nvrtc/lib"
    ctypes.CDLL(str(libraries / "libnvrtc-builtins.so.12.1"))
    nvrtc = ctypes.CDLL(str(libraries / "libnvrtc.so.12"))
    program = ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(
        ctypes.byref(program), source.read_bytes(), source.name.encode(), 0, None, None
    )
    # A copy of the kernels elsewhere comes with its own backend/cuda/kernels folder.
    folders = [source.parents[3], ROOT / "cpp", ROOT / "include", source.parent]
    flags = [*OPTIONS, f"--gpu-architecture=compute_{oldest_target(source)}"]
    options = [option.encode() for option in [*flags, *(f"-I{folder}" for folder in folders)]]
    failed = nvrtc.nvrtcCompileProgram(
        program, len(options), (ctypes.c_char_p * len(options))(*options)
    )

    def result(what: str) -> str:
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{what}")(program, text)
        return text.value.decode()

    if (log := result("ProgramLog")) or failed:
        sys.exit(log or f"{source.name}: NVRTC failed with status {failed}")
    lines = (re.sub(r"\s+", " ", line).strip() for line in result("PTX").splitlines())
    code = "".join(f"{line}\n" for line in lines if line and not line.startswith("//"))
    heading = f"// @generated from {source.name} by scripts/ptx; do not edit.\n"
    if source.is_relative_to(ROOT / "examples"):
        heading += stamp(source.parent)
    return heading + kernels_last(code)


def resident_blocks(threads: int, registers: int, shared_bytes: int, capability: int) -> int:
    """How many blocks fit on a processor. Registers are given to a thread by eights."""
    by_registers = 65536 // (threads * -(-registers // 8) * 8)
    # From sm_80, each block also has a kibibyte of the system's.
    by_memory = (SHARED_KIB[capability] << 10) // (shared_bytes + 1024 * (capability >= 80) or 1)
    return min(by_registers, by_memory)


def assembly_faults(tools: Path, ptx: Path, capability: int) -> list[str]:
    target = f"sm_{capability}"
    ptxas = [str(tools / "nvidia/cu13/bin/ptxas"), "--verbose", f"--gpu-name={target}"]
    result = subprocess.run([*ptxas, "-o", "/dev/null", str(ptx)], capture_output=True, text=True)
    spills = re.findall(r"properties for (\S+)\n.*?(\d+) bytes spill stores", result.stderr)
    if result.returncode != 0 or not spills:
        return [f"{ptx.name} does not assemble for {target}: {result.stderr}"]
    faults = [f"{name} spills {size} bytes on {target}" for name, size in spills if size != "0"]
    used = r"(?s)entry function '(\w+)'.*?Used (\d+) registers(?:[^\n]*? (\d+) bytes smem)?"
    for name, registers, shared in re.findall(used, result.stderr):
        for pattern, (threads, wanted) in RESIDENT.items():
            found = resident_blocks(threads, int(registers), int(shared or 0), capability)
            if re.match(pattern, name) and found < wanted:
                faults.append(f"{name} has {found} resident blocks on {target}, not {wanted}")
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", type=Path, help="where scripts/requirements/cuda.txt is installed")
    parser.add_argument("--check", action="store_true", help="fail if stale or too large")
    parser.add_argument("--print", type=Path, metavar="FILE", help="only print one file's PTX")
    arguments = parser.parse_args()
    if arguments.print:
        print(compile_ptx(arguments.tools, arguments.print.resolve()), end="")
        return
    sources = sorted(ROOT.glob("cpp/backend/cuda/kernels/*.cu"))
    outputs = [ROOT / f"cpp/backend/cuda/ptx/{source.stem}.ptx" for source in sources]
    for source in ROOT.glob("examples/*/kernels/*.cu"):
        sources.append(source)
        outputs.append(source.with_suffix(".ptx"))

    faults = []
    # NVRTC numbers calls by one counter for the whole process, so each file gets a new process.
    with ProcessPoolExecutor(max_tasks_per_child=1) as processes:
        texts = list(processes.map(partial(compile_ptx, arguments.tools), sources))
    with ThreadPoolExecutor() as pool:
        for output, text in zip(outputs, texts, strict=True):
            if output.exists() and output.read_text() == text:
                continue
            if arguments.check:
                faults.append(f"{output.name} is stale; run scripts/ptx")
            else:
                output.write_text(text)
        if arguments.check and not faults:
            jobs = [
                (arguments.tools, o, t)
                for o in outputs
                for t in SHARED_KIB
                if t >= oldest_target(o)
            ]
            faults += [
                f for found in pool.map(lambda job: assembly_faults(*job), jobs) for f in found
            ]
    if faults:
        sys.exit("\n".join(faults))
    print(f"{len(outputs)} PTX files, {sum(map(len, texts))} bytes")


if __name__ == "__main__":
    main()
