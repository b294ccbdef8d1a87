"""Workspaces and projects that find the repository's npm packages."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
NODE_MODULES = Path(os.environ.get("NODE_MODULES") or ROOT / "node_modules")

# tsc ends before V8's optimiser has paid for itself, and most of what it allocates stays.
SHORT_RUN = ("--no-opt", "--min-semi-space-size=128", "--max-semi-space-size=128", "--single-threaded-gc")

needs_node = pytest.mark.skipif(
    not shutil.which("node") or not (NODE_MODULES / "koffi").is_dir(), reason="needs Node, and `npm install`"
)
needs_tsc = pytest.mark.skipif(not (NODE_MODULES / "typescript").is_dir(), reason="needs `npm install`")


def install(folder, *names):
    """Stands in for `npm install`. With names, nothing else is there."""
    (folder / "node_modules").mkdir(parents=True, exist_ok=True)
    for name in names or os.listdir(NODE_MODULES):
        (folder / "node_modules" / name).symlink_to(NODE_MODULES / name)


def copy_workspace(source, root):
    """A copy with npm's packages, and the template's settings for npm and tsc."""
    shutil.copytree(source, root)
    for name in ("package.json", "tsconfig.json"):
        shutil.copy(ROOT / "workspace-template" / name, root)
    install(root)
    return root


def node(*arguments, status=0, **options):
    done = subprocess.run(["node", *map(str, arguments)], capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def tsc(*arguments, **options):
    return node(*SHORT_RUN, NODE_MODULES / "typescript/bin/tsc", *arguments, **options)


def passed(output):
    """How many tests Node's runner says have passed, when none has failed."""
    assert re.search(r"\b0 failed|fail 0\b", output), output
    return int(re.search(r"(\d+) passed|pass (\d+)", output).expand(r"\1\2"))
