"""Run the chat model across the ranks of an MPI job, each of which holds a share of it.

mpirun -n 3 --bind-to none python examples/cluster/main.py "Why is the sky blue?"
"""

import argparse
import sys
import traceback
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "chat"))

import anydevice as ad
import checkpoint
import locate
import share
from families import DECODERS
from mpi4py import MPI
from pipeline import Pipeline
from text import Text, printable


def run(arguments: argparse.Namespace, world: MPI.Intracomm) -> None:
    config = ad.DeviceConfig.from_file(arguments.config) if arguments.config else ad.DeviceConfig()
    config.apply()
    path = locate.model(arguments.model)
    described = checkpoint.describe(path)
    text = Text(described, checkpoint.folder_of(path), arguments.tokenizer)
    prompt = text.tokens([arguments.prompt])
    capacity = min(len(prompt) + arguments.tokens, described.settings.context)
    model = share.load(path, described, config, capacity, world)
    pipeline = Pipeline(DECODERS[model.settings.architecture](model, capacity), world)
    answer = pipeline.answer(prompt, text.chooser, arguments.tokens)
    if world.rank == 0:
        text.stream(answer)
    else:
        list(answer)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt")
    parser.add_argument(
        "--model", default=locate.DEFAULT, help="GGUF, safetensors or a hub name, on every host"
    )
    parser.add_argument("--tokenizer", type=Path, help="default: tokenizer.json beside the model")
    parser.add_argument("--config", type=Path, help="a device config, which holds for each rank")
    parser.add_argument("--tokens", type=int, default=256, help="the most to generate")
    given, everyone = parser.parse_args(), MPI.COMM_WORLD
    if given.tokens < 0:
        parser.error("--tokens must not be negative")
    # A rank that only exited would leave the others waiting for it.
    try:
        run(given, everyone)
    except (ad.Error, OSError, ValueError) as error:
        print(printable(f"cluster: rank {everyone.rank}: {error}"), file=sys.stderr, flush=True)
        everyone.Abort(1)
    except BaseException:
        traceback.print_exc()
        everyone.Abort(1)
