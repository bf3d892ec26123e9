//! Works out the symbols that were not given from the shapes of the arrays that were.

use std::collections::{BTreeMap, BTreeSet};

use flowprobe_ir::{Data, Expr, Name, Poly};

/// How far a symbol that does not enter a size linearly is sought.
const MAX_SEARCH: i64 = 4096;

/// The integers known so far, each with where it came from.
#[derive(Debug, Default)]
pub(crate) struct Symbols(BTreeMap<Name, (i64, String)>);

impl Symbols {
    pub fn set(&mut self, name: &str, value: i64, origin: impl Into<String>) {
        self.0.insert(name.into(), (value, origin.into()));
    }

    pub fn get(&self, name: &str) -> Option<i64> {
        self.0.get(name).map(|(value, _)| *value)
    }

    pub fn evaluate(&self, expr: &Expr) -> Option<i64> {
        expr.evaluate(&|name| self.get(name))
    }

    /// The names in `exprs` that have no value.
    pub fn unknown<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> BTreeSet<&'e Name> {
        let mut all = names(exprs);
        all.retain(|name| self.get(name).is_none());
        all
    }

    /// The values of the names in `exprs` and their origins, as in `N = 4 (given)`.
    pub fn explain(&self, exprs: &[Expr]) -> Vec<String> {
        let line = |name: &Name| self.0.get(name).map(|(value, origin)| format!("{name} = {value} ({origin})"));
        names(exprs).into_iter().filter_map(line).collect()
    }

    /// Learns all that follows from each `(array, size, extent)` being so.
    pub fn infer(&mut self, facts: &[(&str, &Expr, i64)]) {
        while let Some((name, value, array)) = facts.iter().find_map(|&(array, size, extent)| {
            let (name, value) = self.solve(size, extent)?;
            Some((name, value, array))
        }) {
            self.set(name, value, format!("from the shape of `{array}`"));
        }
    }

    /// The one unknown symbol of `size`, if only one value of it gives `extent`.
    fn solve<'e>(&self, size: &'e Expr, extent: i64) -> Option<(&'e Name, i64)> {
        let unknown = self.unknown([size]);
        let name = *unknown.first().filter(|_| unknown.len() == 1)?;
        let size = size.substitute(&|name| self.get(name).map(Expr::from));
        let fits = |value: &i64| size.evaluate(&|_| Some(*value)) == Some(extent);
        let line =
            Poly::of(&size).linear_in(name).and_then(|(slope, rest)| Some((slope.constant()?, rest.constant()?)));
        if let Some((slope, rest)) = line {
            return Some((name, extent.checked_sub(rest)?.checked_div(slope).filter(fits)?));
        }
        // `Max(N, 0)` and its like give the extent itself, however large that is.
        let near = extent.saturating_sub(8)..=extent.saturating_add(8);
        let mut solutions = (0..=MAX_SEARCH).chain(near.filter(|value| *value > MAX_SEARCH)).filter(fits);
        solutions.next().filter(|_| solutions.next().is_none()).map(|value| (name, value))
    }

    /// Gives strides that are free symbols the values of a row-major array, around any strides that are known.
    pub fn choose_strides(&mut self, array: &str, data: &Data) {
        let Some(shape) = data.shape.iter().map(|size| self.evaluate(size)).collect::<Option<Vec<_>>>() else { return };
        let reach = |(stride, extent): (&Expr, &i64)| Some(self.evaluate(stride)?.saturating_mul(*extent));
        let mut next = data.strides.iter().zip(&shape).filter_map(reach).fold(1, i64::max);
        for (stride, extent) in data.strides.iter().zip(shape).rev() {
            if let Expr::Name(name) = stride
                && self.get(name).is_none()
            {
                self.set(name, next, format!("a stride of `{array}`"));
            }
            next = next.max(self.evaluate(stride).unwrap_or(1).saturating_mul(extent));
        }
    }
}

/// The names that `exprs` read.
pub(crate) fn names<'e>(exprs: impl IntoIterator<Item = &'e Expr>) -> BTreeSet<&'e Name> {
    let mut names = BTreeSet::new();
    exprs.into_iter().for_each(|expr| expr.for_each_name(&mut |name| _ = names.insert(name)));
    names
}

#[test]
fn only_what_a_shape_settles_is_inferred() {
    let sizes =
        ["M*N + 1", "N - 2", "K**2", "int_ceil(L, 4)", "2*J"].map(|text| flowprobe_ir::parse_expression(text).unwrap());
    let mut symbols = Symbols::default();
    symbols.infer(&sizes.iter().zip([22, 5, 81, 3, 7]).map(|(size, extent)| ("a", size, extent)).collect::<Vec<_>>());
    assert_eq!(["M", "N", "K", "L", "J"].map(|name| symbols.get(name)), [Some(3), Some(7), Some(9), None, None]);
}
