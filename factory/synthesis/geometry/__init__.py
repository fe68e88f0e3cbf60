"""Where samples lie: pooling windows, and the layouts that the pyramid and its kernels share."""
