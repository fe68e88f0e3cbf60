"""The references that a methods text cites."""

import re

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
BRODERICK = (
    "Broderick, W. F., Rufo, G., Winawer, J., & Simoncelli, E. P. (2023). Foveated metamers of the early visual "
    "system. eLife, reviewed preprint 90554."
)
LONG = (
    "Long, B., Konkle, T., Cohen, M. A., & Alvarez, G. A. (2016). Mid-level perceptual features distinguish objects of "
    "different real-world sizes. Journal of Experimental Psychology: General, 145(1), 95-109."
)
STOJANOSKI = (
    "Stojanoski, B., & Cusack, R. (2014). Time to wave good-bye to phase scrambling: Creating controlled scrambled "
    "images using diffeomorphic transformations. Journal of Vision, 14(12), 6."
)
DEZA = (
    "Deza, A., Chen, Y.-C., Long, B., & Konkle, T. (2019). Accelerated texforms: Alternative methods for generating "
    "unrecognizable object images with preserved mid-level features. Conference on Cognitive "
    "Computational Neuroscience."
)
NATURALNESS = (
    "Freeman, J., Ziemba, C. M., Heeger, D. J., Simoncelli, E. P., & Movshon, J. A. (2013). A functional and "
    "perceptual signature of the second visual area in primates. Nature Neuroscience, 16(7), 974-981."
)
BRIAND = (
    "Briand, T., & Vacher, J. (2021). The Portilla-Simoncelli texture model: Towards understanding the early visual "
    "cortex [Computer software]. Image Processing On Line. https://doi.org/10.5201/ipol.2021.324"
)
LONG_NAMING = (
    "Long, B., Yu, C.-P., & Konkle, T. (2018). Mid-level visual features underlie the high-level categorical "
    "organization of the ventral stream. Proceedings of the National Academy of Sciences, 115(38), E9015-E9024."
)
SHINE = (
    "Willenbockel, V., Sadr, J., Fiset, D., Horne, G. O., Gosselin, F., & Tanaka, J. W. (2010). Controlling low-level "
    "image properties: The SHINE toolbox. Behavior Research Methods, 42(3), 671-684."
)
VGG = (
    "Simonyan, K., & Zisserman, A. (2015). Very deep convolutional networks for large-scale image recognition. "
    "International Conference on Learning Representations."
)
NEUROFOVEA = (
    "Deza, A., Jonnalagadda, A., & Eckstein, M. P. (2019). Towards metamerism via foveated style transfer. "
    "International Conference on Learning Representations."
)
MS_SSIM = (
    "Wang, Z., Simoncelli, E. P., & Bovik, A. C. (2003). Multiscale structural similarity for image quality "
    "assessment. 37th Asilomar Conference on Signals, Systems & Computers, 1398-1402."
)
# Those that a methods text may cite in its sentences. It also finds any that a model lists in its `papers`.
EVERY = (
    WALLIS,
    GATYS,
    JAGADEESH,
    LIU,
    PORTILLA,
    FREEMAN,
    LONG,
    STOJANOSKI,
    BRODERICK,
    DEZA,
    NATURALNESS,
    BRIAND,
    LONG_NAMING,
    SHINE,
    VGG,
    NEUROFOVEA,
    MS_SSIM,
)


def citation(reference: str) -> str:
    """The form of a reference that stands within parentheses, such as "Wallis et al., 2017"."""
    authors, _, from_year_on = reference.partition(" (")
    surnames = re.findall(r"([A-Z][\w-]+), [A-Z]\.", authors)
    if reference == NEUROFOVEA:  # DEZA has the same first author and year, so all authors are named
        names = f"{', '.join(surnames[:-1])} & {surnames[-1]}"
    elif len(surnames) < 3:
        names = " & ".join(surnames)
    else:
        names = f"{surnames[0]} et al."
    return f"{names}, {from_year_on[:4]}"


def is_cited(reference: str, text: str) -> bool:
    """Whether the text cites the reference, either as "Wallis et al., 2017" or as "Wallis et al. (2017)"."""
    in_parentheses = citation(reference)
    names, _, year = in_parentheses.rpartition(", ")
    in_a_sentence = f"{names.replace('&', 'and')} ({year})"
    return in_parentheses in text or in_a_sentence in text
