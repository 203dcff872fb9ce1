"""What a classifier is shown. A model file stores one of these, so serving needs no method."""

from typing import Annotated

from pydantic import Field

from inference.features.block_image import BlockImage
from inference.features.median_blocks import MedianBlocks
from inference.features.pixels import PixelComponents, PixelSpectra
from inference.features.superpixels import Superpixels

AnyFeatures = Annotated[
    Superpixels | PixelComponents | PixelSpectra | MedianBlocks | BlockImage,
    Field(discriminator="kind"),
]
