//! Reads the product nodes as contractions.

use flowprobe_ir::{Diagnostic, Result, refuse};

use super::Node;
use super::contraction::{Contraction, Labelled};
use super::operands::may_match;
use crate::loops::{Combine, Expr, Sharing, Window};
use crate::reduction::Reduction;
use crate::site::Context;

/// Labels for a matrix product's axes. Those of a stack follow, from its last axis to its first.
const ROW: usize = 0;
const INNER: usize = 1;
const COLUMN: usize = 2;

impl Node<'_> {
    /// Lowers what `describe` makes of the output, with the node's coefficients. If the input `addend` is connected,
    /// `beta` weighs that in place of the output's old content.
    fn product(&mut self, addend: &str, describe: impl FnOnce(&Window) -> Result<Contraction>) -> Result<()> {
        let mut output = self.only_output()?;
        // The routine adds to an output by itself, when no other thread does.
        let is_alone = |combine: &Combine| combine.sharing == Sharing::Alone || self.site.context == Context::Host;
        let adds = output
            .resolution
            .as_ref()
            .is_some_and(|combine| is_alone(combine) && combine.reduction == Some(Reduction::Sum));
        let apart = self.inputs.clone().iter().all(|input| !self.may_overlap(&input.window, &output.window));
        let adds = adds && apart && self.optional_input(addend).is_none();
        if adds {
            output.resolution = None;
            self.outputs = vec![output];
        }
        self.produce(&[addend], |node, out| {
            let mut product = describe(&out)?;
            product.alpha = node.coefficient("alpha", 1, &out.dtype)?;
            product.beta = if adds { Expr::Int(1) } else { node.beta(&out.dtype)? };
            if let Some(addend) = node.optional_input(addend) {
                product.beta = node.coefficient("beta", 0, &out.dtype)?;
                if product.beta != Expr::Int(0) && !crate::analysis::alias::is_same(&addend, &out) {
                    let addend = addend.shaped_like(&out).or_else(|_| addend.broadcast(&out))?;
                    node.assign_each(&out, [addend], |[value]| value);
                }
            }
            node.contract(&product);
            Ok(())
        })
    }

    /// NumPy's `@`, given the connectors of the two factors and of the addend.
    pub(super) fn matmul(&mut self, [left, right, addend]: [&str; 3]) -> Result<()> {
        let (a, b) = (self.input(left)?, self.input(right)?);
        let turned = [self.flag("transA", false)?, self.flag("transB", false)?];
        let addend = if self.optional_input("_cin").is_some() { "_cin" } else { addend };
        self.product(addend, |out| {
            // A memlet keeps the dimensions that were indexed away, so the ranks are those that make the shapes fit.
            let ranks = |window: &Window| (window.clone().squeezed().rank().max(1)..=window.rank().max(1)).rev();
            for (left, right) in ranks(&a).flat_map(|left| ranks(&b).map(move |right| (left, right))) {
                let factors =
                    [factor(&a, left, [ROW, INNER], turned[0])?, factor(&b, right, [INNER, COLUMN], turned[1])?];
                if let Some(out) = fit_result(&factors, out) {
                    return Contraction::new(&factors, &out);
                }
            }
            refuse!("the shapes of the factors and the result do not make a matrix product")
        })
    }

    pub(super) fn dot(&mut self) -> Result<()> {
        let (mut x, mut y) = (self.input("_x")?.with_rank(1)?, self.input("_y")?.with_rank(1)?);
        if let Some(count) = self.integer("n")? {
            x.shorten(count.clone());
            y.shorten(count);
        }
        let conjugate = self.flag("conjugate", false)? && x.dtype.is_complex();
        let factors = [x, y].map(|window| Labelled { window, labels: vec![INNER] });
        self.product("", |out| {
            let out = Labelled { window: out.with_rank(0)?, labels: Vec::new() };
            Ok(Contraction { conjugate, ..Contraction::new(&factors, &out)? })
        })
    }

    pub(super) fn tensordot(&mut self) -> Result<()> {
        let (left, right) = (self.input("_left_tensor")?, self.input("_right_tensor")?);
        let left_axes = self.axes("left_axes", left.rank())?.unwrap_or_default();
        let right_axes = self.axes("right_axes", right.rank())?.unwrap_or_default();
        if left_axes.len() != right_axes.len() {
            refuse!("properties `left_axes` and `right_axes` differ in length");
        }
        let paired = |axis: usize| right_axes.iter().position(|known| *known == axis).map(|place| left_axes[place]);
        let right_labels: Vec<usize> =
            (0..right.rank()).map(|axis| paired(axis).unwrap_or(left.rank() + axis)).collect();
        let left_labels: Vec<usize> = (0..left.rank()).collect();
        let mut labels: Vec<usize> = [&left_labels[..], &right_labels].concat();
        labels.retain(|label| !left_axes.contains(label));
        match self.axes("permutation", labels.len())?.unwrap_or_default() {
            order if order.len() == labels.len() => labels = order.iter().map(|axis| labels[*axis]).collect(),
            order if order.is_empty() => {}
            _ => refuse!("property `permutation` must name each of the result's {} axes", labels.len()),
        }
        let factors =
            [Labelled { window: left, labels: left_labels }, Labelled { window: right, labels: right_labels }];
        self.product("", |out| Contraction::new(&factors, &labelled(out, labels)?))
    }

    pub(super) fn einsum(&mut self) -> Result<()> {
        let text = self.text("einsum_str")?.unwrap_or_default().replace(' ', "");
        let (terms, result) = text.split_once("->").map_or((&*text, None), |(terms, result)| (terms, Some(result)));
        let letters = |term: &str| -> Result<Vec<usize>> {
            let wrong =
                || Diagnostic::new(format!("the einsum {text:?} has something other than letters for its axes"));
            term.chars().map(|letter| letter.is_alphabetic().then_some(letter as usize).ok_or_else(wrong)).collect()
        };
        let mut inputs = self.inputs.clone();
        inputs.sort_by(|a, b| a.connector.cmp(&b.connector));
        if terms.split(',').count() != inputs.len() {
            refuse!("the einsum {text:?} does not have the node's {} inputs", inputs.len());
        }
        let factors = terms.split(',').zip(&inputs).map(|(term, input)| labelled(&input.window, letters(term)?));
        let factors = factors.collect::<Result<Vec<_>>>()?;
        let labels = match result {
            Some(result) => letters(result)?,
            None => {
                let mut single = letters(&terms.replace(',', ""))?;
                single.sort_unstable();
                single.chunk_by(usize::eq).filter(|run| run.len() == 1).map(|run| run[0]).collect()
            }
        };
        if (0..labels.len()).any(|place| labels[..place].contains(&labels[place])) {
            refuse!("the einsum {text:?} names an axis of its result twice");
        }
        self.product("", |out| Contraction::new(&factors, &labelled(out, labels)?))
    }
}

