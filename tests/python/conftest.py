import pytest


def pytest_addoption(parser):
    parser.addoption("--peers", action="store_true", help="run the tests marked `peers` too")


def pytest_runtest_setup(item):
    if item.get_closest_marker("peers") and not item.config.getoption("--peers"):
        pytest.skip("needs --peers")


@pytest.fixture(scope="session")
def torch():
    import torch

    return torch


def pytest_collection_modifyitems(items):
    for item in items:
        if "torch" in item.fixturenames:
            item.add_marker("peers")
