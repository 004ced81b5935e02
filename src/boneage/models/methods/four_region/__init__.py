from boneage.models.methods.four_region.method import FourRegion

METHOD = FourRegion
