"""Speed and accuracy beside the peers. `python -m benchmarks` rewrites docs/performance.md."""
