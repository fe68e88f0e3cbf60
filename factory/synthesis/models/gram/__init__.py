"""CNN textures: Gatys, Ecker & Bethge (2015), Liu, Gousseau & Xia (2016), and Jagadeesh & Gardner (2022)."""
