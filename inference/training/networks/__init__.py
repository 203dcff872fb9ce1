"""The PyTorch networks. Only training imports these."""
