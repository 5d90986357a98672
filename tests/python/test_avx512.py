"""The AVX-512 kernels, run in Bochs because QEMU does not emulate them."""

import platform
import re
import shutil
from pathlib import Path

import pytest
from support import run, rust_binary

PACKAGES = "bochs bochs-term bochsbios vgabios isolinux syslinux-common xorriso busybox-static"
TOOLS = ["apt-get", "bochs", "busybox", "xorriso"]
LOADER = ["/usr/lib/ISOLINUX/isolinux.bin", "/usr/lib/syslinux/modules/bios/ldlinux.c32"]
DISPLAY = "/usr/lib/x86_64-linux-gnu/bochs/plugins/libbx_term_gui.so"

# The pause lets the serial port drain.
INIT = """#!/busybox sh
/busybox mount -t proc proc /proc
/anydevice doctor --device cpu --quick
/busybox sleep 1
/busybox poweroff -f
"""

# Linux rejects the size that Bochs 2.7 reports for compacted register state, and turns AVX off.
BOOT = "default linux initrd=initrd console=ttyS0,115200 quiet clearcpuid=xsaves,xsavec\n"

BOCHSRC = """cpu: model=corei7_skylake_x, ips=50000000, reset_on_triple_fault=0
memory: guest=1024, host=1024
ata0-master: type=cdrom, path=disc.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=serial
display_library: term
sound: driver=dummy
speaker: enabled=0
panic: action=fatal
"""


def download_linux(folder):
    """Debian's kernel image. It is only unpacked: installing it would change how the host boots."""
    depends = run("apt-cache", "depends", "linux-image-cloud-amd64", status=None).stdout
    package = re.search(r"linux-image-\d\S+", depends)
    if not package:
        pytest.skip("needs apt to list Debian's linux-image-cloud-amd64; try apt-get update")
    run("apt-get", "download", package[0], cwd=folder)
    run("dpkg", "--extract", next(folder.glob("*.deb")), folder / "linux")
    return next(folder.glob("linux/boot/vmlinuz-*"))


def pack_initramfs(root, archive):
    (root / "proc").mkdir(parents=True)
    for name, program in ("anydevice", rust_binary()), ("busybox", shutil.which("busybox")):
        shutil.copy(program, root / name)
        for library in re.findall(r"(/\S+) \(0x", run("ldd", program, status=None).stdout):
            run("cp", "--dereference", "--parents", library, root)
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    names = run("find", ".", cwd=root).stdout
    run("busybox", "cpio", "-o", "-H", "newc", "-F", archive, input=names, cwd=root)


@pytest.mark.slow
def test_op_table_passes_on_an_emulated_avx512_cpu(tmp_path):
    found = [*map(shutil.which, TOOLS), *(Path(file).exists() for file in [*LOADER, DISPLAY])]
    if platform.machine() != "x86_64" or not all(found):
        pytest.skip(f"needs x86-64 Debian with {PACKAGES}")

    disc = tmp_path / "disc"
    disc.mkdir()
    shutil.copy(download_linux(tmp_path), disc / "linux")
    pack_initramfs(tmp_path / "root", disc / "initrd")
    run("cp", *LOADER, disc)
    (disc / "isolinux.cfg").write_text(BOOT)
    bootable = ["-b", "isolinux.bin", "-no-emul-boot", "-boot-load-size", "4", "-boot-info-table"]
    run("xorriso", "-as", "mkisofs", *bootable, "-o", tmp_path / "disc.iso", disc)

    (tmp_path / "bochsrc").write_text(BOCHSRC)
    # Debian's Bochs starts in its debugger, and exits with 1 even after a clean power-off.
    options = {"input": "continue\nquit\n", "status": None, "env": {"TERM": "vt100"}}
    bochs = run("bochs", "-f", "bochsrc", cwd=tmp_path, timeout=900, **options)
    assert "soft power off" in bochs.stderr, bochs.stderr[-3000:]
    output = (tmp_path / "serial").read_text(errors="replace")
    assert "on cpu: avx512" in output, output
    assert re.search(r"^\d{4,} passed, 0 failed$", output, re.M), output
