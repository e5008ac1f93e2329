"""Run the benchmarks, and print each as a Markdown table."""

import argparse
import re
import sys
import time
from pathlib import Path

from . import (
    fit,
    interrupt,
    layouts,
    machine,
    memory,
    nist,
    penalties,
    plots,
    predict,
    steps,
    stream,
    sweep,
    vector_paths,
)
from .bench import Bench, UnavailableError

DOCS = Path(__file__).parent.parent / "docs"
SECTIONS = {
    "fit": fit.run,
    "predict": predict.run,
    "layouts": layouts.run,
    "steps": steps.run,
    "penalties": penalties.run,
    "sweep": sweep.run,
    "vector-paths": vector_paths.run,
    "stream": stream.run,
    "memory": memory.run,
    "interrupt": interrupt.run,
    "plots": plots.run,
    "nist": nist.run,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of: {', '.join(SECTIONS)} (default: all)")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--write", action="store_true", help="put the results into docs/")
    mode.add_argument("--smoke", action="store_true", help="tiny sizes, to check that it all runs")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.sections if name not in SECTIONS]:
        parser.error(f"no section {unknown[0]!r}; choose from {', '.join(SECTIONS)}")
    return arguments


def write_region(page: Path, name: str, content: str) -> None:
    region = re.compile(f"(<!-- section:{name} -->).*?(<!-- /section -->)", re.DOTALL)
    text, found = region.subn(
        lambda marks: f"{marks[1]}\n\n{content}\n\n{marks[2]}", page.read_text(encoding="utf-8")
    )
    if not found:
        raise ValueError(f"{page} has no region marked <!-- section:{name} -->")
    page.write_text(text, encoding="utf-8")


def main() -> None:
    arguments = parse_arguments()
    bench = Bench(smoke=arguments.smoke)
    description = machine.describe()
    print(description)
    if bench.smoke:
        print("\nA smoke run: the sizes are tiny, and the times mean nothing.")

    for name in arguments.sections or SECTIONS:
        print(f"\n## {name}\n", flush=True)
        start = time.perf_counter()
        try:
            content = SECTIONS[name](bench)
        except UnavailableError as reason:
            print(f"Skipped: {reason}")
            continue
        print(f"{content}\n\n({time.perf_counter() - start:.0f} s)", flush=True)
        if arguments.write:
            page = DOCS / ("accuracy.md" if name == "nist" else "speed.md")
            write_region(page, name, content)
            write_region(page, "machine", description)
            if name == "fit" and bench.chart:
                (DOCS / "images").mkdir(exist_ok=True)
                bench.chart.savefig(DOCS / "images" / "speed.png")

    if bench.wrong_answers:
        sys.exit(f"\n{bench.wrong_answers} results above are marked as wrong.")


if __name__ == "__main__":
    main()
