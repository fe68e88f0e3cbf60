"""The standard controls: phase scrambling for a texture, and diffeomorphic scrambling for an object."""
