import anydevice as ad
import pytest

FLAGS = ["peers", "sanitizers", "slow"]


def pytest_addoption(parser):
    for flag in FLAGS:
        parser.addoption(f"--{flag}", action="store_true", help=f"run the tests marked {flag} too")


def pytest_runtest_setup(item):
    for flag in FLAGS:
        if item.get_closest_marker(flag) and not item.config.getoption(flag):
            pytest.skip(f"needs --{flag}")


@pytest.fixture(autouse=True)
def _threads_and_budgets_are_restored():
    threads = ad.get_num_threads()
    yield
    ad.DeviceConfig(threads=threads).apply()


@pytest.fixture(scope="session")
def torch():
    import torch

    return torch


def pytest_collection_modifyitems(items):
    for item in items:
        if "torch" in item.fixturenames:
            item.add_marker("peers")
