"""Makes the calls of calls.json from Python. The fake driver prints their launches."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import tsuba
from tsuba.runtime import open_kernels

routines = open_kernels("generated")
arena = tsuba.device("cuda").alloc(2**18, "f32")
start = arena.__cuda_array_interface__["data"][0]


def value_of(given):
    if not isinstance(given, dict):
        return given
    if "integer" in given:
        return int(given["integer"])
    if "shape" not in given:
        return {name: value_of(part) for name, part in given.items()}
    dtype = np.dtype(f"<{given['type'][0]}{int(given['type'][1:]) // 8}")
    layout = {"shape": tuple(given["shape"]), "strides": tuple(step * dtype.itemsize for step in given["strides"])}
    told = {"version": 3, "typestr": dtype.str, "data": (start + given["offset"], False), **layout}
    return SimpleNamespace(__cuda_array_interface__=told)


print(start, flush=True)
for name, *values in json.loads(Path("calls.json").read_text()):
    try:
        routines[name].launch(*map(value_of, values))
        print("= done", flush=True)
    except tsuba.TsubaError as error:
        print("=", error.code, flush=True)
