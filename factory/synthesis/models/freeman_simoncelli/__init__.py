"""Metamers of Freeman & Simoncelli (2011), and the texforms of Long et al. (2016, 2018) and Deza et al. (2019)."""
