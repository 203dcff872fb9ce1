"""HTTP itself: what every request passes, and bodies on their way in and out."""