fn labelled(window: &Window, labels: Vec<usize>) -> Result<Labelled> {
    Ok(Labelled { window: window.with_rank(labels.len())?, labels })
}

/// A factor seen with `rank` dimensions: a vector, a matrix with the given labels, or a stack of them.
fn factor(window: &Window, rank: usize, mut matrix: [usize; 2], transposed: bool) -> Result<Labelled> {
    if transposed {
        matrix.reverse();
    }
    labelled(window, if rank == 1 { vec![INNER] } else { (COLUMN + 1..=rank).rev().chain(matrix).collect() })
}

/// `out` labelled as the product of the two factors, if the three shapes agree.
fn fit_result(factors: &[Labelled; 2], out: &Window) -> Option<Labelled> {
    let extents = |label: usize| {
        let extent = |factor: &Labelled| {
            Some(factor.window.extents[factor.labels.iter().position(|own| *own == label)?].clone())
        };
        factors.each_ref().map(|factor| extent(factor).unwrap_or(Expr::Int(1)))
    };
    let ([left, right], window) = (extents(INNER), out.clone().squeezed());
    let mut fits = may_match(&left, &right);
    let mut labels = Vec::new();
    let rank = factors[0].labels.len().max(factors[1].labels.len());
    for label in (COLUMN + 1..=rank).rev().chain([ROW, COLUMN]) {
        let longer: Vec<Expr> = extents(label).into_iter().filter(|extent| *extent != Expr::Int(1)).collect();
        if !longer.is_empty() {
            let wanted = window.extents.get(labels.len())?;
            fits &= longer.iter().all(|extent| may_match(extent, wanted));
            labels.push(label);
        }
    }
    (fits && labels.len() == window.rank()).then_some(Labelled { window, labels })
}
