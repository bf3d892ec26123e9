//! Tests that use flowprobe as its users do. They are one binary, so that it is linked only once.

mod hosts;
mod library;
mod mpi;
mod reports;
mod support;
mod work;
