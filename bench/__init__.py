"""Benchmarks. Each runs fieldpick as a user would, in a process of its own."""
