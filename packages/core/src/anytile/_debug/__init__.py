"""`anytile debug`: what gdb runs, and what runs in gdb."""
