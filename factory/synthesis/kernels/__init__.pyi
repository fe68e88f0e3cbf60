# isort: skip_file

from .switch import are_on as are_on
from .switch import can_take as can_take
from .switch import switched_off as switched_off
from .compilation import is_compiling as is_compiling
from .compilation import source_digest as source_digest

# Equals networks.convolution.plain_convolution
from .convolution.winograd import WinogradConvolution as WinogradConvolution

# Equals networks.convolution.plain_first_layer
from .convolution.first_layer import first_layer as first_layer

# Equals models.gram.matrices.plain_gram_matrix
from .gram import gram_matrix as gram_matrix

# Equals models.gram.matrices.plain_product
from .gram import product as product

# Equals pyramid.filter_bank.PlainFilterBank
from .pyramid.filter_bank import FilterBankKernel as FilterBankKernel

# Equals pyramid.steerable.plain_band_maps
from .pyramid.bands import band_maps as band_maps

# Equals pyramid.tiles.Tiles
from .pyramid.pooling import PoolingKernel as PoolingKernel

# Equals matching.sorting.plain_sort
from .sorting import stable_sort as stable_sort

# Equals matching.sorting.assign_by_rank
from .by_rank import assign_by_rank as assign_by_rank
