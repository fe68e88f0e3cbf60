"""Gives all images of a set the same mean and SD of light, and on request the same histogram and spectrum."""
