import shutil

import pytest


def program(name):
    """Its path. Without it the test is skipped, which is a failure in CI."""
    return shutil.which(name) or pytest.skip(f"{name} is missing: run scripts/programs {name}")
