// What every generated file needs: errors, index arithmetic, memory and atomic updates.
//
// These headers are compiled with every graph, so they include no C++ standard header.
#pragma once

#include "core/arena.hpp"
#include "core/arithmetic.hpp"
#include "core/error.hpp"
#include "core/memory.hpp"
#include "core/threads.hpp"
