"""The TPC-H-shaped workload, the benchmark and the demo."""
