# Foveated metamers of a scene that spans 26 degrees, with windows the size of V1's and V2's receptive fields.
output: ../out/scenes
images: [sample:astronaut]
models:
  - {model: fs-metamer, size: 576, pixels_per_degree: 22, fovea_degrees: 0.5, scale: [0.25, 0.5]}
