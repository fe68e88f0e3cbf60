"""A lab's own model: the local energy of a few random filters."""

from torch import nn


class Energy(nn.Module):
    def __init__(self, filters, pool):
        super().__init__()
        self.filters, self.pool = nn.Conv2d(1, filters, 5), nn.AvgPool2d(pool)

    def forward(self, images):
        return self.pool(self.filters(images.mean(1, keepdim=True) - 0.5).square())


def build(filters=8, pool=8):
    return Energy(filters, pool)
