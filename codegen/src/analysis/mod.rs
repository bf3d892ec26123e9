//! One answer to each question about the loop IR. Where an analysis is not sure it says so, and its caller takes the
//! safe way.
//!
//! | Question | Answered in |
//! |---|---|
//! | What is read and written? | [`access`] for one statement, summed up by [`effects`] |
//! | What is an index in normal form, and what are its bounds? | [`affine`] and [`ranges`] |
//! | How large can the integers of a kernel get? | [`magnitudes`] |
//! | May two names mean one memory, or two indices one element? | [`alias`] |
//! | Which iterations of a map depend on each other? | [`dependence`] |
//! | Does a run of statements keep its columns apart? | [`columns`] |
//! | Which element of a container is an element of a view? | [`views`] |
//! | Can the order of some updates show in their result? | [`ordered`] |
//! | Does a value live on into some code? | [`liveness`] |
//! | About how long does a map take? | [`cost`] |
//! | May evaluating an expression end the program? | [`traps`] |

pub mod access;
pub mod affine;
pub mod alias;
pub mod columns;
pub mod cost;
pub mod dependence;
pub mod effects;
pub mod liveness;
pub mod magnitudes;
pub mod ordered;
pub mod ranges;
pub mod traps;
pub mod views;
