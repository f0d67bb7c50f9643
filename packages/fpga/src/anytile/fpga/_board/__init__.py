"""An RTL kernel on the ULX3S: its top level, and the host at the other end of its serial port.

An export takes these modules with it, so they import nothing else of anytile.
"""
