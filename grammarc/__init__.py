"""Compile grammars to exact token masks, and search language models under them.

The public names are listed in `__init__.pyi`, and each is imported when first used. Submodules other than
`beamsearch` are internal.
"""

import lazy_loader

from grammarc import old_pickles  # noqa: F401

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
