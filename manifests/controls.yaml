# A texform beside the two standard controls, all from the same original.
output: ../out/controls
images: [cup.png]
defaults: {size: 640, prepare: object}
models:
  - fast-fs-texform
  - {model: diffeomorphic, object_size: 0.8, distortion: [40, 80]}
  - phase-scrambled
