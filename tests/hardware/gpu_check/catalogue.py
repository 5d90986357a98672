"""Every check, in the order of a run.

What says most in the least time is first: whether the kernels and a model are right, and then a
model's speed. The slowest tools are last.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Check:
    # The check is the function `name` of this package's `module`.
    module: str
    name: str
    purpose: str
    # A guess at its time on a GPU, which sets its share of the run's time.
    seconds: int = 12
    # Whether it needs torch to see the device.
    torch: bool = True
    # Whether it can run on the CPU, under --rehearse.
    rehearses: bool = False
    variables: dict[str, str] = field(default_factory=dict)


# fmt: off
CHECKS = [
    Check("doctor", "small_cases", "the op table's small cases match a float64 reference",
          seconds=50, torch=False, rehearses=True),
    Check("chat", "chat_model", "the recorded chat model gives the CPU's logits",
          torch=False, rehearses=True),
    Check("model", "layer_timings", "an 8B model's layer in each format, beside torch and a copy",
          seconds=25, rehearses=True),
    Check("model", "token_and_prompt", "a replayed token and a prompt of that model",
          seconds=20, rehearses=True),
    Check("vulkan", "vulkan_small_cases", "the small cases pass on the card's Vulkan driver too",
          seconds=50, torch=False, rehearses=True),
    Check("vulkan", "vulkan_chat_model", "so does the chat model",
          torch=False, rehearses=True),
    Check("vulkan", "vulkan_model_timings", "the layers, the token and the prompt on Vulkan",
          seconds=40, rehearses=True),
    Check("doctor", "op_table", "every op, dtype and layout matches a float64 reference",
          seconds=80, torch=False, rehearses=True),
    Check("doctor", "products_without_cublas", "so do our own kernels for matmul and linear",
          seconds=20, torch=False, rehearses=True),
    Check("doctor", "kernel_coverage", "those two runs launch every kernel",
          seconds=5, torch=False),
    Check("cublas", "cublas_is_used", "matmul uses cuBLAS if it is present",
          seconds=5, torch=False),
    Check("devices", "discovery", "discovery agrees with torch"),
    Check("values", "edge_cases", "empty and misaligned views, no TF32, and use after an error",
          rehearses=True),
    Check("grids", "large_grids", "results match torch when each grid-stride loop repeats",
          seconds=20, rehearses=True),
    Check("grids", "large_grids_without_cublas", "so do those of our own matmul kernels",
          rehearses=True, variables={"ANYDEVICE_CUBLAS": "0"}),
    Check("values", "huge_tensors", "a tensor may have over 2^32 elements"),
    Check("streams", "side_streams", "an op joins torch's stream, and the host does not wait"),
    Check("capture", "capture", "a graph replays our ops, and one that must wait is refused"),
    Check("capture", "capture_beside_a_thread", "it works though another thread runs our ops"),
    Check("capture", "capture_with_a_drop", "it works though results of ours are dropped"),
    Check("memory", "borrowed_inputs", "500 ops on fresh torch tensors hold none of them"),
    Check("memory", "empty_cache", "empty_cache gives memory back to the driver"),
    Check("devices", "two_gpus", "we and torch can copy our tensor to a second GPU"),
    Check("timings", "timings", "each kernel's time and result, beside torch's",
          seconds=40, rehearses=True),
    Check("timings", "timings_without_cublas", "the same for our own tensor-core products",
          rehearses=True, variables={"ANYDEVICE_CUBLAS": "0"}),
    Check("timings", "first_use", "the time of each op's first call, beside torch's",
          seconds=20, rehearses=True, variables={"CUDA_CACHE_DISABLE": "1"}),
    Check("model", "whole_model", "examples/chat generates beside eager transformers",
          seconds=40, rehearses=True),
    Check("vulkan", "vulkan_op_table", "the whole op table passes on Vulkan",
          seconds=80, torch=False, rehearses=True),
    Check("vulkan", "vulkan_timings", "each Vulkan kernel's time and result, beside torch's",
          seconds=40, rehearses=True),
    Check("sanitizer", "memcheck", "compute-sanitizer finds no stray access",
          seconds=50, torch=False),
    Check("sanitizer", "racecheck", "compute-sanitizer finds no race in shared memory",
          seconds=50, torch=False),
]
# fmt: on

BY_NAME = {check.name: check for check in CHECKS}
