//! Figures to three digits, with their units.

/// `value` to three digits, in the first of `units` that leaves it under 1,000.
fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    for unit in units {
        if value.abs() < 999.5 {
            return format!("{}{unit}", digits(value));
        }
        value /= step;
    }
    "huge".to_owned()
}

/// `value` to three digits, or to two decimals.
pub(crate) fn digits(value: f64) -> String {
    match value.abs() {
        size if size < 9.995 => format!("{value:.2}"),
        size if size < 99.95 => format!("{value:.1}"),
        size if size < 99_999.5 => format!("{value:.0}"),
        _ => amount(value),
    }
}

pub(crate) fn time(ns: f64) -> String {
    match ns {
        ..999.5 => format!("{ns:.0} ns"),
        ..999.5e9 => scaled(ns / 1e3, 1e3, &[" µs", " ms", " s"]),
        _ => scaled(ns / 3.6e12, 1e3, &[" h", " kh"]),
    }
}

pub(crate) fn bytes(bytes: f64) -> String {
    if bytes < 999.5 { format!("{bytes:.0} B") } else { scaled(bytes / 1e3, 1e3, &[" kB", " MB", " GB", " TB", " PB"]) }
}

pub(crate) fn joules(joules: f64) -> String {
    scaled(joules * 1e6, 1e3, &[" µJ", " mJ", " J", " kJ", " MJ", " GJ"])
}

/// A count: exact while it is short.
pub(crate) fn amount(value: f64) -> String {
    match value.abs() {
        ..99_999.5 if value.fract() == 0.0 => format!("{value:.0}"),
        ..99_999.5 => digits(value),
        _ => scaled(value / 1e3, 1e3, &["k", "M", "G", "T", "P", "E"]),
    }
}

pub(crate) fn percent(fraction: f64) -> String {
    if fraction.abs() < 0.9995 { format!("{:.1}%", 100.0 * fraction) } else { amount((100.0 * fraction).round()) + "%" }
}
