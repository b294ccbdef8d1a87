"""The example app, built for production and used in Chromium."""

import shutil

import numpy as np
import pytest

from tests.modules.support import NODE_MODULES, ROOT, needs_node, tsc
from tests.npm.support import run
from tests.webgpu.browser import CANVAS_FLAGS, CHROMIUM, Browser

pytestmark = [needs_node, pytest.mark.skipif(not CHROMIUM, reason="needs Chromium: see .ci/install-webgpu")]
WIDTH, HEIGHT = 300, 150
USE = """
const frame = Object.assign(document.createElement("iframe"), { src: data });
await new Promise((done) => ((frame.onload = done), document.body.append(frame)));
const find = (selector) => frame.contentDocument.querySelector(selector), status = find("[role=status]");
const copy = new OffscreenCanvas(300, 150).getContext("2d");
async function picture(pattern) {
  while (!pattern.test(status.textContent)) {
    if (!/^Starting|stars ·/.test(status.textContent)) throw new Error(status.textContent);
    await new Promise((done) => setTimeout(done, 20));
  }
  return [...copy.getImageData(0, 0, 300, 150).data];
}
await picture(/^131,072 stars · time 0.0 · paused/);
// A canvas can be read only until its frame is shown.
const context = find("canvas").getContext("webgpu"), { getCurrentTexture } = context;
const keep = () => copy.drawImage(context.canvas, 0, 0);
context.getCurrentTexture = () => (queueMicrotask(keep), getCurrentTexture.call(context));
status.textContent = "Starting";
status.click();
const start = await picture(/time 0.0/);
find("[name=paused]").click();
await picture(/time (0.[4-9]|[1-9])/);
find("[name=paused]").click();
const later = await picture(/paused/);
find("[name=restart]").click();
return [start, later, await picture(/time 0.0/)];
"""


def centres(picture):
    """The brightest column in each half."""
    columns = picture[..., :3].sum(axis=(0, 2))
    return np.array([columns[: WIDTH // 2].argmax(), WIDTH // 2 + columns[WIDTH // 2 :].argmax()])


def test_the_galaxies_approach_and_start_again(project, tmp_path):
    app = shutil.copytree(
        ROOT / "examples/npm/galaxies", tmp_path / "app", ignore=shutil.ignore_patterns("node_modules")
    )
    (app / "node_modules").mkdir()
    for name, source in (("tsuba", project), ("vite", project), ("@webgpu", NODE_MODULES.parent)):
        (app / "node_modules" / name).symlink_to(source / "node_modules" / name)
    run(app, "node", "node_modules/vite/bin/vite.js", "build")
    assert tsc("-p", app, cwd=app).stdout == ""
    with Browser(tmp_path, CANVAS_FLAGS) as browser:
        pictures = browser.evaluate(USE, "/app/dist/?paused&stars=131072&speed=4&light=-2")
    start, later, again = np.reshape(pictures, (3, HEIGHT, WIDTH, 4))
    # The cores start 2.3 to each side, at a distance of 7.5.
    np.testing.assert_allclose(centres(start) - WIDTH / 2, np.array([-1, 1]) * 2.3 * 2.4 / 7.5 * HEIGHT / 2, atol=2)
    assert np.ptp(centres(later)) < np.ptp(centres(start)) - 4
    np.testing.assert_array_equal(again, start)
