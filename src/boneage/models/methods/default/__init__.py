from boneage.models.methods.default.method import Default

METHOD = Default
