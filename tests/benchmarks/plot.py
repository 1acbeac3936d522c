"""Draw the step times that workloads.py and schemas.py wrote with --json.

python tests/benchmarks/plot.py FIGURES.json... -o steps.svg
"""

import argparse
import json
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

# Label, colour and marker. The markers tell the engines apart without the colours.
STYLES = {
    "grammarc": ("grammarc", "#0072b2", "o"),
    "glrmask": ("GLRMask", "#e69f00", "s"),
    "xgrammar": ("XGrammar", "#009e73", "^"),
    "llguidance": ("llguidance", "#cc79a7", "D"),
    "floor": ("no grammar", "#555555", "|"),
}
PANELS = {"mean_us": "Mean step", "p99_us": "99th percentile step"}


def draw(workloads):
    figure = Figure(figsize=(9, 1.4 + 0.36 * len(workloads)), layout="constrained")
    panels = figure.subplots(1, len(PANELS), sharex=True, sharey=True)
    for axes, (key, title) in zip(panels, PANELS.items(), strict=True):
        for name, (label, colour, marker) in STYLES.items():
            times = [results.get(name, {}).get(key) for results in workloads.values()]
            if points := [(time, row) for row, time in enumerate(times) if time is not None]:
                axes.scatter(*zip(*points, strict=True), s=48, c=colour, marker=marker, label=label, zorder=2)
        axes.set(title=title, xscale="log", xlabel="µs, lower is better")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.set_yticks(range(len(workloads)), workloads)
        axes.set_ylim(len(workloads) - 0.5, -0.5)
        axes.grid(color="#e4e4e4")
        axes.spines[["top", "right"]].set_visible(False)
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(STYLES), frameon=False)
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("figures", nargs="+", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    arguments = parser.parse_args()
    workloads = {}
    for path in arguments.figures:
        workloads |= json.loads(path.read_text())["workloads"]
    # Text stays text, and the same figures give the same file.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "grammarc"})
    draw(workloads).savefig(arguments.output, metadata={"Date": None})


if __name__ == "__main__":
    main()
