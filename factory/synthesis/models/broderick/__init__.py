"""The luminance and energy metamers of Broderick, Rufo, Winawer & Simoncelli (2023)."""
