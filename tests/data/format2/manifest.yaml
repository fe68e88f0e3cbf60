output: out
images: [objects.csv]
models:
  - {model: ps, name: tiny, size: 32, scales: 2, neighborhood: 3, iterations: 4}
seeds: 2
