"""What the service accepts and returns. The client shares these types."""
