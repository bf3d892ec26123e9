//! Tests that use flowprobe as its users do. They are one binary, so that it is linked only once.

mod building;
mod fuzz;
mod hosts;
mod input;
mod library;
mod marking;
mod mpi;
mod native;
mod reports;
mod running;
mod support;
mod work;
