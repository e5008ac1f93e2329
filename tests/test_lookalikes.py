"""What only looks like a category is refused by name, with advice that mends it."""

import re
from io import StringIO

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from checks import mentions, raises_naming
from frames import shops
from gradfit import Regressor
from reference import data_path

AMOUNTS = np.array([1200.5, 35, 1_000_000, -7.25, 980, 15_000] * 2)
NUMERALS = {
    "plain": str,
    "thousands": "{:,}".format,
    "money": " ${:,.2f}".format,
    "accounts": lambda amount: f"{amount:,}" if amount > 0 else f"({-amount:,})",
    "minus sign": lambda amount: f"{amount:,}".replace("-", "\u2212"),
    "percent": "{}%".format,
    "continental": lambda amount: f"{amount:,.2f} €".translate(str.maketrans(",.", ".,")),
    "spaces": lambda amount: f"{amount:,.2f}".translate(str.maketrans(",.", "\xa0,")),
}
TIMES = pd.date_range("2014-01-02 13:05", periods=12, freq="37D")
SPELLINGS = [
    "%Y-%m-%d",
    "%Y/%m/%d %H:%M",
    "%Y%m%dT%H%M%S",
    "%Y%m%d",
    "%Y-%m-%dT%H:%M:%S.%fZ",
    "%Y-%m-%d %H:%M:%S+00:00",
    "%m/%d/%Y",
    "%d/%m/%Y",
    "%d.%m.%y",
    "%m/%d/%y %I:%M %p",
    "%d %B %Y",
    "%b %d, %Y",
    "%d-%b-%y",
    "%A, %d %B %Y",
    "%a %b %d %H:%M:%S %Y",
    "%Y-%m",
    "%B %Y",
    "%d/%b/%Y:%H:%M:%S +0000",
    "%Y-%m-%d %H:%M:%S+00",
    "%Y-%m-%d %H:%M EST",
]


def refusal(X, y):
    with raises_naming("categorical", error=TypeError) as caught:
        Regressor().fit(X, y)
    return str(caught.value)


def mended(X, y):
    """Make the call that the refusal offers, in pandas unless X is of polars."""
    message = refusal(X, y)
    X = X.to_pandas() if isinstance(X, pa.Table) else X
    (calls,) = re.findall(r"as with (.*) in pandas or (.*) in polars", message)
    is_polars = isinstance(X, pl.DataFrame)
    column = eval(calls[is_polars].replace("...", "'%d/%m/%Y'"), {"X": X, "pd": pd, "pl": pl})
    return X.with_columns(column) if is_polars else X.assign(**{column.name: column}), message


@pytest.mark.parametrize("spelling", NUMERALS)
def test_numbers_as_text_are_refused(frame, spelling):
    text = [*map(NUMERALS[spelling], AMOUNTS.tolist()), "n/a"]
    message = refusal(frame(price=text), np.r_[AMOUNTS, 0])
    assert mentions(message, "numbers")
    assert "1 of its 13 rows" in message
    # The lenient cast would lose every amount that has a unit or a separator.
    assert ("as with" in message) == (spelling == "plain")


def test_plain_numerals_are_converted_by_the_line_that_is_offered(frame):
    text = [*map(str, AMOUNTS.tolist()), "n/a"]
    X, _ = mended(frame(**{"owner's price": text}), np.r_[AMOUNTS, 0])
    model = Regressor(missing="drop").fit(X, np.r_[2 * AMOUNTS, 0])
    assert (model.coef_, model.n_samples_seen_) == (pytest.approx([2]), 12)


def test_ornate_numerals_fit_once_they_are_written_as_advised():
    X = pd.DataFrame({"price": map(NUMERALS["money"], AMOUNTS)})
    assert "only digits, a minus and a decimal point" in refusal(X, AMOUNTS)
    X["price"] = X.price.str.replace(r"[^\d.-]", "", regex=True).astype(float)
    assert Regressor().fit(X, AMOUNTS).coef_ == pytest.approx([1])


def test_one_word_among_pandas_own_numbers_is_refused_and_converted():
    X, _ = mended(pd.DataFrame({"price": [*AMOUNTS, "?"]}), np.arange(13))
    assert_allclose(X.price, [*AMOUNTS, np.nan])


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_dates_as_text_are_refused(frame, spelling):
    message = refusal(frame(sold=list(TIMES.strftime(spelling))), np.arange(12))
    assert mentions(message, "dates")
    assert "missing" not in message


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_dates_fit_once_they_are_parsed_as_advised(library):
    X = library.DataFrame({"sold": list(TIMES.strftime("%d/%m/%Y"))})
    days = 37 * np.arange(12)
    X, _ = mended(X, days)
    assert Regressor().fit(X, days).coef_ == pytest.approx([1])


