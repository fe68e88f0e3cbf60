"""The results and the progress that a notebook shows."""

import base64
import io
import pickle

import numpy as np
import pytest
from PIL import Image

import factory
from harness.studies import TINY, texture, write_manifest

SMALL = {name: value for name, value in TINY.items() if name not in ("model", "name")}


def test_a_result_has_its_original_and_still_unpacks():
    result = pickle.loads(pickle.dumps(factory.synthesize(texture(0, (32, 32)), "ps", **SMALL)))
    image, scores = result
    assert image is result.image
    assert np.allclose(255 * result.original, texture(0, (32, 32)), atol=0.01)
    assert "ps_" in repr(result)
    assert scores["iterations"] == 4


@pytest.mark.slow
def test_a_notebook_shows_progress_and_the_result(tmp_path):
    import nbformat
    from nbclient import NotebookClient

    bars = []

    class Recording(NotebookClient):
        def _update_display_id(self, display_id, message):
            bars.append(message["content"]["data"].get("text/html", ""))

    write_manifest(tmp_path)
    cells = ["import factory; factory.run('manifest.yaml');", f"factory.synthesize('photos/p0.png', 'ps', **{SMALL})"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    Recording(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert any("<progress" in bar and "of 4 made" in bar for bar in bars)
    assert any("preparing" in bar for bar in bars)
    picture = Image.open(io.BytesIO(base64.b64decode(notebook.cells[1].outputs[-1].data["image/png"])))
    assert picture.width > 2 * 32
