"""Environments in which `vulkan:0` is one of the software drivers that .ci/run installs."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
import standin
from support import ROOT

# A conda-forge environment with mesa-lavapipe and vulkan-validation-layers.
CONDA = Path(os.environ.get("ANYDEVICE_VULKAN", Path(sys.prefix) / "vulkan"))
DEBIAN = Path("/usr/share/vulkan/icd.d")
DRIVERS = {
    "lavapipe": (CONDA / "share/vulkan/icd.d/lvp_icd.x86_64.json", "ANYDEVICE_VULKAN"),
    "old lavapipe": (DEBIAN / "lvp_icd.x86_64.json", "Debian's mesa-vulkan-drivers"),
    "radv": (DEBIAN / "radeon_icd.x86_64.json", "Debian's mesa-vulkan-drivers"),
    "swiftshader": (Path("/usr/lib/chromium/vk_swiftshader_icd.json"), "Debian's chromium-common"),
}


def declared_shaders():
    """The name of each `Shader` of the wgpu back end."""
    code = "".join(path.read_text() for path in ROOT.glob("cpp/backend/wgpu/*.[hc]*"))
    return set(re.findall(r'constexpr Shader k\w+\{\s*"(\w+)"', code))


def manifest(name):
    path, source = DRIVERS[name]
    if not path.exists():
        pytest.skip(f"needs {name}, from {source}; see .ci/run")
    return path


def with_manifests(*paths, **variables):
    listed = os.pathsep.join(map(str, paths))
    own = {"VK_DRIVER_FILES": listed, "VK_ICD_FILENAMES": listed, "ANYDEVICE_GPU_LIMITS": None}
    # Otherwise Mesa looks for a display, and says so when there is none.
    standin.BUILDS.mkdir(parents=True, exist_ok=True)
    own |= {"XDG_RUNTIME_DIR": standin.BUILDS, "NODEVICE_SELECT": 1}
    # conda-forge's libraries need its libstdc++, but Python may load the system's older one first.
    if (library := CONDA / "lib/libstdc++.so.6").exists():
        own["LD_PRELOAD"] = library
    return own | variables


def machine(name="lavapipe", **variables):
    # Optimising the shaders would take lavapipe far longer than running them.
    return with_manifests(manifest(name), **{"GALLIVM_PERF": "nopt"} | variables)


def validated(**variables):
    """lavapipe under the validation layer, which prints each message to standard output."""
    layer = {
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_LAYER_PATH": CONDA / "share/vulkan/explicit_layer.d",
        "LD_LIBRARY_PATH": CONDA / "lib",
        "VK_LAYER_VALIDATE_SYNC": 1,
        "VK_LAYER_SYNCVAL_SHADER_ACCESSES_HEURISTIC": 1,
        # naga gives every array a stride, which Vulkan forbids outside buffers. No WGSL with
        # workgroup memory can avoid that, and wgpu hides the message too (gfx-rs/wgpu#7696).
        "VK_LAYER_MESSAGE_ID_FILTER": "VUID-StandaloneSpirv-None-10684",
    }
    return machine(**layer | variables)


def disguised(folder, *cards, portability=False):
    """Drivers of the stand-in's vulkan.cpp, which show lavapipe as a GPU. Each of `cards` has the
    values of that file's macros for one driver, as in `{"bus": 2}`. The default is one card."""
    description = json.loads(manifest("lavapipe").read_text())
    env = {"STANDIN_VULKAN": description["ICD"]["library_path"]}
    manifests = []
    for number, card in enumerate(cards or [{}]):
        flags = [f"-DSTANDIN_{name.upper()}={value}" for name, value in card.items()]
        library = standin.build("libdisguise.so", ["vulkan.cpp"], ["-ldl", *flags])
        copy = shutil.copy(library / "libdisguise.so", folder / f"libdisguise{number}.so")
        description["ICD"] |= {"library_path": str(copy), "is_portability_driver": portability}
        manifests.append(folder / f"driver{number}.json")
        manifests[-1].write_text(json.dumps(description))
    env |= {"DISGUISE": folder / "libdisguise0.so", "STANDIN_PORTABILITY": portability or None}
    return with_manifests(*manifests, **dict.fromkeys(standin.MASKS), **env)
