"""Texture and texform stimuli for vision science."""

import lazy_loader

__version__ = "0.2.0"
# Each name in __init__.pyi is imported on first use, so that start-up is instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
