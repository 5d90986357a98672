import itertools
import pickle
import re
import sys
import types
import warnings
from pathlib import Path

import anydevice as ad
import pytest
from support import CXX, ROOT, python, refused, run


def test_a_device_has_one_value_however_it_is_spelt():
    device = ad.Device("cuda:1")
    same = [ad.Device("cuda", 1), ad.Device(("cuda", 1)), ad.Device(ad.DeviceType.CUDA, 1)]
    assert {device, ad.Device(device), *same} == {device}
    assert (device.type, device.type.code, device.index) == ("cuda", 1, 1)
    assert (str(device), repr(device)) == ("cuda:1", "Device('cuda:1')")
    assert ad.Device("cuda") != ad.Device("cuda:0")
    assert ({"cuda:1": 1}[device], device != "cuda", device != 1) == (1, True, True)
    assert pickle.loads(pickle.dumps((device, device.type))) == (device, ad.DeviceType.CUDA)


@pytest.mark.parametrize(
    ("arguments", "builtin", "text"),
    [
        (["cuda:2 cuda:3"], ValueError, "is not a device name"),
        (["cuda:256"], ValueError, "must be 0 to 127"),
        (["cuda", 256], ValueError, "must be 0 to 127"),
        (["cuda", -1], ValueError, "cannot be -1"),
        (["cuda", 2**64], OverflowError, "does not fit"),
        (["cuda:0", 1], ValueError, "has an index already"),
        (["cdua"], ValueError, 'did you mean "cuda"'),
        (["\ud800"], ValueError, "is not a device name"),
        ([0], TypeError, "not int"),
    ],
)
def test_a_bad_device_is_refused(arguments, builtin, text):
    with refused(builtin, text):
        ad.Device(*arguments)


def test_amd_cards_are_cuda_to_a_rocm_build_of_torch(monkeypatch):
    device = type("device", (types.SimpleNamespace,), {"__module__": "torch"})
    stand_in = types.SimpleNamespace(
        version=types.SimpleNamespace(hip="7.0"),
        device=lambda kind, index: device(type=kind, index=index),
    )
    monkeypatch.setitem(sys.modules, "torch", stand_in)
    theirs = ad.Device("hip:1").to_torch()
    assert (theirs.type, theirs.index) == ("cuda", 1)
    assert ad.Device(theirs) == ad.Device("hip:1")


def test_a_plugins_name_for_privateuseone_is_translated(torch):
    code = """
        import anydevice as ad, torch
        torch.utils.rename_privateuse1_backend("npu")
        ours = ad.Device(torch.device("npu:1"))
        print(ours, ours.to_torch(), ours == torch.device("npu:1"))
    """
    assert python(code) == "privateuseone:1 npu:1 True"


def test_importing_loads_no_array_library():
    code = "import sys, anydevice; print({'numpy', 'torch', 'typing'} & set(sys.modules))"
    assert python(code) == "set()"


def test_parsing_agrees_with_torch_except_where_documented(torch):
    names = [*ad.DeviceType, "", "CUDA", "gpu", " cpu", "cpu ", "cu_da", "cuda0", "é"]
    ends = ["", ":", ":0", ":1", ":01", ":127", ":128", ":255", ":256", ":-1", ":+1", ": 1", ":1:2"]

    def parse(parser, text):
        try:
            with warnings.catch_warnings(action="ignore"):
                device = parser(text)
        except (RuntimeError, ValueError):
            return None
        return str(device.type), device.index

    for name, end in itertools.product(names, ends):
        ours, theirs = parse(ad.Device, name + end), parse(torch.device, name + end)
        if end in (":128", ":255", ":256"):
            assert ours is None
        elif name == "metal":
            assert (theirs, ours) == (None, parse(ad.Device, "mps" + end) and ("metal", ours[1]))
        else:
            assert ours == theirs, name + end
    assert ad.Device(torch.device("cuda:1")).to_torch() == torch.device("cuda", 1)


def torch_headers(torch):
    return Path(torch.__file__).parent / "include"


def torch_enum(torch):
    header = (torch_headers(torch) / "torch/headeronly/core/DeviceType.h").read_text()
    body = header.split("enum class DeviceType : int8_t {")[1].split("};")[0]
    return {name: int(number) for name, number in re.findall(r"^\s*(\w+) = (\d+)", body, re.M)}


def test_the_enum_is_the_one_in_torchs_header(torch):
    ours = {member.name: member.code for member in ad.DeviceType}
    assert torch_enum(torch) == {**ours, "COMPILE_TIME_MAX_DEVICE_TYPES": 21}
    rust = re.findall(r'(\w+) = (\d+), "(\w+)";', (ROOT / "src/types/device_type.rs").read_text())
    assert rust == [(member.name, str(member.code), member.value) for member in ad.DeviceType]


@pytest.mark.parametrize("order", [1, -1], ids=["ours first", "torch's first"])
def test_our_header_compiles_beside_torchs(torch, order, tmp_path):
    lines = ["#include <anydevice/device.h>", "#include <c10/core/Device.h>"][::order]
    lines.append("static_assert(sizeof(anydevice::Device) == sizeof(c10::Device));")
    for theirs in torch_enum(torch):
        ours = theirs.replace("COMPILE_TIME_MAX_DEVICE_TYPES", "CompileTimeMaxDeviceTypes")
        lines.append(f"static_assert(anydevice::k{ours} == c10::DeviceType::{theirs});")
    source = tmp_path / "both.cpp"
    source.write_text("\n".join(lines))
    run(
        *CXX,
        "-std=c++20",
        "-fsyntax-only",
        "-I",
        ROOT / "include",
        "-I",
        torch_headers(torch),
        source,
    )
