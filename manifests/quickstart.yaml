# A first look at every kind of stimulus, cut short to take a few minutes on two cores.
# wallis2017.yaml and deza2019.yaml have the papers' settings.
output: ../out/quickstart
images:
  - sample:gravel
  - sample:coffee
defaults: {network: vgg16}
models:
  - {model: conv1, iterations: 150}
  - {model: conv5, iterations: 100}
  - {model: powerspec, iterations: 100}
  - {model: ps, iterations: 200}
  - fs-texform
  - fast-fs-texform
  - neurofovea-texform
seeds: 1
