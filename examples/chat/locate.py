"""Finds the model that --model names, on disk or on the Hugging Face hub."""

import re
from pathlib import Path

import config_json
from table import Table

DEFAULT = "HuggingFaceTB/SmolLM2-135M-Instruct"


def model(name: str) -> Path:
    path = Path(name)
    if name and path.exists():
        return path
    absent = f"there is no file or folder {name!r}"
    is_file_name = path.suffix.lower() in (".gguf", ".json", ".safetensors")
    if is_file_name or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name, re.ASCII):
        raise ValueError(f"{absent}; a hub name looks like owner/model")
    # The classes of the hub's errors differ between its releases.
    try:
        folder = _download_settings(name)
    except Exception as error:
        raise ValueError(f"{absent}, and the hub did not give that model: {error}") from error
    if not (folder / "config.json").exists():
        raise ValueError(f"{name} has no config.json; for GGUF, download a file and give its path")
    # A model that will be refused is refused before its weights are downloaded.
    config_json.read(Table.read(folder / "config.json"))
    try:
        _download_weights(name, folder)
    except Exception as error:
        raise ValueError(f"the hub did not give the weights of {name}: {error}") from error
    return folder


def _download_settings(name: str) -> Path:
    from huggingface_hub import snapshot_download, utils

    # snapshot_download draws a bar even where every file is in the cache.
    was_quiet = utils.are_progress_bars_disabled()
    if not was_quiet:
        utils.disable_progress_bars()
    folder = snapshot_download(name, allow_patterns=["*.json", "*.jinja"])
    if not was_quiet:
        utils.enable_progress_bars()
    return Path(folder)


def _download_weights(name: str, folder: Path) -> None:
    from huggingface_hub import hf_hub_download

    index = Table.read_if_present(folder / "model.safetensors.index.json")
    files = set(index.get("weight_map", dict, {}).values()) if index else {"model.safetensors"}
    for file in sorted(files):
        hf_hub_download(name, file, revision=folder.name)
