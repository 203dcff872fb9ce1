"""Following a specimen from frame to frame, and resampling frames into one pose."""