@pytest.mark.parametrize(
    "text",
    [
        ["1,200.50", "2,500.00", "19.99", "4,5"],
        ["1.200,50", "2.500,00", "19,99", "4.5"],
        ["1.200", "2.500", "950", "1.250.000"],
        ["1,00,000", "2,500", "950", "12,50,000"],
    ],
)
def test_numerals_with_separators_get_no_line_that_could_misread_them(frame, text):
    message = refusal(frame(price=text), np.arange(4))
    assert mentions(message, "numbers")
    assert not re.search("as with|missing", message)


@pytest.mark.parametrize(
    "X",
    [{0: ["1", "2,000"]}, [{0: "1"}, {0: "2,000"}], pd.Series(["1", "2,000"], name="price")],
    ids=["columns", "records", "series"],
)
def test_what_is_not_a_frame_is_refused_too(X):
    assert "2,000" in refusal(X, [1, 2])


@pytest.mark.parametrize(
    "text",
    [
        ["March 1st, 2020", "2020-03-02", "3 Mar 2020", "March 4th, 2020"],
        ["2024-03-11", "12/03/2024", "13/03/2024", "14/03/2024"],
        ["Sept 29, 2024", "Sept 30, 2024", "Oct 1, 2024", "Oct 2, 2024"],
        [f"{name}, {5 + i} March 2024" for i, name in enumerate(["Tues", "Wed", "Thurs", "Fri"])],
    ],
)
def test_dates_in_mixed_spellings_are_refused(frame, text):
    message = refusal(frame(sold=text), [1, 2, 3, 4])
    assert mentions(message, "dates")
    assert "missing" not in message


def test_one_error_lists_every_column_of_the_real_tables(frame):
    cars = pd.read_csv(data_path("tables/auto_mpg.csv"))
    houses = pd.read_csv(data_path("tables/king_county.csv"))[: len(cars)]
    X = frame(
        name=cars.name, date=houses.date, price=houses.price.map("{:,}".format), weight=cars.weight
    )
    first, name, date, price = refusal(X, cars.mpg).splitlines()
    assert "categorical=['name', 'date', 'price']" in first
    assert "Leave it out" in name
    assert "dates as text" in date
    assert "numbers as text" in price


def test_the_setting_insists():
    X = pd.DataFrame({"zip": ["02139", "10001"] * 15, "id": [f"r{i}" for i in range(30)]})
    model = Regressor(categorical=["zip", "id"], alpha=1).fit(X, np.arange(30))
    assert (model.coef_names_[0], len(model.coef_)) == ("zip[02139]", 32)


@pytest.mark.parametrize(
    "levels",
    [
        ["Jan", "May", "Dec"],
        ["18-25", "26-35"],
        ["1", "2", "A", "B", "C"],
        ["2019-20", "2020-21"],
        ["none", "some"],
        ["S1", "S2"],
    ],
)
def test_real_categories_with_digits_or_months_in_them_pass(levels):
    X = pd.DataFrame({"g": levels * 10})
    assert len(Regressor().fit(X, np.arange(len(X))).coef_) == len(levels) - 1


def test_a_categorical_dtype_of_numerals_and_a_panel_of_two_periods_pass():
    X = pd.DataFrame(
        {"zip": pd.Categorical(["1", "2"] * 50), "firm": [f"f{i // 2}" for i in range(100)]}
    )
    assert len(Regressor().fit(X, np.arange(100)).coef_) == 50


@pytest.mark.parametrize("size", [1, 10, 100])
def test_small_batches_do_not_trip_it(size):
    data = shops(600, towns=150).assign(grade=["1"] * 200 + ["A", "B"] * 200)
    model = Regressor()
    for start in range(0, 600, size):
        model.partial_fit(data[start : start + size], "y")
    assert_allclose(model.coef_, Regressor().fit(data, "y").coef_, rtol=1e-9)


def test_a_stream_is_refused_once_it_shows_and_keeps_its_rows():
    X, model = pd.DataFrame({"price": list(map("{:,}".format, AMOUNTS))}), Regressor()
    with raises_naming("price"):
        model.partial_fit(X[:2], AMOUNTS[:2]).partial_fit(X[2:], AMOUNTS[2:])
    assert model.n_samples_seen_ == 2


