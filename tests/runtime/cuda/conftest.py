import pytest

import tsuba
from tests.launch.fixture import write_folder
from tsuba.runtime import open_kernels


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    major, minor = tsuba.device("cuda").capability
    return write_folder(tmp_path_factory.mktemp("generated"), sorted({"sm_80", f"sm_{major}{minor}"}))


@pytest.fixture(scope="session")
def kernels(folder):
    """Shared, so that refusals also pass through the launchers that earlier launches specialised."""
    return open_kernels(folder)


@pytest.fixture
def gpu():
    return tsuba.device("cuda")
