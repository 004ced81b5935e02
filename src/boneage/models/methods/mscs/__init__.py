from boneage.models.methods.mscs.method import Mscs

METHOD = Mscs
