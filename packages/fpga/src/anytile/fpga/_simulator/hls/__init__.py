"""Vitis HLS C++, generated or the user's, with its dataflow regions concurrent."""
