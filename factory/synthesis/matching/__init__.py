"""Gives an image the histogram, the colors or the spectrum of another."""
