"""Photometer tables, as instruments write them and as people type them."""

import numpy as np
import pytest

from factory.sets.display.photometer import read_photometer_table
from tests.support import DATA, problems

LEVELS = (0, 51, 102, 153, 204, 255)


def table(tmp_path, header, row):
    """A monitor with a gamma of 2, from 1 to 101 cd/m²."""
    lines = [row.format(level=level, light=1 + 100 * (level / 255) ** 2) for level in LEVELS]
    path = tmp_path / "monitor.csv"
    path.write_text("\n".join([header, *lines]), encoding="utf-8")
    return path


@pytest.mark.parametrize("name", ["repeated_readings.csv", "units_in_header.csv"])
def test_the_sample_tables_have_a_gamma_of_2_3(name):
    levels, light = read_photometer_table(DATA / "displays" / name)
    assert len(levels) == 17
    assert (levels[0], light[0], levels[-1], light[-1]) == (0, 0, 1, 1)
    slope, _ = np.polyfit(np.log(levels[1:]), np.log(light[1:]), 1)
    assert slope == pytest.approx(2.3, abs=0.01)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Level (0-255);Lv [cd/m²]", "{level};{light}"),
        ("Gray value,x,Luminance,y", "{level},0.31,{light},0.33"),
        ("  level   luminance (cd/m2)", "  {level}    {light} "),
        ("level,luminance,luminance", "{level},{light},{light}"),
        ("level,L1 (cd/m²),L2 (cd/m²),L3 (cd/m²)", "{level},{light},NaN,{light}"),
        ("level,intensity,luminance", "{level},7,{light}"),
    ],
)
def test_other_layouts_give_the_same_curve(tmp_path, header, row):
    levels, light = read_photometer_table(table(tmp_path, header, row))
    assert levels == pytest.approx([0, 0.2, 0.4, 0.6, 0.8, 1])
    assert light == pytest.approx([0, 0.04, 0.16, 0.36, 0.64, 1])


def test_repeated_readings_are_averaged_over_rows_and_columns(tmp_path):
    path = tmp_path / "monitor.txt"
    path.write_text("level lum1 lum2\n0 0 0\n1 100 100\n.25 5 7\n.5 20 22\n.75 50 52\n.5 24 26\n")
    assert read_photometer_table(path)[1] == pytest.approx([0, 0.06, 0.23, 0.51, 1])


@pytest.mark.parametrize(
    ("header", "row", "cause"),
    [
        ("level,lum_mean,lum_sd", "{level},{light},0.1", "keep one column `luminance`"),
        ("level,lum1,lum2", "{level},{light},1", "too far apart for repeated readings"),
        ("level,luminance,level,luminance", "{level},{light},0,{light}", "more than one column 'level'"),
        ("level,x,y,Y", "{level},0.31,0.33,{light}", "too far apart for repeated readings"),
        ("level,luminance", "{level},NA", "line 2: has no luminance"),
        ("Pixel value L (cd/m²)", "{level} {light}", "needs one column `luminance`"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(tmp_path, header, row, cause):
    assert cause in problems(read_photometer_table, table(tmp_path, header, row))
