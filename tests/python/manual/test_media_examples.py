"""examples/classify and examples/transcribe."""

import numpy as np
import pytest
import standin
import vulkan
from support import needs, python_example, run

pytestmark = pytest.mark.peers


def on(device):
    return {"env": vulkan.machine()} if device != "cpu" else {}


def devices(*marks):
    gpu = pytest.param("vulkan:0", marks=[standin.linux_only, *marks])
    return pytest.mark.parametrize("device", ["cpu", gpu])


def write_rings(path):
    from PIL import Image

    y, x = np.mgrid[-150:150, -210:211]
    rings = np.hypot(x, y)[..., None] // [14, 14, 28] % 2 * [250, 200, 180]
    Image.fromarray(rings.astype(np.uint8)).save(path)
    return path


@devices()
def test_an_image_gets_the_labels_of_timm(device, tmp_path):
    result = python_example(
        "classify", write_rings(tmp_path / "a.png"), "--device", device, **on(device)
    )
    shares, labels = zip(*(line.split(" ", 1) for line in result.stdout.splitlines()), strict=True)
    # timm 1.0.32 gives these.
    assert labels[:2] == ("maze, labyrinth", "coil, spiral, volute, whorl, helix")
    assert list(map(float, shares[:2])) == pytest.approx([0.8291, 0.0967], abs=1e-3)


@needs("espeak-ng")
@devices(pytest.mark.slow)
def test_speech_gets_the_transcript_of_transformers(torch, device, tmp_path):
    import soundfile
    import soxr
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    path, name = tmp_path / "a.wav", "openai/whisper-tiny"
    run(
        "espeak-ng",
        "-s",
        140,
        "-w",
        path,
        "The weather is very nice today, so we walk to the park.",
    )
    samples, rate = soundfile.read(path, dtype="float32")
    processor, sound = WhisperProcessor.from_pretrained(name), soxr.resample(samples, rate, 16_000)
    given = processor(sound, sampling_rate=16_000, return_tensors="pt")
    tokens = WhisperForConditionalGeneration.from_pretrained(name).generate(**given)
    expected = processor.decode(tokens[0], skip_special_tokens=True).strip()
    assert "today" in expected
    soundfile.write(path, np.stack([samples, samples], 1), rate, "PCM_24")
    assert (
        python_example("transcribe", path, "--device", device, **on(device)).stdout
        == expected + "\n"
    )


@pytest.mark.parametrize("name", ["classify", "transcribe"])
def test_a_file_of_another_kind_is_named(name, tmp_path):
    (tmp_path / "notes.txt").write_text("words")
    error = python_example(name, tmp_path / "notes.txt", "--device=cpu", status=1).stderr
    assert "notes.txt" in error and "Traceback" not in error
