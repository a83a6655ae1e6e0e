"""Live pictures for JupyterLab. Each is one call, and holds what was chosen in `settings`.

They need the `notebook` extra.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
