"""A torch.device through Rust and libc10, and back."""

import pytest
import torch
from c10_devices import next_of


@pytest.mark.parametrize("given", [torch.device("cuda:1"), "cuda:1", ("cuda", 1)])
def test_a_torch_device_comes_back(given):
    found = next_of(given)
    assert type(found) is torch.device
    assert found == torch.device("cuda:2")


def test_an_index_that_does_not_fit_is_an_error():
    with pytest.raises(ValueError, match="index 128 is out of range"):
        next_of(torch.device("cuda:127"))
    with pytest.raises(ValueError, match="index cannot be -56"):
        next_of(torch.device("cuda", 200))


def test_a_rocm_build_keeps_its_name_for_amd_cards(monkeypatch):
    monkeypatch.setattr(torch.version, "hip", "7.0")
    assert next_of(torch.device("cuda:0")) == next_of("hip:0") == torch.device("cuda:1")


def test_a_plugin_keeps_its_name():
    torch.utils.rename_privateuse1_backend("npu")
    assert next_of(torch.device("npu:1")) == next_of("privateuseone:1") == torch.device("npu:2")
