# The three texform kinds of Deza et al. (2019), on a cup. Put your own objects under `images`.
# The sweep is the paper's perceptual optimization: factory compare deza2019.yaml fast-fs-texform neurofovea-texform
# Its optimum is the default alpha: 1 for the built-in decoder, and 0.8 for the published one.
output: ../out/deza2019
images: [cup.png]
models:
  - fs-texform
  - fast-fs-texform
  - {model: neurofovea-texform, alpha: [0.6, 0.7, 0.8, 0.9, 1.0]}
seeds: 2
