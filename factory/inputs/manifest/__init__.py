"""The manifest as it is written: its YAML, its sweeps and its list of images. Start at reading.py."""
