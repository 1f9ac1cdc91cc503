"""What a model finds of made-up test objects that are planted in a line's own scans.

The objects are plain geometric bodies. No model is trained on any of them.
"""
