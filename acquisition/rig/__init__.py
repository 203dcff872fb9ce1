"""The rig as users see it, its file, and the doctor that checks it."""
