"""What tests/ and bench/ share."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public research data, which is not part of the project."""
    folder = Path(os.environ.get("EMKNN_DATA", Path(__file__).parent.parent / "shared/data"))
    if not folder.is_dir():
        pytest.skip(f"no data folder at {folder}: set EMKNN_DATA")
    return folder
