// Hides hls4ml's header of this name, whose ap_float<32, 8> is another type than Vitis's.
#error \
    "Vitis's ap_float is not simulated; use float or ap_fixed, or name a folder that has ap_float.h with -I"
