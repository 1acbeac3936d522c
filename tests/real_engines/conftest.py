import os
import socket

import pytest


def pytest_configure():
    if [name for _, name in socket.if_nameindex()] != ["lo"] or os.environ.get("HF_HUB_OFFLINE") != "1":
        raise pytest.UsageError("vLLM and Ray reach outward by default, so run these tests with .ci/engines")
