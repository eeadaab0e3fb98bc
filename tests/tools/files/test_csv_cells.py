"""Columns as CSV text, held to Python's own formatting."""

import csv
import io

import numpy as np
import pytest

from flimcart_tools.files.writing import csv_cells

RNG = np.random.default_rng(0)
EDGES = [0.0, 9.99999999, -0.00001, 0.5, 1000.0, np.nan, np.inf, -np.inf]


def texts(cells):
    return csv_cells.csv_lines([cells]).decode().split("\n")[:-1]


def sample(least_power, greatest_power):
    return np.r_[EDGES, RNG.normal(size=500) * 10 ** RNG.uniform(least_power, greatest_power, 500)]


@pytest.mark.parametrize("greatest_power", [0, 4, 8, 30])
@pytest.mark.parametrize("decimals", [2, 4])
def test_fixed_decimals(greatest_power, decimals):
    values = sample(-6, greatest_power)
    expected = [f"{value:z.{decimals}f}" if np.isfinite(value) else "" for value in values]
    assert texts(csv_cells.fixed_cells(values, decimals)) == expected


@pytest.mark.parametrize("powers", [(-2, 1), (-6, 3), (-40, 3)])
def test_significant_digits(powers):
    values = sample(*powers)
    found = [float(text) if text else None for text in texts(csv_cells.significant_cells(values, 6))]
    assert found == [float(f"{value:.6g}") if np.isfinite(value) else None for value in values]


def test_a_number_is_written_the_same_whatever_its_neighbours():
    cells = csv_cells.significant_cells(np.array([0.13, 5, 0.000123456789, 0]), 6)
    assert texts(cells) == ["0.13", "5.0", "0.000123457", "0.0"]


def test_rows_of_whole_numbers_words_and_gaps_read_back():
    numbers = [0, 2**53 - 1, -7, 255]
    words = ["ok", 'a, "b"', "=1+1", "µ"]
    lines = csv_cells.csv_lines(
        [
            csv_cells.whole_cells(np.array(numbers)),
            csv_cells.word_cells(np.array(words, object)),
            csv_cells.fixed_cells(np.full(4, np.nan), 2),
            csv_cells.word_cells(np.array([True, True, False, True])),
            csv_cells.word_cells(np.full(4, "")),
        ]
    )
    assert list(csv.reader(io.StringIO(lines.decode()))) == [
        ["0", "ok", "", "true", ""],
        ["9007199254740991", 'a, "b"', "", "true", ""],
        ["-7", "'=1+1", "", "false", ""],
        ["255", "µ", "", "true", ""],
    ]
