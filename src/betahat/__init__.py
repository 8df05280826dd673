"""Linear regression with R's numbers: the fit, its tests, checks, plots and plain words."""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)  # see __init__.pyi
