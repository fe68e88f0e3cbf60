# Texforms and their originals as Long and Konkle (2017) showed them. Put your own objects under `images`. Then:
#   factory pick texforms.yaml --to texforms --equate luminance --mean 130 --sd 26 --aperture --size 440 --gamma 1
output: ../out/texforms
images: [cup.png]
models: [fs-texform]
seeds: 3
