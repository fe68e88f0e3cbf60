# A continuum from Gaussian noise to a texture, all at one contrast, as in Freeman et al. (2013). Then:
#   factory pick naturalness.yaml --to continuum --equate luminance --mean 128 --sd 22 --aperture --gamma 1
output: ../out/naturalness
images: [sample:brick, sample:gravel]
models:
  - {model: ps, name: natural, recipe: paper, source_mean: 128, source_sd: 32, naturalness: [0, 0.25, 0.5, 0.75, 1]}
