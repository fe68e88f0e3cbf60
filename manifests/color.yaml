# Textures in color. `color: true` also goes with the FS texforms, the controls and your own model.
output: ../out/color
images: [sample:immunohistochemistry]
defaults: {network: vgg16, color: true}
models: [ps, conv3, phase-scrambled]
