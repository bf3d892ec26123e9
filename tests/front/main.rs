//! Tests that use flowprobe as its users do. They are one binary, so that it is linked only once.

mod building;
mod control_flow;
mod differential;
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
mod meaning;
mod mpi;
mod providers;
mod reports;
mod running;
mod support;
mod teams;
mod temporaries;
mod together;
mod work;
mod workers;
mod writer;
mod wrong_code;
