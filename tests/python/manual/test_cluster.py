"""examples/cluster, with all its ranks on this machine."""

import os
import signal
import subprocess
import sys

import anydevice as ad
import models
import pytest
import standin
from support import ROOT, needs, python_example, run

pytestmark = [pytest.mark.peers, needs("mpirun", "pgrep"), standin.linux_only]
BUDGETS = ROOT / "examples/cluster/small-hosts.toml"
PROMPT = "w19 w78 w39 w55 w36"
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": 1,
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1,
    "OMPI_MCA_btl": "self,tcp",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_rmaps_base_oversubscribe": 1,
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


def mpirun(ranks, *arguments):
    program = [sys.executable, ROOT / "examples/cluster/main.py", *arguments]
    return ["mpirun", "-n", str(ranks), "--bind-to", "none", *program]


def test_smollm2_on_three_ranks_gives_one_processs_tokens():
    asked = ["Why is the sky blue?", "--tokens=24"]
    alone = python_example("chat", *asked, "--device=cpu").stdout
    together = run(*mpirun(3, *asked, "--config", BUDGETS), env=OPEN_MPI, timeout=300)
    assert together.stdout == alone and len(alone.split()) > 10
    too_few = run(*mpirun(1, *asked, "--config", BUDGETS), env=OPEN_MPI, status=1, timeout=300)
    assert "cluster: rank 0: " in too_few.stderr and "has no room" in too_few.stderr


@pytest.mark.parametrize(("ranks", "device"), [(1, "cpu"), (7, "cpu"), (2, "cuda")])
def test_a_gguf_model_gives_numpys_words_on_any_number_of_ranks(ranks, device, tmp_path):
    small = models.SmallLlama(tmp_path)
    ad.DeviceConfig(device=f"{device},cpu").save(config := tmp_path / "devices.toml")
    env = OPEN_MPI | (standin.running_machine() if device == "cuda" else {})
    options = ["--model", small.path, "--config", config, "--tokens=6"]
    result = run(*mpirun(ranks, PROMPT, *options), env=env, timeout=300)
    assert result.stdout.split() == small.answer(PROMPT, 6)[0]
    # Two ranks on one machine do not plan onto one card.
    assert result.stderr.count("  cuda:0 [") == (device == "cuda")


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGINT], ids=["killed", "exception"])
def test_a_rank_that_dies_ends_the_job_with_an_error(fate):
    command = mpirun(3, "Tell me a very long story.", "--tokens=300", "--config", BUDGETS)
    env = os.environ | {name: str(value) for name, value in OPEN_MPI.items()}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as job:
        try:
            assert job.stdout.read(1)
            ranks = sorted(map(int, run("pgrep", "--parent", job.pid).stdout.split()))
            assert len(ranks) == 3
            os.kill(ranks[1], fate)
            assert job.wait(60) != 0
        finally:
            job.terminate()
