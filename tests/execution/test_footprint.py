"""What the package writes outside an output, which libraries it loads, and what it changes in a caller's process."""

import shutil
import sys

import pytest

import factory
from factory import cache
from harness.studies import ROOT, TINY, write_manifest
from tests.execution.subprocesses import run_python
from tests.support import linux_only


def test_the_cache_follows_the_variable_then_the_platform_and_is_never_read_only(tmp_path, monkeypatch):
    monkeypatch.setenv("FACTORY_CACHE", str(tmp_path / "mine"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert cache.writable_folder() == tmp_path / "mine"

    (tmp_path / "mine/filled").write_text("beforehand")
    with monkeypatch.context() as patch:
        patch.setattr(cache, "can_write", lambda folder: False)
        patch.setattr("tempfile.tempdir", str(tmp_path))
        assert cache.cached("filled") == tmp_path / "mine/filled"
        assert cache.cached("new").parent.name.startswith("stimulus-factory-")

    monkeypatch.delenv("FACTORY_CACHE")
    if sys.platform == "linux":
        assert cache.writable_folder() == tmp_path / "xdg/stimulus-factory"


@pytest.mark.slow
@linux_only
def test_a_read_only_install_and_home(tmp_path):
    """Root may write into any folder, so files stand in the places of the home and of each `__pycache__`."""
    install = tmp_path / "install"
    shutil.copytree(ROOT / "factory", install / "factory", ignore=shutil.ignore_patterns("__pycache__"))
    for package in list(install.rglob("__init__.py")):
        (package.parent / "__pycache__").touch()
    (tmp_path / "home").touch()
    (tmp_path / "temporary").mkdir()
    write_manifest(tmp_path, pictures=1, seeds=1)
    script = """
        import factory
        assert "install" in factory.__file__
        assert factory.run("manifest.yaml").complete
    """
    no_caches = dict.fromkeys(["FACTORY_CACHE", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], "")
    run_python(script, tmp_path, PYTHONPATH=install, HOME=tmp_path / "home", TMPDIR=tmp_path / "temporary", **no_caches)
    assert list((tmp_path / "temporary").glob("stimulus-factory-*/kernels/*/*/*.nbi"))


@pytest.mark.slow
@linux_only
def test_a_callers_process_is_left_as_it_was_found(tmp_path):
    write_manifest(tmp_path, pictures=1, seeds=1)
    script = """
        import csv, os, signal, numba, numpy, psutil, pyvips, torch, factory

        def state():
            handlers = [signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)]
            settings = torch.get_num_threads(), numba.config.CACHE_DIR, pyvips.cache_get_max(), csv.field_size_limit()
            return dict(os.environ), os.getcwd(), handlers, settings

        before = state()
        factory.run("manifest.yaml")
        factory.synthesize("sample:gravel", "ps", iterations=1)
        assert state() == before

        # A large block of memory still goes back to the system when it is freed.
        block = numpy.ones(2**25)
        with_block = psutil.Process().memory_info().rss
        del block
        assert with_block - psutil.Process().memory_info().rss > 2**27
    """
    run_python(script, tmp_path)


@pytest.mark.slow
def test_reading_and_a_finished_run_load_neither_pytorch_nor_ray(tmp_path):
    with_network = {"model": "conv1", "network": "vgg16", "size": 32, "iterations": 2}
    factory.run(write_manifest(tmp_path, models=[TINY, with_network]))
    script = """
        import sys, factory, factory.commands.app
        factory.run("manifest.yaml")
        factory.status("manifest.yaml")
        factory.query("out", "FROM stimuli")
        factory.pick("out", "set")
        print({"torch", "ray", "boto3", "skimage"} & set(sys.modules))
    """
    assert run_python(script, tmp_path) == "set()\n"
