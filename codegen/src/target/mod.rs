//! From the loop IR to the C++ tree. [`host`] and [`gpu`] each turn their own maps into loops, teams and kernels, and
//! neither uses the other. [`spell`] then writes what they leave as C++, with flat offsets.

pub mod gpu;
pub mod host;
pub mod spell;
