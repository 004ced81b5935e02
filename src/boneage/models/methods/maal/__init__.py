from boneage.models.methods.maal.method import Maal

METHOD = Maal
