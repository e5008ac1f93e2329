"""Draw the tutorial's pictures: python examples/tutorial_pictures.py docs/images"""

import argparse
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

from gradfit import Regressor, plot

STUDY = pd.DataFrame({"hours": [9, 15, 25, 14, 10, 18], "score": [39, 56, 93, 61, 50, 75]})


def fit() -> Figure:
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.8))
    model = Regressor().fit(STUDY, "score")
    plot.fit(model, STUDY, "score", ax=left)
    plot.residuals(model, STUDY, "score", ax=right)
    return figure


def descent() -> Figure:
    figure, ax = plt.subplots(figsize=(6.4, 4.2))
    plot.descent(Regressor(learning_rate=0.0012, max_iter=1_000_000), STUDY, "score", ax=ax)
    ax.set_title("Gradient descent at learning_rate=0.0012")
    return figure


def rates() -> Figure:
    models = {
        "Too small: 0.0001": Regressor(learning_rate=0.0001, max_iter=1000, tol=None),
        "Too large: 0.01": Regressor(learning_rate=0.01),
        "Automatic": Regressor(),
    }
    figure, axes = plt.subplots(1, 3, figsize=(14, 4))
    for ax, (title, model) in zip(axes, models.items(), strict=True):
        plot.descent(model, STUDY, "score", ax=ax).set_title(title)
    return figure


def solvers() -> Figure:
    common: dict[str, Any] = {"learning_rate": 0.0012, "max_iter": 30_000, "tol": None}
    models = {
        "batch": Regressor(solver="gd", **common),
        "momentum": Regressor(solver="momentum", **common),
        "SGD": Regressor(solver="sgd", batch_size=1, random_state=0, **common),
    }
    figure, ax = plt.subplots(figsize=(6.4, 4))
    plot.loss(*(model.fit(STUDY, "score") for model in models.values()), ax=ax).legend(models)
    return figure


def prediction() -> Figure:
    figure, ax = plt.subplots(figsize=(6.4, 4))
    model = Regressor().fit(STUDY, "score")
    plot.fit(model, STUDY, "score", ax=ax)
    score = model.predict(12)
    reach = np.abs(model.predict_interval([12]).T - score)
    ax.errorbar(12, score, reach, fmt="D", color="C1", capsize=4, label="95% prediction interval")
    ax.legend()
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the PNG files")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    plt.rcParams["figure.constrained_layout.use"] = True
    for draw in (fit, descent, rates, solvers, prediction):
        path = folder / f"{draw.__name__}.png"
        draw().savefig(path, dpi=100)
        # A palette makes the file much smaller.
        picture = Image.open(path).convert("RGB")
        picture.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=1).save(path)


if __name__ == "__main__":
    main()
