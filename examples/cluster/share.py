"""Each rank reports its devices, gets its plan, and loads only its share of the model."""

import json
import sys
import tempfile
from pathlib import Path

import anydevice as ad
import checkpoint
from checkpoint import Checkpoint
from mpi4py import MPI
from settings import Settings


def load(
    path: Path, model: Checkpoint, config: ad.DeviceConfig, capacity: int, world: MPI.Intracomm
) -> Checkpoint:
    inventories, plans = world.gather(_inventory(world)), None
    if inventories:
        cache = config.reserve_per_block or _cache_bytes(model.settings, capacity)
        planner = ad.DeviceConfig.from_dict(config.to_dict() | {"reserve_per_block": cache})
        plans = planner.plan_cluster(path, inventories, only=model.modules)
        print(*plans, sep="\n", file=sys.stderr, flush=True)
    plans = world.bcast(plans)
    plan = plans[world.rank]
    # Every block needs this small tensor, which a plan gives to one rank.
    common = {name for other in plans for name in other.modules if name == "rope_freqs"}
    device_map = dict.fromkeys(common, "cpu") | plan.device_map
    follower = ad.DeviceConfig.from_dict(config.to_dict() | {"device_map": device_map})
    only = model.modules if plan.modules == [""] else [*plan.modules, *common]
    return checkpoint.load(path, follower, only)


def _cache_bytes(settings: Settings, capacity: int) -> int:
    """The most that one block keeps of earlier tokens."""
    itemsize = ad.finfo(settings.cache_dtype).bits // 8
    keys_and_values = 2 * settings.key_heads * capacity * settings.head_size * itemsize
    if not (sizes := settings.recurrence):
        return keys_and_values
    state = sizes.channels * sizes.taps + sizes.heads * sizes.key_size * sizes.value_size
    return max(keys_and_values, 4 * state)


def _inventory(world: MPI.Intracomm) -> ad.Inventory:
    """Ranks that share a machine take its GPUs in turn, and equal parts of its memory."""
    machine, found = world.Split_type(MPI.COMM_TYPE_SHARED), ad.discover()
    # Where the launcher has masked the GPUs, each rank sees others.
    seen = machine.allgather([(info.device, info.uuid) for info in found.devices])
    sharing = [rank for rank, devices in enumerate(seen) if devices == seen[machine.rank]]
    stored, own = json.loads(found.to_json()), []
    for info, entry in zip(found.devices, stored["devices"], strict=True):
        if info.device == "cpu":
            sizes = [key for key in ("memory_total", "memory_free") if entry.get(key)]
            own.append(entry | {key: entry[key] // machine.size for key in sizes})
        elif sharing[(info.device.index or 0) % len(sharing)] == machine.rank:
            own.append(entry)
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "inventory.json")).write_text(json.dumps(stored | {"devices": own}))
        return ad.Inventory.from_file(file)
