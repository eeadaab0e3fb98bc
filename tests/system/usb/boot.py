"""Boots Debian's kernel in QEMU with a loopback USB controller, and runs checks.py inside it.

With `--systemd` it boots this machine's systemd there, and runs units.py.
The guest has no network. It sees this machine's files read-only, and so runs this checkout's own code.
"""

import compileall
import platform
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
WORK = ROOT / "build" / "usb"
LIMIT_S = 2400
MODULES = (
    "virtio_pci",
    "9pnet_virtio",
    "9p",
    "dummy_hcd",
    "libcomposite",
    "usb_f_acm",
    "usb_f_fs",
    "cdc_acm",
    "vivid",
    "overlay",
)

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir -p /proc /host
mount -t proc proc /proc
for module in {modules}; do insmod /modules/$module; done
mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host
"""
BARE = """mount -t proc proc /host/proc
mount -t sysfs sys /host/sys
mount -t configfs config /host/sys/kernel/config
mount -t devtmpfs dev /host/dev
mkdir /host/dev/pts /host/dev/shm
mount -t devpts pts /host/dev/pts
mount -t tmpfs shm /host/dev/shm
mount -t tmpfs run /host/run
mkdir -p /host/run/udev/rules.d
cp /host/{root}/firmware/deploy/70-flimcart-host.rules /host/run/udev/rules.d/
export PATH=/usr/sbin:/usr/bin:/sbin:/bin TMPDIR=/dev/shm
export SYSTEMD_IGNORE_CHROOT=1 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 OPENBLAS_NUM_THREADS=1
# Without udevd, libusb never hears of a replug.
/bin/chroot /host /lib/systemd/systemd-udevd --daemon
/bin/chroot /host {command}
echo "checks exited with $?"
/bin/poweroff -f
"""
# What the guest writes stays in its memory. None of this machine's own services start there.
SYSTEMD = """mkdir /changes /guest
mount -t tmpfs changes /changes
mkdir /changes/files /changes/work
mount -t overlay -o lowerdir=/host,upperdir=/changes/files,workdir=/changes/work guest /guest
rm -rf /guest/etc/systemd/system /guest/etc/fstab /guest/.dockerenv
mkdir /guest/etc/systemd/system
for unit in ldconfig systemd-hwdb-update systemd-firstboot systemd-tmpfiles-setup; do
  ln -s /dev/null /guest/etc/systemd/system/$unit.service
done
cat > /guest/checks <<'END'
{command}
echo "checks exited with $?"
systemctl poweroff -ff
END
cat > /guest/etc/systemd/system/checks.service <<'END'
[Service]
Environment=PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 OPENBLAS_NUM_THREADS=1
ExecStart=/bin/sh /checks
StandardOutput=tty
END
exec switch_root /guest /lib/systemd/systemd --unit=checks.service
"""


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def unpack_debian():
    folder = WORK / "debian"
    if not (folder / "unpacked").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        kernel = re.search(
            r"Depends: (linux-image-\S+)", output("apt-cache", "depends", "linux-image-amd64")
        )[1]
        output(
            "apt-get",
            "download",
            "-qq",
            "-o",
            "APT::Sandbox::User=root",
            kernel,
            "busybox-static",
            cwd=folder,
        )
        for package in folder.glob("*.deb"):
            output("dpkg-deb", "--extract", package, folder)
            package.unlink()
        if not (folder / "lib").exists():
            (folder / "lib").symlink_to("usr/lib")
        output("depmod", "--basedir", folder, kernel.removeprefix("linux-image-"))
        (folder / "unpacked").touch()
    return folder


def build_initramfs(debian, release):
    folder = WORK / "initramfs"
    shutil.rmtree(folder, ignore_errors=True)
    for name in ("bin", "modules"):
        (folder / name).mkdir(parents=True)
    shutil.copy(next(debian.glob("**/bin/busybox")), folder / "bin")
    plan = output(
        "modprobe", "-d", debian, "-S", release, "--show-depends", "--ignore-install", "-a", *MODULES
    )
    modules = [Path(path) for path in dict.fromkeys(re.findall(r"^insmod (.+\.ko\S*)", plan, re.MULTILINE))]
    for module in modules:
        shutil.copy(module, folder / "modules")
    under_systemd = "--systemd" in sys.argv
    options = [each for each in sys.argv[1:] if each != "--systemd"]
    checks = [
        "--noconftest",
        "-p",
        "no:cacheprovider",
        "-v",
        "--tb=short",
        "--color=no",
        ROOT / "tests/system/usb" / ("units.py" if under_systemd else "checks.py"),
    ]
    command = shlex.join(map(str, [sys.executable, "-m", "pytest", *checks, *options]))
    names = " ".join(module.name for module in modules)
    init = INIT + (SYSTEMD if under_systemd else BARE)
    (folder / "init").write_text(init.format(modules=names, root=shlex.quote(str(ROOT)), command=command))
    (folder / "init").chmod(0o755)
    files = "\n".join(str(path.relative_to(folder)) for path in sorted(folder.rglob("*")))
    output("cpio", "--quiet", "-o", "-H", "newc", "-O", WORK / "initramfs.cpio", cwd=folder, input=files)
    return WORK / "initramfs.cpio"


def main():
    if platform.machine() != "x86_64":
        sys.exit("make test-usb needs an x86-64 Debian machine")
    if not all(map(shutil.which, ("qemu-system-x86_64", "modprobe", "cpio", "udevadm", "apt-get"))):
        sys.exit("make test-usb needs: apt-get install qemu-system-x86 kmod cpio udev libusb-1.0-0")
    for packages in ("cext", "models", "host_sdk", "firmware", "tools"):
        compileall.compile_dir(ROOT / packages, quiet=2)  # the guest cannot keep what it compiles
    debian = unpack_debian()
    kernel = next(debian.glob("boot/vmlinuz-*"))
    initramfs = build_initramfs(debian, kernel.name.removeprefix("vmlinuz-"))
    command = [
        *(
            "timeout",
            "--foreground",
            str(LIMIT_S),
            "qemu-system-x86_64",
            "-accel",
            "tcg",
            "-cpu",
            "Nehalem",
            "-m",
            "2048",
        ),
        # The guest's clock counts instructions, so load on this machine cannot trip the safety time-outs.
        *("-icount", "shift=0"),
        *("-nic", "none", "-display", "none", "-monitor", "none", "-serial", "stdio", "-no-reboot"),
        *("-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"),
        *("-kernel", kernel, "-initrd", initramfs, "-append", "console=ttyS0 quiet panic=-1 mitigations=off"),
    ]
    passed = False
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, errors="replace"
    ) as guest:
        for line in guest.stdout:
            print(line.rstrip(), flush=True)
            passed |= line.strip() == "checks exited with 0"
    sys.exit(0 if passed else "the USB checks failed")


if __name__ == "__main__":
    main()
