import anydevice as ad
import pytest

FLAGS = ["peers", "sanitizers", "slow"]
# The folders that --quick keeps. The others build programs or run the op table on the stand-in.
QUICK = ["devices", "ops", "tensors"]


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help=f"run only {', '.join(QUICK)}")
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


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    # One process takes all of builds/, whose wheels share a staging folder.
    # That and the op tables take the longest, so they start first.
    first = {"builds": 0, "test_vulkan": 1, "test_cuda": 2, "test_gpu_check": 3}
    items.sort(key=lambda item: first.get(item.path.parent.name, first.get(item.path.stem, 4)))
    for item in items:
        group = "builds" if item.path.parent.name == "builds" else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))
    if config.getoption("quick"):
        config.hook.pytest_deselected(items=[i for i in items if i.path.parent.name not in QUICK])
        items[:] = [item for item in items if item.path.parent.name in QUICK]
    for item in items:
        if "torch" in item.fixturenames:
            item.add_marker("peers")
