# Gram matrices on ever finer grids, after Jagadeesh and Gardner (2022).
output: ../out/layers
images: [sample:chelsea]
models:
  - {model: gram, network: vgg16, layers: relu1_1+pool1+pool2, grid: [1, 2, 4], iterations: 300}
