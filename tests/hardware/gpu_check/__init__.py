"""The runner and the checks of scripts/gpu-check. catalogue.py lists the checks."""
