"""Simulated inputs and yardsticks. The benchmarks use them too."""
