//! Tests of the measuring runtime, through C++ that uses it the way generated code does.

mod figures;
mod harness;
mod instruments;
mod lifetime;
