"""What to capture (plan), when (runner), how well it went (quality), and where it is kept."""
