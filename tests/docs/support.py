"""Runs the manual's shell, Python and TypeScript."""

import json
import os
import shutil
import subprocess
import sys

from tests.docs.pages import HERE, ROOT, filled
from tests.modules.support import NODE_MODULES, install
from tests.workspaces import NVRTC, tsuba

# Nothing is fetched: Tsuba is installed, and so are the npm packages.
_COMMANDS = """
python() { "$PYTHON" "$@"; }
tsuba() { python -m tsuba "$@"; }
pip() { [[ $1 == install ]]; }
npm() { [[ $* == install ]] && ln -s "$NODE_MODULES" node_modules; }
npx() { node_modules/.bin/"$@"; }
"""


def shell(script, cwd, status=0, env=os.environ):
    """Gives standard output and standard error as one. A command that fails before an `&&` fails the script too."""
    lines = "\n".join(f"{{ {line}\n}} || exit" for line in script.splitlines() if line)
    env = {**env, "PYTHON": sys.executable, "NODE_MODULES": str(NODE_MODULES)}
    merged = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(["bash", "-c", _COMMANDS + lines], cwd=cwd, env=env, text=True, timeout=120, **merged)
    assert done.returncode == status, done.stdout
    return done.stdout


def template(root, files=None, backend="cuda", sm=80):
    """The workspace of `tsuba init`, with more files in its package's `src/`. Gives the package."""
    shutil.copytree(ROOT / "workspace-template", root, dirs_exist_ok=True)
    install(root)
    gpu = {"backend": backend, "cuda": {"sm": sm, "nvrtc": NVRTC}}
    (root / "tsuba.workspace.json").write_text(json.dumps({"schema": 1, "gpu": gpu}))
    source = root / "packages/hello/src"
    (source / "kernels.test.ts").unlink()
    for name, text in (files or {}).items():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_text(text, "utf-8")
    return source.parent


def contexts(folder):
    """The files that give the fragments of a page their set-up and their assertions."""
    return {path.name: filled(path) for path in sorted((HERE / folder).glob("*.ts"))}


def run_each(package, names, device="cpu", env=None):
    """Runs these modules of the package in one process, checked. Gives the lines that each prints, and its error."""
    main = "const show = (error: any) => console.log(`error[${error.code}]`, error.stack);\n"
    main += "".join(f'console.log("=== {name}");\nawait import("./{name}").catch(show);\n' for name in names)
    (package / "src/main.ts").write_text(main)
    output = tsuba("run", "--device", device, "--checked", cwd=package, env=env).stdout
    parts = [part.splitlines() for part in output.split("=== ")[1:]]
    return {name: lines for name, *lines in parts}
