"""Selection from Python and the shell. tests/select.rs covers the rules."""

import json
import pickle
import sys
from pathlib import Path

import anydevice as ad
import pytest
from support import ROOT, command, refused, run

NODE_FILE = ROOT / "tests/fixtures/inventories/four-gpu-node.json"
NODE = ad.Inventory.from_file(NODE_FILE)


def test_python_and_the_command_give_one_answer():
    choice = ad.select("GPU", inventory=NODE, min_memory="50 GiB")
    arguments = ["select", "GPU", "--inventory", NODE_FILE, "--min-memory", "50 GiB"]
    report = json.loads(command(*arguments, "--json").stdout)
    assert command(*arguments).stdout == f"{choice.device}\n" == "cuda:1\n"
    assert command(*arguments, "--explain").stdout == f"cuda:1\n{choice.explain()}\n"
    assert [c["reasons"] for c in report["candidates"]] == [c.reasons for c in choice.candidates]
    assert choice.candidates[1].reasons == {"memory": "2.0 GiB is free, and min_memory is 50GiB"}


def test_a_request_can_be_a_device_or_a_list():
    assert ad.select(ad.Device("cuda", 2), NODE).info.pci == "0000:9a:00.0"
    assert ad.select(["mps", ad.DeviceType.CPU], NODE).device == ad.Device("cpu")
    assert ad.select(inventory=NODE, backends=["cpu"], min_memory=1).device == ad.Device("cpu")


def test_choices_compare_by_value():
    assert len({ad.select("gpu", NODE), ad.select("gpu", NODE, backends=None)}) == 1


def test_a_request_has_an_order_and_backends_are_not_requests():
    with refused(TypeError, "a request must be a string, a device or a list of them, not set"):
        ad.select({"cuda", "cpu"}, NODE)
    with refused(ValueError, '"gpu" is a request, not a back end'):
        ad.select("auto", NODE, backends={"gpu"})


def test_the_environment_overrides_auto_alone_and_the_explanation_says_so(monkeypatch):
    monkeypatch.setenv("ANYDEVICE_DEVICE", " CUDA:3 ")
    assert "ANYDEVICE_DEVICE=CUDA:3 in place of auto" in ad.select("auto", NODE).explain()
    assert [str(ad.select(request, NODE).device) for request in ("auto", "cpu")] == [
        "cuda:3",
        "cpu",
    ]
    monkeypatch.setenv("ANYDEVICE_DEVICE", "cuda:9")
    with refused(RuntimeError, "ANYDEVICE_DEVICE=cuda:9 in place of auto: cuda:9 is not available"):
        ad.select("auto", NODE)


def test_the_innermost_launcher_gives_the_rank(monkeypatch):
    variables = ["SLURM_LOCALID", "FLUX_TASK_LOCAL_ID", "PMI_LOCAL_RANK", "PALS_LOCAL_RANKID"]
    variables += ["MPI_LOCALRANKID", "MV2_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK"]
    for rank, variable in enumerate([*variables, "LOCAL_RANK"], start=1):
        monkeypatch.setenv(variable, str(rank))
        choice = ad.select("auto", NODE)
        assert choice.device.index == rank % 4
        assert f"{variable}={rank}" in choice.explain()
    assert ad.select("auto", NODE, local_rank=2).device.index == 2
    monkeypatch.setenv("LOCAL_RANK", "-1")
    assert ad.select("auto", NODE).device.index == 3
    monkeypatch.setenv("LOCAL_RANK", "first")
    with refused(ValueError, 'LOCAL_RANK is "first"'):
        ad.select("auto", NODE)


@pytest.mark.parametrize(
    ("variables", "index"),
    [
        ({"SLURM_NTASKS": "1"}, 1),
        ({"SLURM_JOB_ID": "7", "SLURM_NTASKS": "4"}, 1),
        ({"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_STEP_TASKS_PER_NODE": "1(x2)"}, 1),
        ({"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_STEP_TASKS_PER_NODE": "4,1"}, 0),
    ],
)
def test_a_lone_slurm_task_is_no_rank(monkeypatch, variables, index):
    for name, value in {"SLURM_LOCALID": "0", **variables}.items():
        monkeypatch.setenv(name, value)
    assert ad.select("auto", NODE, prefer="free").device.index == index


