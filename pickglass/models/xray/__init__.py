"""Finding foreign objects in X-rays: cheap tests propose candidates, and a network scores them.

`scanner` runs the checks that both methods share. `default` and `published` are the methods.

Words used throughout:
    belt: the grey level of the bare conveyor, where nothing is in the beam.
    white: the grey level of the scanner's full scale, such as 255 or 4095.
    attenuation: minus the natural log of the share of the beam that passes.
    octave: a level of the image pyramid. Octave n is the scan halved n times.
    trims: buttons, zips and other dense parts that belong to the goods.
"""
