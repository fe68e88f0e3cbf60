import pytest

from factory.answers.figures import drawing


@pytest.fixture
def figures(monkeypatch):
    """Keeps the figures by their names, in place of rendering them, which is slow."""
    by_name = {}
    monkeypatch.setattr(drawing, "save", lambda figure, path: by_name.update({path.name: figure}))
    return by_name
