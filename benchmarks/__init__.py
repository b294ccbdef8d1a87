"""Tsuba's benchmarks. `run.py` runs them."""
