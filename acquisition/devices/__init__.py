"""What a device must do (contracts), holding one open (connections), and the drivers."""
