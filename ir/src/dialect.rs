//! Tells DaCe's two conventions for nested graphs apart. A file's `dace_version` is often missing or wrong,
//! so its content counts first.

use crate::{Data, DataKind, Dialect, Expr, Flow, Nested, NodeKind, Poly, Sdfg, State, Subset};

/// What the reader saw of a file's spelling.
#[derive(Debug, Default)]
pub(crate) struct Evidence {
    pub version: Option<String>,
    pub old_region_flag: bool,
    dollar_symbols: bool,
    bare_symbols: bool,
}

impl Evidence {
    pub fn note_symbolic(&mut self, text: &str, expr: &Expr) {
        if self.dollar_symbols || text.contains('$') {
            self.dollar_symbols = true;
        } else if !self.bare_symbols {
            self.bare_symbols = expr.mentions(|_| true);
        }
    }

    /// The previews of 2.0 already write `$N`, but still pass windows.
    fn is_preview(&self) -> bool {
        self.version.as_deref().is_some_and(|version| version.starts_with("2.0.0a"))
    }

    fn stated(&self) -> Option<Dialect> {
        let version = self.version.as_deref()?;
        let major: u32 = version.split('.').next()?.parse().ok()?;
        Some(if major < 2 || self.is_preview() { Dialect::V1 } else { Dialect::V2 })
    }
}

/// What one connector of a nested graph says about the convention.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passing {
    /// The memlet starts at the array's first element, so both conventions agree.
    Either,
    /// The inner container has another rank than the outer one, or is a scalar: it can only be a window.
    Window,
    /// The inner container has the outer one's rank but not its shape, which suggests a window.
    Resized,
    /// The inner container looks like the outer one, and the convention decides.
    Ambiguous,
}

/// Classifies the connector that passes `subset` of `outer` as `inner`.
///
/// ```
/// use flowprobe_ir::{Data, Expr, Nested, Passing, Range, Sdfg, Subset, Type, passing};
///
/// let outer = Data::array(Type::Float64, vec![Expr::name("N")]);
/// let nested = Nested { sdfg: Sdfg::default(), symbols: Default::default() };
/// let element = Subset([Range::index(Expr::name("i"))].into());
/// assert_eq!(passing(&outer, None, &outer, &nested), Passing::Either);
/// assert_eq!(passing(&outer, Some(&element), &Data::scalar(Type::Float64), &nested), Passing::Window);
/// assert_eq!(passing(&outer, Some(&element), &outer, &nested), Passing::Ambiguous);
/// ```
pub fn passing(outer: &Data, subset: Option<&Subset>, inner: &Data, nested: &Nested) -> Passing {
    let at_origin = |subset: &Subset| {
        let first = |(range, offset): (&crate::Range, &Expr)| Poly::of(&range.start).plus(&Poly::of(offset));
        subset.iter().zip(&outer.offset).all(|each| first(each) == Some(Poly::from(0)))
    };
    let same = |inner: &Expr, outer: &Expr| {
        Poly::of(&inner.substitute(&|name| nested.symbols.get(name).cloned())) == Poly::of(outer)
    };
    if subset.is_none_or(at_origin) {
        Passing::Either
    } else if inner.shape.len() != outer.shape.len() || matches!(inner.kind, DataKind::Scalar | DataKind::Structure(_))
    {
        Passing::Window
    } else if inner.shape.iter().zip(&outer.shape).all(|(inner, outer)| same(inner, outer)) {
        Passing::Ambiguous
    } else {
        Passing::Resized
    }
}

/// An edge, with the graph and the state that it is in.
type Located<'g> = (&'g Sdfg, &'g State, Flow<'g>);

/// The first edge at a nested graph's connector, at any depth, that is passed in one of the `wanted` ways.
fn first_connector<'g>(root: &'g Sdfg, wanted: &[Passing]) -> Option<Located<'g>> {
    let mut found = None;
    root.for_each_sdfg(&mut |sdfg| {
        sdfg.body.for_each_state(&mut |state| {
            let is_wanted = |edge: &Flow<'_>| passings(sdfg, state, *edge).any(|way| wanted.contains(&way));
            found = found.or_else(|| Some((sdfg, state, state.graph.edges().find(is_wanted)?)));
        });
    });
    found
}

/// How `edge` is passed at those of its ends that are nested graphs.
fn passings(sdfg: &Sdfg, state: &State, edge: Flow<'_>) -> impl Iterator<Item = Passing> {
    let ends = [(edge.dst, &edge.weight.dst_connector), (edge.src, &edge.weight.src_connector)];
    ends.into_iter().filter_map(move |(node, connector)| {
        let NodeKind::Nested(nested) = &state.graph[node].kind else { return None };
        let (memlet, inner) = (edge.memlet.as_ref()?, nested.sdfg.data.get(connector.as_ref()?)?);
        Some(passing(sdfg.find_data(&memlet.data)?, memlet.subset.as_ref(), inner, nested))
    })
}

/// The first edge whose meaning depends on the dialect, and that does not give the dialect away.
pub(crate) fn first_ambiguity(root: &Sdfg) -> Option<Located<'_>> {
    first_connector(root, &[Passing::Ambiguous])
}

/// The dialect of a file, if its spelling, its content or its stated version tells.
pub(crate) fn detect(root: &Sdfg, evidence: &Evidence) -> Option<Dialect> {
    let stated = evidence.stated();
    if evidence.dollar_symbols && stated == Some(Dialect::V2) {
        return stated;
    }
    if evidence.old_region_flag || (evidence.bare_symbols && !evidence.dollar_symbols) {
        return Some(Dialect::V1);
    }
    if first_connector(root, &[Passing::Window, Passing::Resized]).is_some() {
        Some(Dialect::V1)
    } else if evidence.dollar_symbols && !evidence.is_preview() {
        Some(Dialect::V2)
    } else {
        stated
    }
}
