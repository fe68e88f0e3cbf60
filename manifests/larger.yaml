# Textures that are larger than their source, at its scale, and that wrap around.
output: ../out/larger
images: [sample:gravel]
defaults: {network: vgg16, output_size: 256x512, tile: true}
models: [ps, conv3]
