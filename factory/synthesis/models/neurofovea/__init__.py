"""NeuroFovea texforms (Deza et al. 2019)."""
