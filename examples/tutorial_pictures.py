"""Run the tutorial's code and save its figures: python examples/tutorial_pictures.py docs/images"""

import argparse
import re
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

TUTORIAL = Path(__file__).parent.parent / "docs/tutorial.md"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the pictures")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)

    page = TUTORIAL.read_text(encoding="utf-8")
    plt.switch_backend("agg")
    code = "".join(re.findall(r"^```python\n(.*?)^```$", page, re.MULTILINE | re.DOTALL))
    variables = {}
    exec(code, variables)

    # The page shows its figures in the order in which it makes them.
    names = re.findall(r"^!\[.*\]\(images/(.+)\)$", page, re.MULTILINE)
    for name, number in zip(names, plt.get_fignums(), strict=True):
        path = folder / name
        if path.suffix == ".gif":
            variables["movie"].save(path, dpi=90)
            continue
        plt.figure(number).savefig(path, dpi=100)
        # A palette makes the file much smaller.
        picture = Image.open(path).convert("RGB")
        picture.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=1).save(path)


if __name__ == "__main__":
    main()
