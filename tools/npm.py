"""Writes the npm package's tarball: `python -m tools.npm [FOLDER]`."""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import tsuba

ROOT = Path(__file__).parents[1]
_NOT_SHIPPED = shutil.ignore_patterns("__pycache__", "node_modules", "generated", ".tsuba")
_TIME = 499162500
"""What npm itself gives each file."""


def build(folder: Path) -> Path:
    with tempfile.TemporaryDirectory(prefix="tsuba-npm-") as temporary:
        package = Path(temporary)
        shutil.copytree(ROOT / "tsuba", package / "python/tsuba", ignore=_NOT_SHIPPED)
        template = shutil.copytree(
            ROOT / "workspace-template", package / "python/workspace-template", ignore=_NOT_SHIPPED
        )
        # npm would rename this file as it unpacks it.
        (template / ".gitignore").rename(template / "gitignore")
        for path in (ROOT / "npm/start.py", ROOT / "constraints.txt"):
            shutil.copy(path, package / "python")
        shutil.copy(ROOT / "docs/npm.md", package / "README.md")
        manifest = json.loads((ROOT / "npm/package.json").read_text("utf-8"))
        manifest = {"name": manifest["name"], "version": tsuba.__version__} | manifest
        (package / "package.json").write_text(json.dumps(manifest, indent=2) + "\n", "utf-8")
        subprocess.run(["node", ROOT / "npm/build.mjs", package], check=True)
        return _pack(package, folder / f"tsuba-{tsuba.__version__}.tgz")


def _pack(package: Path, tarball: Path) -> Path:
    tarball.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(tarball, "w:gz", compresslevel=6) as archive:
        for path in sorted(path for path in package.rglob("*") if path.is_file()):
            member = tarfile.TarInfo(f"package/{path.relative_to(package).as_posix()}")
            member.size, member.mtime = path.stat().st_size, _TIME
            member.mode = 0o755 if member.name == "package/dist/cli.js" else 0o644
            with open(path, "rb") as file:
                archive.addfile(member, file)
    return tarball


if __name__ == "__main__":
    print(build(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "build/npm"))