def test_a_busy_card_loses_and_the_explanation_says_why():
    choice = ad.select("auto", NODE)
    assert choice.device.index == 1
    assert choice.candidates[1].reasons == {
        "outranked": "others have nearly filled it, and cuda:1 has as much room or more"
    }
    assert ad.DeviceConfig(prefer="free").select(NODE).device.index == 1
    assert command("select", "--prefer=free", "--inventory", NODE_FILE).stdout == "cuda:1\n"
    with refused(ValueError, 'write "total" or "free"'):
        ad.select(prefer="most")


def test_select_all_gives_the_best_back_ends_devices_on_every_rank(monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "2")
    assert [d.index for d in ad.select_all("gpu", NODE)] == [0, 1, 2, 3]
    assert [d.index for d in ad.select_all("auto", NODE, min_memory="50GiB")] == [1, 2]
    assert ad.select_all("auto", NODE, min_memory="100GiB") == [ad.Device("cpu")]
    with refused(RuntimeError, "min_memory is 100GiB"):
        ad.select_all("gpu", NODE, min_memory="100GiB")


@pytest.mark.filterwarnings("error")
def test_a_rank_falls_back_to_the_cpu_only_by_request_and_is_warned():
    with refused(RuntimeError, "local_rank=0 has cuda:0, and falls back only by a list"):
        ad.select("auto", NODE, min_memory="8GiB", local_rank=0)
    text = "local_rank=0 runs on cpu, and not on cuda:0: 2.0 GiB is free"
    with pytest.warns(ad.AnydeviceWarning, match=text):
        ad.select("auto,cpu", NODE, min_memory="8GiB", local_rank=0)
    options = ["--inventory", NODE_FILE, "--min-memory=8GiB", "--local-rank=0"]
    assert text in command("select", "cuda,cpu", *options).stderr
    ad.select("cpu", NODE, local_rank=0)
    ad.select("auto", NODE, min_memory="8GiB", local_rank=1)


def test_a_choice_pickles_and_goes_to_json():
    choice = ad.select("gpu", NODE)
    assert pickle.loads(pickle.dumps(choice)) == choice
    stored = json.loads(choice.to_json())
    assert (stored["asked"], stored["device"]) == ("gpu", str(choice.device))
    assert stored["devices"] == json.loads(NODE.to_json())["devices"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_listed_inventory_replays_however_the_shell_saved_it(tmp_path, encoding):
    path = tmp_path / "machine.json"
    path.write_text(command("list", "--json").stdout, encoding, newline="\r\n")
    assert str(ad.Inventory.from_file(path).devices[0].device) == "cpu"
    assert command("select", "cpu", "--inventory", path).stdout == "cpu\n"


def test_an_inventory_pickles_and_prints_as_a_table():
    assert pickle.loads(pickle.dumps(NODE)) == NODE
    assert repr(NODE).splitlines()[::2][:2] == [
        "DEVICE  BACK END  NAME                   MEMORY     FREE      PCI           DETAILS",
        "cuda:0  cuda      NVIDIA H100 80GB HBM3  80.0 GiB   2.0 GiB   0000:1b:00.0",
    ]


def test_exit_statuses_tell_a_refusal_from_bad_usage(tmp_path):
    assert 'did you mean "cuda"?' in command("select", "cdua", status=1).stderr
    assert "absent" in command("select", "--inventory", tmp_path / "absent", status=1).stderr
    assert "--json" in command("list", "--jsno", status=2).stderr


@pytest.mark.peers
def test_four_torchrun_processes_land_on_four_devices():
    torchrun = [Path(sys.executable).with_name("torchrun"), "--nproc-per-node=4"]
    torchrun += ["--local-addr=127.0.0.1", "--rdzv-backend=c10d", "--rdzv-conf=store_type=file"]
    script = ROOT / "examples/launchers/torchrun_ranks.py"
    env = {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": 1}
    lines = run(*torchrun, script, NODE_FILE, env=env).stdout.splitlines()
    assert sorted(lines) == [f"rank {rank}: cuda:{rank}" for rank in range(4)]


@pytest.mark.peers
def test_a_device_and_a_tensor_go_to_a_ray_task_and_back():
    output = run(sys.executable, ROOT / "examples/launchers/ray_task.py").stdout
    assert "Device('cpu') Tensor([2.0, 4.0], shape=(2,), dtype=float32, device=cpu)" in output
