"""Headless Chromium on a page from loopback, which runs what it is sent."""

import base64
import http.server
import json
import os
import queue
import resource
import shutil
import signal
import subprocess
import threading
from contextlib import suppress

import numpy as np

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
FLAGS = (
    "--headless", "--no-sandbox", "--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader",
    "--disable-dev-shm-usage", "--disable-gpu-watchdog", "--no-first-run", "--no-proxy-server",
    "--disable-background-networking", "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)  # fmt: skip
CANVAS_FLAGS = ("--enable-features=Vulkan", "--use-vulkan=swiftshader", "--use-angle=swiftshader")
"""Without them, a device that draws to a canvas is lost."""
_SECONDS = 120
_PAGE = """<!doctype html><script type="module">
const AsyncFunction = (async () => {}).constructor;
for (let answer = "null"; ; ) {
  const { code, data } = await (await fetch("/next", { method: "POST", body: answer })).json();
  try {
    answer = JSON.stringify({ value: (await new AsyncFunction("data", code)(data)) ?? null });
  } catch (error) {
    answer = JSON.stringify({ error: String(error.stack ?? error) });
  }
}
</script>"""
_LAUNCH = """
const module = await import(data.module), gpu = (window.gpu ??= await module.requestGpu());
const kernel = module.loadByName(gpu)[data.kernel];
const bytes = (text) => Uint8Array.from(atob(text), (each) => each.charCodeAt(0)).buffer;
const given = Object.entries(data.arguments);
const place = (name, text) => gpu.toGpu(bytes(text), kernel.typeOf(name));
const placed = given.map(([name, each]) => (typeof each === "string" ? place(name, each) : each));
let error = null;
try {
  kernel.launch({ grid: data.grid }, ...placed);
  await gpu.synchronize();
} catch ({ code, file, line, message }) {
  error = { code, file, line, message };
}
const results = {};
for (const [at, [name, each]] of given.entries()) {
  if (typeof each !== "string") continue;
  const { native, byteLength } = placed[at], copy = gpu.alloc(native.size, "u8");
  const encoder = gpu.native.createCommandEncoder();
  encoder.copyBufferToBuffer(native, 0, copy.native, 0, native.size);
  gpu.native.queue.submit([encoder.finish()]);
  results[name] = Array.from(await copy.subarray(0, byteLength).toHost());
}
return [results, error];
"""


class Browser:
    """It serves the files under `root`."""

    def __init__(self, root, flags=()):
        self.root, self._requests, self._answers = root, queue.Queue(), queue.Queue()
        (root / "index.html").write_text(_PAGE)
        requests, answers = self._requests, self._answers

        class Handler(http.server.SimpleHTTPRequestHandler):
            def __init__(self, *given):
                super().__init__(*given, directory=root)

            def do_POST(self):
                answers.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                if request := requests.get():
                    self.send_response(200)
                    self.end_headers()
                    self.wfile.write(json.dumps(request).encode())

            def log_message(self, *_):
                pass

        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        self._modules = 0
        command = [
            CHROMIUM,
            *FLAGS,
            *flags,
            f"--user-data-dir={root}/.profile",
            f"http://127.0.0.1:{self._server.server_port}/",
        ]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self._process = subprocess.Popen(command, start_new_session=True, **quiet)
        if hasattr(resource, "prlimit"):
            # Its adapter's compiler can take all of a machine's memory on a large shader.
            resource.prlimit(self._process.pid, resource.RLIMIT_DATA, (3 << 30, 3 << 30))

    def __enter__(self):
        try:
            self._answers.get(timeout=_SECONDS)
        except queue.Empty:
            self.__exit__()
            raise AssertionError(f"{CHROMIUM} did not open the page") from None
        return self

    def __exit__(self, *_):
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._requests.put(None)
        self._server.shutdown()
        self._server.server_close()

    def evaluate(self, code, data=None):
        """`code` is the body of an async function of `data`."""
        self._requests.put({"code": code, "data": data})
        answer = self._answers.get(timeout=_SECONDS)
        assert "error" not in answer, answer["error"]
        return answer["value"]

    def serve(self, script):
        """The address of a new module with these bytes."""
        self._modules += 1
        (self.root / f"module{self._modules}.js").write_bytes(script)
        return f"/module{self._modules}.js"

    def launch(self, module, kernel, arguments, grid):
        """Launches on copies of the arrays among the named arguments, and gives those back."""
        arrays, error = self.attempt(module, kernel, arguments, grid)
        assert not error, error["message"]
        return arrays

    def attempt(self, module, kernel, arguments, grid):
        """Gives the fields of the launch's error too, or None."""
        arrays = {name: each for name, each in arguments.items() if isinstance(each, np.ndarray)}
        sent = arguments | {name: base64.b64encode(each.tobytes()).decode() for name, each in arrays.items()}
        found, error = self.evaluate(_LAUNCH, {"module": module, "kernel": kernel, "arguments": sent, "grid": grid})
        return {
            name: np.frombuffer(bytes(found[name]), each.dtype).reshape(each.shape) for name, each in arrays.items()
        }, error
