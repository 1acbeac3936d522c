"""All that inference needs: vocabularies, saved grammars, matchers and searches.

The public names are listed in `__init__.pyi`, and each is imported when first used. Submodules are internal.
"""

import lazy_loader

from grammarc_runtime import old_pickles  # noqa: F401

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
