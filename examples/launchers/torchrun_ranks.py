"""Each of torchrun's processes gets a device of its own. The argument is an optional inventory.

This rendezvous is through a file, because torchrun's default listens on every interface:

    TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1 torchrun --nproc-per-node 4 --local-addr 127.0.0.1 \\
        --rdzv-backend c10d --rdzv-conf store_type=file examples/launchers/torchrun_ranks.py \\
        tests/fixtures/inventories/four-gpu-node.json
"""

import os
import sys

import anydevice as ad

inventory = ad.Inventory.from_file(sys.argv[1]) if len(sys.argv) > 1 else None
device = ad.select("auto", inventory).device
sys.stdout.write(f"rank {os.environ['LOCAL_RANK']}: {device}\n")
