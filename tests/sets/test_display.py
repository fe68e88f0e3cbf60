"""A set that is corrected for a monitor's gamma, or for its measured curve."""

import numpy as np
import pytest
from PIL import Image

import factory
from factory.sets.display.curves import read_display
from tests.support import problems

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("sets")]


def images_of(picked):
    names = dict.fromkeys(row[name] for row in picked.rows for name in ("image", "original"))
    return [np.asarray(Image.open(picked.folder / name), float) for name in names]


def test_gamma_corrects_the_set_and_the_trials_fade_in_light(five_textures, tmp_path):
    linear, corrected = (
        factory.pick(five_textures, tmp_path / str(gamma), bits=16, gamma=gamma) for gamma in (None, 2.2)
    )
    assert np.abs(65535 * (images_of(corrected)[0] / 65535) ** 2.2 - images_of(linear)[0]).max() < 2
    assert "monitor gamma of 2.2" in (corrected.folder / "methods.md").read_text("utf-8")
    patches = []
    for picked in linear, corrected:
        trial = factory.oddity_trials(picked.folder, picked.folder / "trials", 1, observers=1)[0]
        patches.append(np.asarray(Image.open(picked.folder / "trials" / trial["image_1"])) / 65535)
    assert 255 * patches[1][0, 0] == pytest.approx(186)
    assert np.abs(patches[1] ** 2.2 - patches[0]).max() < 1 / 255


def test_a_measured_table_is_inverted(tmp_path):
    def light(level):
        return 0.4 + 200 * (0.8 * level**2.4 + 0.2 * level**1.3)

    lines = [f"{level};{light(level / 255):.3f}".replace(".", ",") for level in (*range(255, -1, -17), 0)]
    table = tmp_path / "lab.csv"
    table.write_text("Monitor 2\nGray level;Luminance (cd/m2)\n" + "\n".join(lines))
    wanted = np.linspace(0, 1, 101)
    assert np.abs((light(read_display(table).levels_for(wanted)) - 0.4) / 200 - wanted).max() < 0.001
    for text, cause in [
        ("level,luminance\n0,1\n255,9", "at least 5 levels"),
        ("level,luminance\n0,1\n50,3\n99,2\n200,7\n255,9", "does not rise at level 99"),
        ("level,luminance\n0,1\n50,dark", "line 3"),
        ("level,red\n0,1", "one column `luminance`"),
    ]:
        table.write_text(text)
        assert cause in problems(read_display, table)
    assert "not its inverse" in problems(read_display, 0.45)
    assert "No such file" in problems(read_display, "gone.csv")
