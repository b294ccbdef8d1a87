"""Draws every shape of the benchmarks that have many: `python -m benchmarks.plot RESULTS.json docs/shapes.svg`."""

import json
import sys
from pathlib import Path
from typing import Any

from matplotlib import pyplot


def draw(axes: Any, result: dict[str, Any]) -> None:
    times = result["shapes"].values()
    axes.axhline(1, color="#adb5bd", linewidth=1)
    axes.scatter([theirs * 1e6 for _, theirs in times], [theirs / ours for ours, theirs in times], 12, "#d9480f")
    axes.set(
        xscale="log", yscale="log", xlabel=f"The time of {result['peer']}, in µs", ylabel="Tsuba's speed against it"
    )
    axes.set_title(f"{result['name']}: mean {result['ratio']:.2f}, worst {result['worst']:.2f}")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)


if __name__ == "__main__":
    results = [result for result in json.loads(Path(sys.argv[1]).read_text("utf-8")) if "shapes" in result]
    pyplot.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "tsuba", "font.size": 9}
    rows = -(-len(results) // 2)
    figure = pyplot.figure(figsize=(10, 3.5 * rows), layout="constrained")
    for place, result in enumerate(results, 1):
        draw(figure.add_subplot(rows, 2, place), result)
    figure.savefig(sys.argv[2], metadata={"Date": None})
