"""What people and models say of each pixel: classes, masks and outlines."""
