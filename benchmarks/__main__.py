"""Run the benchmarks and print their tables. The run fails if two answers disagree."""

import argparse
import re
import sys
import time
from pathlib import Path

from . import (
    cliffs,
    errors,
    everyday,
    fit,
    formulas,
    frames,
    interrupt,
    layouts,
    level_cliffs,
    levels,
    machine,
    many,
    memory,
    nist,
    plots,
    quantiles,
    real,
    rolling,
    stream,
    sweep,
    targets,
    vector_paths,
    work,
)
from .bench import Bench, UnavailableError
from .report import IMAGES, README, Report

SECTIONS = {
    "fit": fit.run,
    "work": work.run,
    "frames": frames.run,
    "formulas": formulas.run,
    "quantiles": quantiles.run,
    "errors": errors.run,
    "real": real.run,
    "everyday": everyday.run,
    "levels": levels.run,
    "targets": targets.run,
    "many": many.run,
    "cliffs": cliffs.run,
    "level-cliffs": level_cliffs.run,
    "layouts": layouts.run,
    "memory": memory.run,
    "stream": stream.run,
    "interrupt": interrupt.run,
    "nist": nist.run,
    "rolling": rolling.run,
    "sweep": sweep.run,
    # These are only printed.
    "vector-paths": vector_paths.run,
    "plots": plots.run,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of: {', '.join(SECTIONS)} (default: all)")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--write", action="store_true", help="update docs/ and the README")
    mode.add_argument("--smoke", action="store_true", help="tiny sizes, to check that it all runs")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.sections if name not in SECTIONS]:
        parser.error(f"no section {unknown[0]!r}; choose from {', '.join(SECTIONS)}")
    return arguments


def write_region(page: Path, name: str, content: str) -> None:
    text = page.read_text(encoding="utf-8")
    region = re.search(f"<!-- section:{name} -->(.*?)<!-- /section -->", text, re.DOTALL)
    if not region:
        raise ValueError(f"{page} has no region marked <!-- section:{name} -->")
    # A table needs blank lines round it, but they would break a sentence.
    gap = "\n\n" if region[1].startswith("\n") else ""
    text = text[: region.start(1)] + gap + content + gap + text[region.end(1) :]
    page.write_text(text, encoding="utf-8")


def write(report: Report, description: str) -> None:
    for (page, name), content in report.regions.items():
        write_region(page, name, content)
        if page != README:  # It links to the page that names the machine.
            write_region(page, "machine", description)
    for name, image in report.images.items():
        image.savefig(IMAGES / name)


def main() -> None:
    arguments = parse_arguments()
    bench = Bench(smoke=arguments.smoke)
    description = machine.describe()
    print(description)
    if bench.smoke:
        print("\nA smoke run: the sizes are tiny, and the times mean nothing.")

    for name in arguments.sections or SECTIONS:
        print(f"\n## {name}\n", flush=True)
        start, wrong_before = time.perf_counter(), bench.wrong_answers
        try:
            report = SECTIONS[name](bench)
        except UnavailableError as reason:
            print(f"Skipped: {reason}")
            continue
        print(f"{report.printed}\n\n({time.perf_counter() - start:.0f} s)", flush=True)
        # The docs don't show the distances, so a wrong answer's time would pass unmarked.
        if arguments.write and bench.wrong_answers == wrong_before:
            write(report, description)

    if bench.wrong_answers:
        sys.exit(f"\n{bench.wrong_answers} results above are marked as wrong.")


if __name__ == "__main__":
    main()
