"""A project outside the checkout, with the tarball installed in it as a user would."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.docs.pages import ROOT, block, filled

APP = Path(__file__).with_name("app")
LIBRARY = ROOT / "examples/npm/tsuba-filters"
RESULTS = {
    "blurred": [0, 4, 8, 4],
    "smoothed": [1, 4, 6, 4],
    "amplified": [0, 0, 48, 0],
    "twice": [0, 0, 144, 0],
    "added": [8, 8, 24, 8],
    "sharpened": [0, -16, 48, -16],
}
"""What `app/src/results.ts` gives."""


def variables(**more):
    """Nothing leads to the checkout. The package gets this Python, without its environment."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "TSUBA_", "NODE_"))}
    quiet = {"npm_config_audit": "false", "npm_config_fund": "false", "npm_config_update_notifier": "false"}
    return kept | quiet | {"TSUBA_PYTHON": os.path.realpath(sys.executable), "NO_COLOR": "1"} | more


def run(folder, *command, status=0, **more):
    """A program in the project's node_modules/.bin is found, as npx would find it."""
    env = variables(**more)
    env["PATH"] = f"{folder}/node_modules/.bin:{env['PATH']}"
    done = subprocess.run(
        list(map(str, command)),
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def make_project(folder):
    """Follows the manual. Gives what its commands printed."""
    shutil.copytree(APP, folder)
    for path in folder.glob("src/*.ts"):
        path.write_text(filled(path))
    subprocess.run([sys.executable, "-m", "tools.npm", folder], cwd=ROOT, check=True, capture_output=True)
    shutil.copytree(LIBRARY, folder / "vendor/tsuba-filters")
    manifest = folder / "package.json"
    library = '"dependencies": { "tsuba-filters": "file:vendor/tsuba-filters" },\n  "devDependencies"'
    manifest.write_text(manifest.read_text().replace('"devDependencies"', library))
    # The library is packed and unpacked, as if it were published. Without `yes`, npx never installs anything.
    settings = {"ignore_scripts": "true", "install_links": "true", "prefer_offline": "true", "yes": "false"}
    commands = block("npm.md#tsuba-in-an-npm-project sh")
    return run(folder, "bash", "-ec", commands, **{f"npm_config_{name}": value for name, value in settings.items()})


def edit(path, old, new):
    text = path.read_text()
    assert text.count(old) == 1
    path.write_text(text.replace(old, new))
