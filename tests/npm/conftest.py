import fcntl
import json
import shutil

import pytest

from tests.npm.support import make_project


@pytest.fixture
def project(isolated_cache):
    """All workers share one, and take turns. Each test's edits are undone."""
    folder = isolated_cache.parent / "npm-project"
    with open(folder.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (said := folder.with_suffix(".json")).exists():
            shutil.rmtree(folder, ignore_errors=True)
            done = make_project(folder)
            said.write_text(json.dumps([done.stdout, done.stderr]))
        sources = {path: path.read_bytes() for path in folder.glob("src/*")}
        yield folder
        for path in folder.glob("src/*"):
            path.write_bytes(sources[path]) if path in sources else path.unlink()
