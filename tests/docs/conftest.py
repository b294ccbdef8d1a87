import pytest


@pytest.fixture
def libtorch(request):
    """The cache that the tests of tensors keep between runs, as the binding is slow to compile."""
    pytest.importorskip("torch")
    return {"TSUBA_CACHE_DIR": str(request.config.cache.mkdir("libtorch")), "OMP_NUM_THREADS": "1"}
