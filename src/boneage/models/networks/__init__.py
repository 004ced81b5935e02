"""The torch modules, which serve training and CUDA."""