def test_a_stream_with_a_level_for_each_row_is_refused_when_its_answer_is_read():
    cars = pd.read_csv(data_path("tables/auto_mpg.csv"))[["name", "weight", "mpg"]]
    model = Regressor().partial_fit(cars, "mpg")
    with raises_naming("name", "categorical"):
        model.predict(cars)
    # More rows of the same levels show that they were a category after all.
    assert model.partial_fit(cars, "mpg").score(cars, "mpg") > 0.9


@pytest.mark.parametrize("order", [1, -1])
def test_codes_that_a_reader_takes_as_numbers_in_some_chunks_are_refused(order):
    rows = ["02134,1", "10001,2"] * 4 + ["02134,1", "K1A,3"] * 2
    text, model = "\n".join(["zip,y", *rows[::order]]), Regressor(categorical=["zip"])
    with pd.read_csv(StringIO(text), chunksize=4) as chunks, raises_naming("02134", "dtype"):
        model.fit(chunks, "y")
    with pd.read_csv(StringIO(text), chunksize=4, dtype={"zip": str}) as chunks:
        assert_allclose(model.fit(chunks, "y").coef_, [1, 2])
    with raises_naming("zip", "numbers"):
        model.set_params(unseen="mean").predict({"zip": 2134})


def test_a_word_in_a_later_chunk_of_numbers_is_named():
    text = "x,y\n1,1\n2,2\n?,3\n4,4"
    with pd.read_csv(StringIO(text), chunksize=2) as chunks, raises_naming("x", "na_values"):
        Regressor(missing="drop").fit(chunks, "y")
    with pd.read_csv(StringIO(text), chunksize=2, na_values=["?"]) as chunks:
        assert Regressor(missing="drop").fit(chunks, "y").coef_ == pytest.approx([1])


def test_a_lazy_source_is_judged_as_a_whole():
    with (
        pd.read_csv(data_path("tables/auto_mpg.csv"), chunksize=10) as chunks,
        raises_naming("name", "301"),
    ):
        Regressor().fit(chunks, "mpg")


def test_levels_that_differ_in_case_or_spaces_are_named(frame):
    with pytest.warns(UserWarning, match='town.*" York", "York", "york"') as caught:
        Regressor().fit(frame(town=["York", "york", " York", "Leeds"] * 2), np.arange(8))
    assert "Leeds" not in str(caught[0].message)


def test_case_is_ignored_beyond_ascii(frame):
    towns = ["Évora", "évora", "\N{KELVIN SIGN}iel", "kiel", "Evora"]
    with pytest.warns(UserWarning, match="differ only in case") as caught:
        Regressor().fit(frame(town=towns * 2), np.arange(10))
    assert [f'"{town}"' in str(caught[0].message) for town in towns] == [True] * 4 + [False]


KIDS = ["0"] * 30 + ["1"] * 20 + ["2"] * 12 + ["3+"] * 38


def test_a_word_among_numerals_may_be_a_level_and_its_rows_are_counted(frame):
    y = [int(kids[0]) for kids in KIDS]
    X, message = mended(frame(kids=KIDS), y)
    assert re.search(r"""3\+.*categorical=\['kids'\].*38 of its 100 rows""", message)
    assert Regressor(missing="drop").fit(X, y).n_samples_seen_ == 62
    assert_allclose(Regressor(categorical=["kids"]).fit(frame(kids=KIDS), y).coef_, [1, 2, 3])


def test_the_count_of_rows_is_what_the_line_loses(frame):
    X, message = mended(frame(sold=[*map(str, range(100)), "n/a", "n/a", "?"]), np.arange(103))
    assert "3 of its 103 rows" in message
    assert Regressor(missing="drop").fit(X, np.arange(103)).n_samples_seen_ == 100


def test_the_rows_that_hold_no_date_are_counted(frame):
    text = [*TIMES.strftime("%Y-%m-%d"), "soon", "soon", ""]
    assert re.search("soon.*3 of its 15 rows", refusal(frame(sold=text), np.arange(15)))


def test_the_rows_of_a_lazy_source_are_counted_too():
    rows = pd.DataFrame({"kids": KIDS, "y": range(100)}).sample(frac=1, random_state=0)
    with pytest.raises(TypeError, match="38 of its 100 rows"):
        Regressor().fit((rows[start : start + 25] for start in range(0, 100, 25)), "y")
    with pytest.raises(ValueError, match=r"categorical.*38 of these 100 rows"):
        Regressor().fit(iter([rows.assign(kids=0), rows]), "y")
