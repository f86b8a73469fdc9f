import pytest

from tests.record.logs import recorded


@pytest.fixture(scope="session")
def full(tmp_path_factory):
    """A log with raw frames, and its drive."""
    path = tmp_path_factory.mktemp("logs") / "full.mcap"
    return path, recorded(path, length_m=5)


@pytest.fixture(scope="session")
def plain(tmp_path_factory):
    """The same drive with previews only."""
    path = tmp_path_factory.mktemp("logs") / "plain.mcap"
    return path, recorded(path, pictures="previews", length_m=5)
