"""Long work that can be followed and cancelled."""
