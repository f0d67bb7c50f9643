// Global circular buffers, which a prefetcher on other cores fills. Kernels that can do without one compile.
#pragma once

#include "anytile/tensix/unsimulated.hpp"

namespace experimental {

ANYTILE_UNSIMULATED(remote_cb_wait_front)
ANYTILE_UNSIMULATED(remote_cb_pop_front)
ANYTILE_UNSIMULATED(remote_cb_reserve_back)
ANYTILE_UNSIMULATED(remote_cb_sender_barrier)
ANYTILE_UNSIMULATED(remote_cb_push_back_and_write_pages)
ANYTILE_UNSIMULATED(resize_remote_sender_cb_interface)
ANYTILE_UNSIMULATED(resize_remote_receiver_cb_interface)
ANYTILE_UNSIMULATED(update_remote_cb_config_in_l1)

}  // namespace experimental
