"""What to capture (request, roles, plan), when (runner), and how well it went (quality)."""
