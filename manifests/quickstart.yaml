# Two textures under two models and a control, cut short to take about a minute on two cores.
output: ../out/quickstart
images: [sample:brick, sample:gravel]
defaults: {network: vgg16}
models:
  - ps
  - {model: conv3, iterations: 150}
  - phase-scrambled
seeds: 1
