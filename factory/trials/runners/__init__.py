"""The programs that show the trials. `site.py` writes the one in `web/`, and `lab.py` the one in `psychopy_files/`."""
