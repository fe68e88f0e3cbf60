# The seven models of Wallis et al. (2017) at the paper's settings, on sample pictures. Put your own under `images`.
# It needs the paper's VGG-19; set `network: vgg16` where only that can be downloaded.
output: ../out/wallis2017
images:
  - sample:brick
  - sample:grass
  - sample:gravel
defaults: {network: vgg19, recipe: paper}
models: [conv1, conv2, conv3, conv4, conv5, powerspec, ps]
seeds: 10
