# A texform beside the two standard controls, all from the same cut-out. The noise's original has less contrast,
# so that the noise does not clip; `pick --equate luminance` gives all one contrast.
output: ../out/controls
images: [cup.png]
defaults: {size: 640, prepare: object}
models:
  - fast-fs-texform
  - {model: diffeomorphic, object_size: 0.8, distortion: [40, 80]}
  - phase-scrambled
