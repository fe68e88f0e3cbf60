"""Kernels for the 3 x 3 convolutions of VGG and of the decoders."""
