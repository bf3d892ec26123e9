//! Tests that use flowprobe as its users do. They are one binary, so that it is linked only once.

mod building;
mod control_flow;
mod dataflow;
mod differential;
mod faults;
mod found;
mod fuzz;
mod gpu;
mod gpu_providers;
mod hazards;
mod hosts;
mod input;
mod language;
mod library;
mod manual;
mod marking;
mod mpi;
mod providers;
mod races;
mod reports;
mod running;
mod support;
mod teams;
mod work;
mod writer;
mod wrong_code;
