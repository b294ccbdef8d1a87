import os
import subprocess
import sys

import torch
from torch.testing import assert_close

from tests.modules.support import ROOT
from tests.torch.rank import RANKS, SOURCE, Gated, train
from tests.workspaces import write_workspace


def test_two_ranks_that_share_an_empty_cache_train_as_one(device, tmp_path):
    major, minor = torch.cuda.get_device_capability() if device == "cuda" else (8, 0)
    write_workspace(tmp_path / "work", SOURCE, sm=10 * major + minor)
    settings = {"TSUBA_CACHE_DIR": str(tmp_path / "cache"), "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "tests.torch.rank", device]
    ranks = [
        subprocess.Popen([*command, str(rank), tmp_path], cwd=ROOT, env=os.environ | settings) for rank in range(RANKS)
    ]
    try:
        assert [rank.wait(240) for rank in ranks] == [0] * RANKS
    finally:
        for rank in ranks:
            rank.kill()
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in range(RANKS))
    assert_close(first, second, rtol=0, atol=0)
    assert_close(first, train(Gated(torch.mul), "cpu", slice(None)))
