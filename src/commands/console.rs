//! The terminal. Results go to standard output, and everything else to standard error.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use flowprobe::{Error, Event, Result};

/// Builds of fewer units than this pass in silence unless someone is watching.
const UNITS_WORTH_LOGGING: usize = 10;

/// Whether the cursor stands after a progress line, which the next output replaces.
static PROGRESS_SHOWN: AtomicBool = AtomicBool::new(false);

/// Writes a result. A reader that has seen enough, such as `head`, is no failure.
pub fn print(text: impl Display) -> Result<()> {
    stream(|out| write!(out, "{text}"))
}

/// The same for a result that `write` produces piece by piece.
pub fn stream(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    end_progress();
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::new(format!("cannot write the output: {cause}")))
        }
        _ => Ok(()),
    }
}

/// Writes a message in one piece, so that those of several ranks do not mix. Control characters, which may come from a
/// graph's labels, are made visible.
pub fn tell(message: impl Display) {
    end_progress();
    let mut text = String::new();
    for character in message.to_string().chars() {
        if character.is_control() && !matches!(character, '\n' | '\t') {
            text.extend(character.escape_default());
        } else {
            text.push(character);
        }
    }
    let _ = io::stderr().write_all((text + "\n").as_bytes());
}

pub fn warn(message: impl Display) {
    tell(format!("warning: {message}"));
}

/// Removes the progress line, if there is one.
pub fn end_progress() {
    if PROGRESS_SHOWN.swap(false, Ordering::Relaxed) {
        let _ = write!(io::stderr(), "\r\x1b[K");
    }
}

/// Shows what happens during a build.
pub fn show(event: Event<'_>, verbose: bool) {
    match event {
        Event::Warning(message) => warn(message),
        Event::Command(text) | Event::CompilerOutput(text) if verbose => tell(text),
        Event::Command(_) | Event::CompilerOutput(_) => {}
        Event::Compiling { unit, started, total } => {
            let line = format!("[{started}/{total}] compiling {unit}");
            if io::stderr().is_terminal() && !verbose {
                PROGRESS_SHOWN.store(true, Ordering::Relaxed);
                let _ = write!(io::stderr(), "\r\x1b[K{line}");
            } else if verbose || total >= UNITS_WORTH_LOGGING {
                tell(line);
            }
        }
    }
}
