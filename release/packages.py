"""Makes wheels and npm packages from the archives of `.ci/archive`. It compiles nothing, and runs no binary.

    python3 release/packages.py --out DIR ARCHIVE...

Give all platforms at once: the root npm package depends on those that are given. It needs requirements.txt.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerNeedSection

HERE = Path(__file__).resolve().parent
MANIFEST = tomllib.loads((HERE.parent / "crates/sprag/Cargo.toml").read_text())
SUMMARY = MANIFEST["package"]["description"]
# On PyPI, `sprag` is another project.
WHEEL_NAME = "sprag-cli"
LICENCE_FILES = ("LICENSE", "NOTICES")
ARCHIVE_NAME = re.compile(
    r"sprag-(?P<version>\d+\.\d+\.\d+(-(alpha|beta|rc)\.\d+)?)-(?P<machine>x86_64|aarch64)-"
    r"(?P<system>apple-darwin|unknown-linux-gnu)(?P<static>-static)?\.tar\.gz"
)
# The release workflow builds with this MACOSX_DEPLOYMENT_TARGET.
OLDEST_MACOS = "11_0"
# The oldest that has a manylinux tag on both processors.
OLDEST_GLIBC = (2, 17)


@dataclass(frozen=True)
class Build:
    """An unpacked archive."""

    folder: Path
    version: str
    machine: str
    is_linux: bool
    is_static: bool


def unpack(archive: Path, scratch: Path) -> Build:
    name = ARCHIVE_NAME.fullmatch(archive.name)
    if not name:
        sys.exit(f"error: {archive.name} is not named like a plain or a static archive of .ci/archive")
    subprocess.run(["tar", "-xzf", archive, "-C", scratch], check=True)
    folder = scratch / archive.name.removesuffix(".tar.gz")
    return Build(folder, name["version"], name["machine"], "linux" in name["system"], bool(name["static"]))


def needed_glibc(binary: Path) -> tuple[int, ...] | None:
    """The newest version of glibc that its symbols name, or None if it is static."""
    with binary.open("rb") as file:
        section = ELFFile(file).get_section_by_name(".gnu.version_r")
        if not isinstance(section, GNUVerNeedSection):
            return None
        names = [version.name for _, versions in section.iter_versions() for version in versions]
    matches = (re.match(r"GLIBC_(\d+)\.(\d+)", name) for name in names)
    return max([OLDEST_GLIBC, *((int(it[1]), int(it[2])) for it in matches if it)])


def platform_tags(build: Build) -> list[str]:
    if not build.is_linux:
        return [f"macosx_{OLDEST_MACOS}_{build.machine.replace('aarch64', 'arm64')}"]
    glibc = needed_glibc(build.folder / "sprag")
    if build.is_static != (glibc is None):
        sys.exit(f"error: the binary of {build.folder.name} is {'not ' if glibc else ''}static")
    # Installers prefer the newest tag that fits, so they take the static wheel only where the other cannot run.
    major, minor = glibc or OLDEST_GLIBC
    manylinux = f"manylinux_{major}_{minor}_{build.machine}"
    return [manylinux, f"musllinux_1_1_{build.machine}"] if build.is_static else [manylinux]


def copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


def make_wheel(build: Build, tags: list[str], out: Path) -> None:
    """The binary is the wheel's script, so no Python runs when it starts."""
    version = build.version.replace("-alpha.", "a").replace("-beta.", "b").replace("-rc.", "rc")
    stem = f"{WHEEL_NAME.replace('-', '_')}-{version}"
    root = build.folder / "wheel"
    data, info = root / f"{stem}.data", root / f"{stem}.dist-info"
    copy(build.folder / "sprag", data / "scripts/sprag")
    shutil.copytree(build.folder / "man", data / "data/share/man/man1")
    for name in LICENCE_FILES:
        copy(build.folder / name, info / "licenses" / name)
    metadata = [
        "Metadata-Version: 2.4",
        f"Name: {WHEEL_NAME}",
        f"Version: {version}",
        f"Summary: {SUMMARY}",
        "License: MIT. NOTICES has the terms of the libraries in the binary.",
        *(f"License-File: {name}" for name in LICENCE_FILES),
        "Description-Content-Type: text/markdown",
        "",
        (build.folder / "README.md").read_text("utf-8"),
    ]
    (info / "METADATA").write_text("\n".join(metadata), "utf-8")
    wheel = ["Wheel-Version: 1.0", "Generator: sprag", "Root-Is-Purelib: false", *(f"Tag: py3-none-{t}" for t in tags)]
    (info / "WHEEL").write_text("\n".join(wheel) + "\n")
    subprocess.run([sys.executable, "-m", "wheel", "pack", "--dest-dir", out, root], check=True)


def npm_pack(root: Path, version: str, fields: dict[str, object], out: Path) -> None:
    """Not `npm pack`, which takes several times as long to compress a binary."""
    manifest = {**fields, "version": version, "description": SUMMARY, "license": "MIT"}
    (root / "package/package.json").write_text(json.dumps(manifest, indent=2) + "\n")
    subprocess.run(["tar", "-czf", out / f"{fields['name']}-{version}.tgz", "-C", root, "package"], check=True)


def make_platform_package(build: Build, out: Path) -> str:
    """Returns its name, by which launcher.sh finds it."""
    system, cpu = "linux" if build.is_linux else "darwin", "x64" if build.machine == "x86_64" else "arm64"
    name = f"sprag-{system}-{cpu}{'-static' if build.is_static else ''}"
    root = build.folder / "npm"
    copy(build.folder / "sprag", root / "package/bin/sprag")
    for file in LICENCE_FILES:
        copy(build.folder / file, root / "package" / file)
    libc = {"libc": ["musl" if build.is_static else "glibc"]} if build.is_linux else {}
    npm_pack(root, build.version, {"name": name, "os": [system], "cpu": [cpu], **libc}, out)
    return name


def make_root_package(build: Build, platforms: list[str], out: Path) -> None:
    root = build.folder / "npm-root"
    copy(HERE / "launcher.sh", root / "package/bin/sprag")
    for file in ("LICENSE", "README.md"):
        copy(build.folder / file, root / "package" / file)
    fields: dict[str, object] = {
        "name": "sprag",
        "bin": {"sprag": "bin/sprag"},
        "os": ["darwin", "linux"],
        "optionalDependencies": dict.fromkeys(sorted(platforms), build.version),
    }
    npm_pack(root, build.version, fields, out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("archives", type=Path, nargs="+")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        builds = [unpack(archive, Path(scratch)) for archive in args.archives]
        if len({build.version for build in builds}) > 1:
            sys.exit("error: the archives are of different versions")
        for build in builds:
            make_wheel(build, platform_tags(build), args.out)
        make_root_package(builds[0], [make_platform_package(build, args.out) for build in builds], args.out)


if __name__ == "__main__":
    main()
