"""Temporal and relational machine learning for science."""

import lazy_loader

# Public names are listed in the stub beside this file, and imported on first use so that the
# command starts without any numerical library.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.3.0"
