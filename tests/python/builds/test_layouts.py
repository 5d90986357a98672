"""The struct layouts that our Rust asserts, against the C and C++ headers that define them."""

import re
from pathlib import Path

import pytest
from support import CXX, ROOT, run

USE = re.compile(r'assert_layout!\(\w+ = "([\w:]+)", (?:size (\d+), )?\{(.*?)\}\);', re.S)
FIELD = re.compile(r'\w+ = "([\w.]+)" at (\d+),')


def assertions(*files):
    """A C++ assertion for each number in the uses of assert_layout! in these files."""
    lines = []
    for file in files:
        text = (ROOT / file).read_text()
        uses = USE.findall(text)
        assert len(uses) == text.count("assert_layout!(") > 0, file
        for twin, size, body in uses:
            fields = FIELD.findall(body)
            assert len(fields) == body.count(","), twin
            lines += [f"static_assert(sizeof({twin}) == {size});"] if size else []
            lines += [f"static_assert(offsetof({twin}, {name}) == {at});" for name, at in fields]
    return "\n".join(lines)


def compile_with(header, folders, code, status=0):
    options = ["-std=c++17", "-fsyntax-only", "-fno-access-control", *(f"-I{f}" for f in folders)]
    source = f"#include <cstddef>\n#include <{header}>\n{code}"
    return run(*CXX, *options, "-xc++", "-", input=source, status=status)


OURS = [f"src/{name}.rs" for name in ("abi/context", "abi/report", "abi/view", "bridge/node")]
WGPU = "src/backend/wgpu/command.rs"
BODY = "src/abi/definition.rs"
DLPACK = ["src/python/interop/table.rs", "src/tensor/dlpack.rs"]
OUR_HEADERS = "ops/call.h", [ROOT / "cpp", ROOT / "include"]


def test_every_asserted_layout_is_checked_here():
    files = [path for path in ROOT.glob("src/**/*.rs") if "assert_layout!(" in path.read_text()]
    assert sorted(str(path.relative_to(ROOT)) for path in files) == sorted(
        [WGPU, *OURS, BODY, *DLPACK]
    )


def test_our_own_structs_have_one_layout_in_both_languages():
    compile_with(*OUR_HEADERS, '#include "api/services.h"\n' + assertions(*OURS))
    compile_with("backend/wgpu/command.h", OUR_HEADERS[1], assertions(WGPU))
    compile_with("anydevice/body.h", [ROOT / "include"], assertions(BODY))


def test_a_field_in_another_place_is_found():
    code = assertions("src/abi/view.rs").replace("ndim_", "device_")
    assert "static assertion failed" in compile_with(*OUR_HEADERS, code, status=1).stderr


@pytest.mark.peers
def test_the_dlpack_structs_are_those_of_its_header():
    import tvm_ffi

    compile_with(
        "dlpack/dlpack.h", [Path(tvm_ffi.__file__).parent / "include"], assertions(*DLPACK)
    )
