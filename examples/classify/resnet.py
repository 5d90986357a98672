"""A ResNet of basic blocks, such as ResNet-18, with timm's names for the weights."""

import anydevice as ad


class ResNet:
    def __init__(self, weights: dict[str, ad.Tensor]) -> None:
        self.fc = weights["fc.weight"], weights["fc.bias"]
        # Each convolution's weight and bias, with the batch norm after it folded in.
        self.convolutions = {}
        for name in (key.removesuffix(".weight") for key, w in weights.items() if w.ndim == 4):
            norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
            scale = weights[f"{norm}.weight"] / ad.sqrt(weights[f"{norm}.running_var"] + 1e-5)
            bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale
            self.convolutions[name] = weights[f"{name}.weight"] * scale.reshape(-1, 1, 1, 1), bias
        self.blocks = sorted({n.removesuffix(".conv2") for n in self.convolutions if "conv2" in n})

    def logits(self, images: ad.Tensor) -> ad.Tensor:
        """Takes (batch, 3, height, width), and gives (batch, classes)."""
        x = ad.conv(images, *self.convolutions["conv1"], stride=2, padding=3, activation="relu")
        x = ad.max_pool(x, 3, stride=2, padding=1)
        for block in self.blocks:
            first, second = (self.convolutions[f"{block}.conv{number}"] for number in (1, 2))
            shortcut = self.convolutions.get(f"{block}.downsample.0")
            h = ad.conv(x, *first, stride=2 if shortcut else 1, padding=1, activation="relu")
            x = ad.conv(x, *shortcut, stride=2) if shortcut else x
            x = ad.relu(x + ad.conv(h, *second, padding=1))
        return ad.linear(ad.mean(x, axis=(2, 3)), *self.fc)
