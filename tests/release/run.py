"""Checks the last commit as a release: what its sdist and wheel hold, how large it is, and that a newcomer can use it.

The wheel is built from the sdist and installed with pip. The git URL is installed with pipx. Each goes into a scratch
home outside the checkout, as `nobody` if you are root. It downloads the dependencies and the model, and takes minutes.

The size is that of `du -sm` on a new virtual environment after `pip install`, with pip's bytecode and whatever `venv`
put there. It leaves out Python itself and the embedding model.
"""

import argparse
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

from first_day import first_day
from user import CheckError, User, require

ROOT = Path(__file__).resolve().parents[2]
LIMIT_MIB = 450
_PACKAGED = {"daemon/dreamd/": "dreamd/", "migrations/": "dreamd/migrations/"}
# The development environment can hide a dependency that is not declared.
_IMPORT_ALL = """
import importlib, pkgutil, dreamd
for module in pkgutil.walk_packages(dreamd.__path__, "dreamd."):
    if not module.name.startswith(("dreamd.__main__", "dreamd.migrations")):
        importlib.import_module(module.name)
"""
_COMPRESS = """
import pathlib, sys
zstd = __import__("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd").zstd
pathlib.Path("packed.jsonl.zst").write_bytes(zstd.compress(b'{"role": "user", "text": "unpacked"}\\n'))
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--python", default=sys.executable, help="for root, one that `nobody` may run")
    parser.add_argument("--out", type=Path, metavar="DIR", help="keep the sdist and the wheel here if all is well")
    args = parser.parse_args()
    python = Path(shutil.which(args.python) or parser.error(f"there is no {args.python}")).resolve()
    if subprocess.check_output(["git", "status", "--porcelain"], cwd=ROOT):
        print("Changes that are not committed are left out.", file=sys.stderr)
    with tempfile.TemporaryDirectory(prefix="release-") as name:
        folder = Path(name)
        clone, tools = prepare(maintainer := User(folder, "maintainer"), python)
        sdist, wheel = build(maintainer, clone, tools)
        size = from_the_wheel(User(folder, "wheel"), python, wheel)
        from_git(User(folder, "git"), tools, clone)
        require(size < LIMIT_MIB, f"the install takes {size} MiB, and must stay under {LIMIT_MIB}")
        if args.out:
            args.out.mkdir(parents=True, exist_ok=True)
            for built in (sdist, wheel):
                shutil.copy(built, args.out)


def prepare(user, python):
    """Returns a clone of the last commit, and the folder of the programs that build and install it."""
    clone, tools = user.home / "dreamd", user.home / "tools"
    try:
        user.run(python, "-m", "venv", tools)
    except PermissionError:
        raise CheckError(f"a user who is not root cannot run {python}; choose another with --python") from None
    user.run(tools / "bin/pip", "install", "build", "pipx")
    # Hard links would pass the checkout's own files to the user.
    subprocess.run(["git", "clone", "-q", "--no-hardlinks", ROOT, clone], check=True)
    user.take(clone)
    return clone, tools / "bin"


def build(user, clone, tools):
    tracked = set(user.run("git", "ls-files", "-z", cwd=clone).split("\0")) - {""}
    user.run(tools / "python", "-m", "build", "--outdir", "dist", clone)
    (sdist,), (wheel,) = user.home.glob("dist/*.tar.gz"), user.home.glob("dist/*.whl")
    with tarfile.open(sdist) as archive:
        require_files(sdist, {name.partition("/")[2] for name in archive.getnames()}, tracked | {"PKG-INFO"})
    wanted = {
        inside + name.removeprefix(source)
        for source, inside in _PACKAGED.items()
        for name in tracked
        if name.startswith(source)
    }
    metadata = "-".join(wheel.name.split("-")[:2]) + ".dist-info"
    wanted |= {f"{metadata}/{name}" for name in ("METADATA", "RECORD", "WHEEL", "entry_points.txt", "licenses/LICENSE")}
    with zipfile.ZipFile(wheel) as archive:
        require_files(wheel, set(archive.namelist()), wanted)
    return sdist, wheel


def require_files(archive, found, wanted):
    require(wanted <= found, f"{archive.name} lacks:", "\n".join(sorted(wanted - found)))
    require(found <= wanted, f"{archive.name} should not hold:", "\n".join(sorted(found - wanted)))
    print(f"{archive.name} holds its {len(found)} files and no others, in {archive.stat().st_size // 1024:,} KiB.")


def from_the_wheel(user, python, wheel):
    """Returns the installed size in MiB."""
    venv = user.home / "venv"
    user.run(python, "-m", "venv", venv)
    seeded = [f"--exclude={path}" for path in venv.glob("lib/python*/site-packages/*")]
    user.run(venv / "bin/pip", "install", wheel)

    def size(*options):
        return int(user.run("du", "-sm", *options, venv).split()[0])

    whole, no_bytecode = size(), "--exclude=__pycache__"
    print(f"Installed with {user.run(python, '--version').strip()}, it takes {whole} MiB; the limit is {LIMIT_MIB}.")
    print(
        f"That is {size(*seeded)} without pip and setuptools, {size(no_bytecode)} without bytecode, "
        f"and {size(*seeded, no_bytecode)} without both."
    )
    user.run(venv / "bin/pip", "check")
    user.run(venv / "bin/python", "-c", _IMPORT_ALL)
    (user.bin / "dreamd").symlink_to(venv / "bin/dreamd")
    user.run(venv / "bin/python", "-c", _COMPRESS)
    require("unpacked" in user.run("dreamd", "read", "packed.jsonl.zst"), "a compressed transcript is not read")
    first_day(user)
    print("From the wheel, a newcomer's first day works.")
    return whole


def from_git(user, tools, clone):
    user.run(tools / "pipx", "install", f"git+{clone.as_uri()}")
    first_day(user)
    user.run(tools / "pipx", "uninstall", "dreamd")
    print("From the git URL, a newcomer's first day works.")


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    try:
        main()
    except CheckError as error:
        sys.exit(f"error: {error}")
