# One chip. With this file the driver does not ask the chip's management firmware, which is not simulated.
arch: {0: wormhole_b0}
chips: {0: [0, 0, 0, 0]}
chips_with_mmio: [{0: 0}]
ethernet_connections: []
harvesting:
  0: {noc_translation: false, harvest_mask: 0}
boards:
  - [{board_id: 0x100018000000000}, {board_type: n150}, {chips: [0]}]
