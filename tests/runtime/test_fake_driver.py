"""A process keeps the first driver that it loads, so whatever needs the fake one runs in another process."""

import subprocess
import sys
from pathlib import Path

from tests.launch.fixture import fake_driver

NO_GPU = """
import tsuba
assert not any(device.kind == "cuda" for device in tsuba.devices())
try:
    tsuba.device("cuda")
except tsuba.TsubaError as error:
    print(error.code, error)
"""


def test_gpu_tests_pass_on_the_fake_driver(tmp_path):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", Path(__file__).parent / "cuda"]
    done = subprocess.run(command, env=fake_driver(tmp_path), capture_output=True, text=True)
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout + done.stderr


def test_driver_without_a_gpu(tmp_path):
    done = subprocess.run([sys.executable, "-c", NO_GPU], env=fake_driver(tmp_path, ""), capture_output=True, text=True)
    assert done.stdout.startswith("no-device") and 'device="cpu"' in done.stdout, done.stderr
