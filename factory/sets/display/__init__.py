"""How a monitor turns gray levels into light."""
