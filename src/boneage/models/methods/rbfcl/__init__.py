from boneage.models.methods.rbfcl.method import Rbfcl

METHOD = Rbfcl
