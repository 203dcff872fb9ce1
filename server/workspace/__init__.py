"""What the data folder holds: captures, results, labels and models."""
