"""The benchmark: pgagents against its peers. Run ``python -m tests.benchmarks --help``."""
