"""A block kernel as HLS or OpenCL.

One of whole rows is cut into a `Network` of units that all work at once. Any other is `Decoupled`: one unit
computes, and others move its blocks.
"""
