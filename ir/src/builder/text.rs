//! Parses shapes, memlets and ranges.

use crate::{BinaryOp, Expr, Memlet, Name, Poly, Range, Result, Sdfg, Subset, parse_expression, refuse};

pub(super) fn identifier(name: &str) -> Result<()> {
    let allowed = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    if !name.chars().all(allowed) || name.chars().next().is_none_or(|first| first.is_ascii_digit()) {
        refuse!("{name:?} is not a valid name"; help: "use letters, digits and underscores, and no digit first");
    }
    Ok(())
}

/// The parts of `text` between those `separator`s that are not in brackets.
fn split(text: &str, separator: char) -> Vec<&str> {
    let mut depth = 0;
    let at_separator = |letter| {
        depth += i64::from(matches!(letter, '(' | '[')) - i64::from(matches!(letter, ')' | ']'));
        letter == separator && depth == 0
    };
    text.split(at_separator).map(str::trim).collect()
}

/// `M, N + 2`.
pub(super) fn shape(text: &str) -> Result<Vec<Expr>> {
    split(text, ',').into_iter().map(parse_expression).collect()
}

/// `i`, `0:N` or `0:N:2`. A bound that is left out comes from `whole`.
fn range(text: &str, whole: Option<&Range>) -> Result<Range> {
    let (start, stop, step) = match split(text, ':')[..] {
        [index] => return Ok(Range::index(parse_expression(index)?)),
        [start, stop] | [start, stop, ""] => (start, stop, Expr::Int(1)),
        [start, stop, step] => (start, stop, parse_expression(step)?),
        _ => refuse!("`{text}` is not a range"; help: "write `START:STOP` or `START:STOP:STEP`"),
    };
    let backwards = step.as_int().is_some_and(|step| step < 0);
    let omitted = |last: bool| match whole {
        Some(whole) => Ok(if last { whole.end.clone() } else { whole.start.clone() }),
        None => refuse!("the range `{text}` lacks a bound"; help: "write `START:STOP`"),
    };
    let inwards = if backwards { BinaryOp::Add } else { BinaryOp::Sub };
    let end = match stop {
        "" => omitted(!backwards)?,
        _ => Poly::of(&Expr::binary(inwards, parse_expression(stop)?, Expr::Int(1))).to_expr(),
    };
    Ok(Range::new(if start.is_empty() { omitted(backwards)? } else { parse_expression(start)? }, end, step))
}

/// `i=0:N, j=1:M:2`.
pub(super) fn named_ranges(text: &str) -> Result<Vec<(Name, Range)>> {
    let named = |part: &str| {
        let Some((name, bounds)) = part.split_once('=') else {
            refuse!("`{part}` is not a named range"; help: "write `NAME=START:STOP`");
        };
        identifier(name.trim())?;
        Ok((name.trim().into(), range(bounds, None)?))
    };
    split(text, ',').into_iter().map(named).collect()
}

/// `A[i, 0:N]`, or `A` for all of it.
pub(super) fn memlet(text: &str, sdfg: &Sdfg) -> Result<Memlet> {
    let Some((name, rest)) = text.split_once('[') else {
        return Ok(Memlet::new(text.trim(), Some(sdfg.require_data(text.trim())?.whole())));
    };
    let Some(indices) = rest.trim_end().strip_suffix(']') else {
        refuse!("`{text}` is not a memlet"; help: "write `NAME` or `NAME[INDEX, START:STOP]`");
    };
    let whole = sdfg.require_data(name.trim())?.whole();
    let ranges = split(indices, ',').into_iter().enumerate().map(|(axis, part)| range(part, whole.get(axis)));
    Ok(Memlet::new(name.trim(), Some(Subset(ranges.collect::<Result<_>>()?))))
}
