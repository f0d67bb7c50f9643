#pragma once

#define OFFSET (PEDESTAL + 0)
