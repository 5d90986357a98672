"""Whisper's input: the logarithm of a mel spectrogram, found on the device by a convolution."""

import math
from typing import Any

import anydevice as ad


class Spectrogram:
    def __init__(self, settings: dict[str, Any], device: ad.Device) -> None:
        """Takes the model's preprocessor_config.json."""
        self.samples, self.hop = settings["n_samples"], settings["hop_length"]
        size = settings["n_fft"]
        angles = ad.arange(size, dtype="float64") * (math.tau / size)
        phases = ad.arange(size // 2 + 1, dtype="float64").reshape(-1, 1, 1) * angles
        # These filters are the Fourier transform's waves under a Hann window.
        waves = ad.concat([ad.cos(phases), ad.sin(phases)]) * (0.5 - 0.5 * ad.cos(angles))
        self.waves = waves.astype("float32").to(device)
        self.bands = ad.asarray(settings["mel_filters"], "float32", device)

    def of(self, sound: ad.Tensor) -> ad.Tensor:
        """Takes up to `samples` samples, and gives (1, bands, frames)."""
        whole = ad.pad(sound, (0, self.samples - sound.shape[0]))
        whole = ad.pad(whole, self.waves.shape[-1] // 2, mode="reflect")
        parts = ad.conv(whole.reshape(1, 1, -1), self.waves, stride=self.hop)[0, :, :-1]
        power = ad.sum((parts * parts).reshape(2, -1, parts.shape[-1]), axis=0)
        levels = ad.log(ad.maximum(self.bands @ power, 1e-10)) / math.log(10)
        return ((ad.maximum(levels, ad.max(levels) - 8) + 4) / 4)[None]
