"""The references that a model's methods text cites."""

WALLIS = (
    "Wallis, T. S. A., Funke, C. M., Ecker, A. S., Gatys, L. A., Wichmann, F. A., & Bethge, M. (2017). A parametric "
    "texture model based on deep convolutional features closely matches texture appearance for humans. "
    "Journal of Vision, 17(12), 5."
)
GATYS = (
    "Gatys, L. A., Ecker, A. S., & Bethge, M. (2015). Texture synthesis using convolutional neural networks. "
    "Advances in Neural Information Processing Systems, 28."
)
JAGADEESH = (
    "Jagadeesh, A. V., & Gardner, J. L. (2022). Texture-like representation of objects in human visual cortex. "
    "Proceedings of the National Academy of Sciences, 119(17), e2115302119."
)
LIU = (
    "Liu, G., Gousseau, Y., & Xia, G.-S. (2016). Texture synthesis through convolutional neural networks and spectrum "
    "constraints. 23rd International Conference on Pattern Recognition, 3234-3239."
)
PORTILLA = (
    "Portilla, J., & Simoncelli, E. P. (2000). A parametric texture model based on joint statistics of complex wavelet "
    "coefficients. International Journal of Computer Vision, 40(1), 49-70."
)
FREEMAN = (
    "Freeman, J., & Simoncelli, E. P. (2011). Metamers of the ventral stream. Nature Neuroscience, 14(9), 1195-1201."
)
LONG = (
    "Long, B., Konkle, T., Cohen, M. A., & Alvarez, G. A. (2016). Mid-level perceptual features distinguish objects of "
    "different real-world sizes. Journal of Experimental Psychology: General, 145(1), 95."
)
STOJANOSKI = (
    "Stojanoski, B., & Cusack, R. (2014). Time to wave good-bye to phase scrambling: Creating controlled scrambled "
    "images using diffeomorphic transformations. Journal of Vision, 14(12), 6."
)
DEZA = (
    "Deza, A., Chen, Y.-C., Long, B., & Konkle, T. (2019). Accelerated texforms: Alternative methods for generating "
    "unrecognizable object images with preserved mid-level features."
)
