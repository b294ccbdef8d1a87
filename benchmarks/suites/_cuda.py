"""Finds the driver's header, for C programs."""

import os
import shutil
import sys
from pathlib import Path


def cuda_include() -> Path | None:
    """That of a toolkit, or of the `nvidia-cuda-runtime` package."""
    nvcc = shutil.which("nvcc")
    toolkits = [os.environ.get("CUDA_HOME"), nvcc and Path(nvcc).resolve().parents[1], "/usr/local/cuda"]
    roots = [*(Path(folder) / "nvidia/cu13" for folder in sys.path), *map(Path, filter(None, toolkits))]
    return next((root / "include" for root in roots if (root / "include/cuda.h").is_file()), None)
