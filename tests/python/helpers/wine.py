"""A Windows machine, made of wine, conda-forge's Python and the stand-ins for NVIDIA's driver."""

import re
import shutil
import subprocess
import sys

import standin
from support import conda_environment, run

PROGRAMS = ["wine", "winegcc", "wineserver", "x86_64-w64-mingw32-g++-posix", "xvfb-run"]
PACKAGES = ["colorama", "numpy", "pytest", "pytest-xdist", "safetensors"]

# Rust's standard library needs this function, which wine has had only since 8.14.
RANDOM = """
    unsigned char SystemFunction036(void* bytes, unsigned long size);
    int ProcessPrng(void* bytes, unsigned long long size) { return SystemFunction036(bytes, size); }
"""

# Every argument of the drivers' functions is an integer or a pointer, and none has more than these.
ARGUMENTS = [f"a{position}" for position in range(12)]
FORWARDER = """
    long {name}();
    __attribute__((ms_abi)) long windows_{name}({parameters}) {{ return {name}({arguments}); }}
"""


class Machine:
    def __init__(self, folder):
        self.folder = folder
        self.env = {"WINEPREFIX": folder / "wine", "WINEDEBUG": "-all", "PYTHONPATH": None}
        # NumPy needs functions that wine's own C runtime lacks.
        self.env |= {"WINEDLLOVERRIDES": "ucrtbase=n,b", "LC_ALL": "C.UTF-8"}
        self.system = folder / "wine/drive_c/windows/system32"
        self.programs = folder / "venv/Scripts"
        self.run("wineboot", "--init")
        library = self.system / "bcryptprimitives.dll"
        if not library.exists():
            compiler = ["x86_64-w64-mingw32-gcc-posix", "-shared", "-xc", "-", "-ladvapi32"]
            run(*compiler, "-o", library, input=RANDOM)

    def run(self, *command, env=None, screen=False, **options):
        """wine's Vulkan works only with a screen."""
        wine = ["xvfb-run", "--auto-servernum", "wine"] if screen else ["wine"]
        return run(*wine, *command, env=self.env | (env or {}), stdin=subprocess.PIPE, **options)

    def stop(self):
        run("wineserver", "--kill", env=self.env, status=None)

    def install(self, wheel):
        python = conda_environment("win-64", "python=3.11") / "python.exe"
        self.run(python, "-m", "venv", self.programs.parent)
        download = [sys.executable, "-m", "pip", "download", "--only-binary=:all:"]
        download += ["--platform=win_amd64", "--python-version=3.11"]
        run(*download, "--dest", self.folder / "wheels", wheel, *PACKAGES)
        install = [self.programs / "python.exe", "-m", "pip", "install", "--no-index"]
        self.run(*install, "--find-links=wheels", "anydevice", *PACKAGES, cwd=self.folder)

    def add_nvidia_driver(self):
        self.forward("nvcuda", standin.driver() / "libcuda.so.1", r"cu[A-Z]")
        self.forward("nvml", standin.nvml() / "libnvidia-ml.so.1", "nvml")

    def forward(self, dll, library, prefix):
        """Installs a DLL whose functions call those of a Linux library."""
        names = re.findall(rf" T ({prefix}\w+)", run("nm", "-D", "--defined-only", library).stdout)
        lists = {
            "parameters": "long " + ", long ".join(ARGUMENTS),
            "arguments": ", ".join(ARGUMENTS),
        }
        source, exports = self.folder / f"{dll}.c", self.folder / f"{dll}.spec"
        source.write_text("".join(FORWARDER.format(name=name, **lists) for name in names))
        exports.write_text("".join(f"@ cdecl {name}() windows_{name}\n" for name in names))
        link = ["-shared", source, exports, library, "-o", f"{dll}.dll"]
        run("winegcc", "-m64", *link, cwd=self.folder)
        shutil.move(self.folder / f"{dll}.dll.so", self.system / f"{dll}.dll")
