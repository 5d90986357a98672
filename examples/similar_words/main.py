"""Print the words whose embeddings are nearest to a word's."""

import argparse
import sys
from pathlib import Path

import anydevice as ad

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def nearest(embeddings: ad.Tensor, query: int, count: int, device: str) -> list[tuple[int, float]]:
    """The rows nearest to row `query`, each with its cosine similarity."""
    # Rows of root mean square 1 have the width times their cosine as their product.
    rows = ad.rms_norm(embeddings.to(device).astype("float32"), eps=1e-30)
    cosines = rows @ rows[query] / rows.shape[1]
    scores, found = ad.top_k(cosines, min(count + 1, len(rows)))
    pairs = zip(found.tolist(), scores.tolist(), strict=True)
    return [(row, score) for row, score in pairs if row != query][:count]


def download() -> Path:
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        sys.exit("similar_words: pass --model, or run: pip install huggingface_hub")
    hf_hub_download(MODEL, "vocab.txt")
    return Path(hf_hub_download(MODEL, "model.safetensors"))


def run(word: str, device: str | None, model: Path | None, count: int) -> None:
    model = model or download()
    weights = ad.load_safetensors(model)
    name = next((name for name in weights if name.endswith("word_embeddings.weight")), None)
    if name is None:
        raise ValueError(f"{model} has no word_embeddings.weight matrix")
    with model.with_name("vocab.txt").open(encoding="utf-8-sig") as file:
        words = [line.rstrip("\n") for line in file]
    known = word if word in words else word.lower()
    if known not in words:
        raise ValueError(f"{word!r} is not in the vocabulary")
    device = device or str(ad.select("auto").device)
    for row, score in nearest(weights[name][: len(words)], words.index(known), count, device):
        print(f"{score:.4f}  {''.join(c if c.isprintable() else '?' for c in words[row])}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("word")
    parser.add_argument("--device", help="where to run [the best device]")
    parser.add_argument(
        "--model",
        type=Path,
        help=f"a BERT-style safetensors file, with its vocab.txt beside it [{MODEL}]",
    )
    parser.add_argument("--count", type=int, default=10)
    try:
        run(**vars(parser.parse_args()))
    except (ad.Error, OSError, ValueError) as error:
        sys.exit(f"similar_words: {error}")
