"""The pictures that ship in scikit-image's wheel. Its other samples would need a download."""

from importlib.util import find_spec
from pathlib import Path

from factory.errors import BadInput, unknown

_FILES = {
    "astronaut": "astronaut.png",
    "brick": "brick.png",
    "camera": "camera.png",
    "cell": "cell.png",
    "chelsea": "chelsea.png",
    "clock": "clock_motion.png",
    "coffee": "coffee.png",
    "coins": "coins.png",
    "grass": "grass.png",
    "gravel": "gravel.png",
    "horse": "horse.png",
    "hubble_deep_field": "hubble_deep_field.jpg",
    "immunohistochemistry": "ihc.png",
    "moon": "moon.png",
    "page": "page.png",
    "retina": "retina.jpg",
    "rocket": "rocket.jpg",
    "text": "text.png",
}


def sample_path(name: str) -> Path:
    """Returns the file that `sample:NAME` stands for."""
    if name not in _FILES:
        raise BadInput(unknown("sample", name, _FILES))
    package = find_spec("skimage")  # importing the package would take half a second
    assert package and package.origin
    return Path(package.origin).parent / "data" / _FILES[name]
