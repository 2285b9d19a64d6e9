#!/usr/bin/env python3
"""Tabulate how far the seismic kernels are from this machine's roofline, and chart their speed beside Devito's.

    compare.py seismic --json seismic.json
    roofline.py seismic.json [--pleach PATH] [--chart FILE]

The ceilings are measured, and the flops and the bytes come from `pleach dump --stage cost`.
"""

import argparse
import json
import math
import os
import subprocess
import tempfile
from html import escape
from pathlib import Path

import numpy as np
from compare import FAIR
from seismic import PROBLEMS, Problem

HERE = Path(__file__).parent
CEILINGS = ("arithmetic", "L3", "memory")


def ceilings() -> list[float]:
    """Flops in f32, bytes from the last cache and bytes from memory, each per second."""
    with tempfile.TemporaryDirectory() as folder:
        program, compiler = Path(folder) / "ceilings", os.environ.get("CC", "cc")
        subprocess.run([compiler, "-O3", "-march=native", "-fopenmp", HERE / "ceilings.c", "-o", program], check=True)
        return [float(rate) for rate in subprocess.check_output([program], env=os.environ | FAIR).split()]


def demands(pleach: str, name: str, problem: Problem) -> list[float]:
    """What one run asks of each ceiling, with the sparse points left out."""
    *shape, steps = problem.large
    kernel = HERE / "kernels" / f"{name}.pleach"
    sizes = dict(zip(("nx", "ny", "nz"), shape, strict=False), nt=steps)
    sizes |= {count: 0 for count in ("nsrc", "nrec") if count in kernel.read_text()}
    settings = [f"{size}={value}" for size, value in sizes.items()]
    cost = json.loads(
        subprocess.check_output([pleach, "dump", kernel, "--stage", "cost", "--format", "json", "--set", *settings])
    )
    figures = [cost[key] for key in ("flops", "l2_traffic", "traffic")]
    return [float(figure["least"] if isinstance(figure, dict) else figure) for figure in figures]


def table(pleach: str, rows: dict) -> str:
    peak, cache, memory = ceilings()
    lines = [
        f"Ceilings: {peak / 1e9:.0f} GFLOP/s in f32, {cache / 1e9:.0f} GB/s from L3, {memory / 1e9:.0f} GB/s from memory.\n",
        "| Kernel | Flops a point | Bytes from L3 | Bytes from memory | GFLOP/s | Lowest ceiling | Share of it |",
        "|---|--:|--:|--:|--:|---|--:|",
    ]
    for name, row in rows.items():
        problem, seconds = PROBLEMS[name], row["seconds"]["pleach"]["run"]
        asked, points = demands(pleach, name, problem), math.prod(problem.large)
        rates = (peak * 4 / np.dtype(problem.dtype).itemsize, cache, memory)
        least, ceiling = max((demand / rate, word) for demand, rate, word in zip(asked, rates, CEILINGS, strict=True))
        each = " | ".join(f"{demand / points:.0f}" for demand in asked)
        lines.append(f"| `{name}` | {each} | {asked[0] / seconds / 1e9:.0f} | {ceiling} | {least / seconds:.0%} |")
    return "\n".join(lines)


def chart(rows: dict) -> str:
    """A bar for each kernel, as SVG."""
    left, top, pitch, width = 150, 34, 24, 640
    unit, bottom = (width - left - 50) / max(row["run"] for row in rows.values()), top + pitch * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 26}"',
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="{left}" y="20" font-weight="bold">Times as fast as tuned Devito, on two cores</text>',
    ]
    for place, (name, row) in enumerate(rows.items()):
        y, length = top + pitch * place, round(unit * row["run"])
        parts += [
            f'<text x="{left - 8}" y="{y + 14}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{left}" y="{y}" width="{length}" height="18" fill="#3b7dc4"/>',
            f'<text x="{left + length + 6}" y="{y + 14}">{row["run"]:.2f}</text>',
        ]
    devito = round(left + unit)
    parts += [
        f'<path d="M{devito} {top - 4}V{bottom + 2}" stroke="#222" stroke-dasharray="3 3"/>',
        f'<text x="{devito}" y="{bottom + 16}" text-anchor="middle">Devito</text>',
    ]
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("--pleach", default="target/release/pleach")
    parser.add_argument("--chart", type=Path)
    options = parser.parse_args()
    rows = json.loads(options.results.read_text())
    print(table(options.pleach, rows))
    if options.chart:
        options.chart.write_text(chart(rows))


if __name__ == "__main__":
    main()
