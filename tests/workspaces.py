"""Writes small workspaces, and runs the command on them."""

import json
import os
import subprocess
import sys
from importlib import metadata

NVRTC = metadata.version("nvidia-cuda-nvrtc")

IMPORTS = """\
import type { const_ptr, f32, global_ptr, u32 } from "@tsuba/gpu/types.js";
import { kernel, localArray, sharedArray, syncthreads, threadIdxX, unroll } from "@tsuba/gpu/lang.js";
"""
TWICE = "if (threadIdxX() === 0) out[0] = out[1] * 2;"


def kernel(body=TWICE, name="twice", export=None, params="out: global_ptr<f32>", spec="", block=32):
    return (
        f"export const {export or name} = "
        f"kernel({{ name: {json.dumps(name)}, block: [{block}, 1, 1], {spec} }} as const,\n"
        f"  ({params}): void => {{\n{body}\n}});\n"
    )


def write_package(root, source=None, name="app", files=None):
    package = root / "packages" / name
    config = json.dumps({"schema": 1, "name": name})
    for path, text in {"tsuba.json": config, "src/main.ts": IMPORTS + (source or kernel()), **(files or {})}.items():
        (package / path).parent.mkdir(parents=True, exist_ok=True)
        (package / path).write_text(text, encoding="utf-8")
    return package


def write_workspace(root, source=None, files=None, **cuda):
    """Gives its one package. A setting of None is left out."""
    settings = {key: value for key, value in {"sm": 80, "nvrtc": NVRTC, **cuda}.items() if value is not None}
    root.mkdir(parents=True, exist_ok=True)
    (root / "tsuba.workspace.json").write_text(json.dumps({"schema": 1, "gpu": {"cuda": settings}}))
    return write_package(root, source, files=files)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def command(*arguments):
    return [sys.executable, "-m", "tsuba", *map(str, arguments)]


def tsuba(*arguments, status=0, env=None, timeout=120, **options):
    env = {**os.environ, **(env or {})}
    done = subprocess.run(command(*arguments), env=env, capture_output=True, text=True, timeout=timeout, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done
