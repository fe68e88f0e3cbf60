# Targets computed from statistics: from noise to a texture, from one texture to another, and with a group left out.
output: ../out/continua
images: [sample:brick]
models:
  - {model: ps, name: natural, naturalness: [0, 0.25, 0.5, 0.75, 1]}
  - {model: ps, name: morph, mix_with: "sample:gravel", mix: [0.25, 0.5, 0.75, 1]}
  - {model: ps, name: without, omit: [marginals, autocorrelations, magnitudes, phase]}
