import pytest

import symmotbf as sm


@pytest.fixture
def reloaded(tmp_path):
    """Saves a network, and loads it again."""

    def through_file(network, name="network.json"):
        network.save(tmp_path / name)
        return sm.load(tmp_path / name)

    return through_file


@pytest.fixture
def loaded(tmp_path):
    """Loads a file with this content."""

    def from_content(content, name):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return sm.load(tmp_path / name)

    return from_content
