"""What a device must do (contracts), a rig's devices by name, holding them open, and drivers."""
