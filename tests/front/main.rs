//! Tests that use flowprobe as its users do. They are one binary, so that it is linked only once.

mod hosts;
mod reports;
mod support;
mod work;
