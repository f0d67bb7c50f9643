// Where an installation of mlir-aie has it.
#include "../aie_kernel_utils.h"
