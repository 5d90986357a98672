"""A device and a tensor go to a Ray task and back. With `num_gpus=1`, Ray sets the task's mask, and
`select` gives the one card that it leaves."""

import os
import site
import tempfile
from pathlib import Path

import anydevice as ad

# Ray reads these on import. They keep it on the loopback interface.
os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
import ray

# Ray asks cloud metadata servers where it runs, unless the home folder has a cluster config.
home = tempfile.TemporaryDirectory()
Path(home.name, "ray_bootstrap_config.yaml").write_text("{}")
os.environ.update(PYTHONUSERBASE=site.getuserbase(), HOME=home.name)


@ray.remote
def double(x: ad.Tensor, origin: ad.Device) -> tuple[ad.Device, ad.Tensor]:
    device = ad.select("auto").device
    return device, (x.to(device) * 2).to(origin)


with ray.init(address="local", num_cpus=1, include_dashboard=False, _node_ip_address="127.0.0.1"):
    device, doubled = ray.get(double.remote(ad.asarray([1, 2], "float32"), ad.Device("cpu")))
    print(repr(device), doubled)
