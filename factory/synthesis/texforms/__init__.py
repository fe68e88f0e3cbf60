"""What the texform models share."""
