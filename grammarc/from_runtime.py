"""The runtime's public names, as a module of this package: `lazy_loader` follows only relative imports."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from grammarc_runtime import *  # noqa: F403
    from grammarc_runtime import __version__ as __version__
else:
    from grammarc_runtime import __getattr__  # noqa: F401
