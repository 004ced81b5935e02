from boneage.models.methods.unet_transformer.method import UnetTransformer

METHOD = UnetTransformer
